"""Targets for a selector that decides which state a model gets to see, and a small such selector."""
