"""Whether an archive of learned rules is safe to seed the next session from."""
