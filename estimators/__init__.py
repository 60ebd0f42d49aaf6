"""Statistics on counts and arrays: no I/O, no clock, no spans."""
