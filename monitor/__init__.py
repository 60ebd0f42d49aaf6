"""The live state: join, dedupe, tallies and verdicts."""
