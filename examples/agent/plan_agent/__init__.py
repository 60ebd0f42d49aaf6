"""A plan-and-execute agent that gates each step on its confidence, and is watched by pickwatch."""
