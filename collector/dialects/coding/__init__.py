"""Coding agents, which by default log their tool calls and write few spans or none."""
