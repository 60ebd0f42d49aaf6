"""Repairs a selector."""
