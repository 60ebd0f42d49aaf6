"""Asks a model whether recorded picks were right."""
