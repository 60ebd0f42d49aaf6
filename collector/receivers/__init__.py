"""The sidecar's write ports, and the way from them into the monitor."""
