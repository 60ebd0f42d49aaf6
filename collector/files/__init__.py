"""Traces that are read from files."""
