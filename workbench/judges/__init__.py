"""Measures judges, and fits one from a selector's own scores."""
