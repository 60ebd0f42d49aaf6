"""Intervals, tests and fits for one look at a sample."""
