"""Puts stored queries to an agent, freely or with the target forced."""
