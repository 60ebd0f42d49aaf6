"""The span processor, which runs inside the user's agent."""
