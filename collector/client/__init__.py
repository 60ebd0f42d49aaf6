"""Calls on a sidecar and on other HTTP services."""
