"""Confidence models, and measures of how well a score forecasts a wrong pick."""
