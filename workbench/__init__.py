"""Work on files of decisions."""
