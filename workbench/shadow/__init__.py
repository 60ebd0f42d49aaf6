"""Puts recorded calls to a candidate, and pairs its picks with the recorded ones."""
