"""Where the stages keep their records."""
