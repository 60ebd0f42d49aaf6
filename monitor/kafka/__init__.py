"""The monitor as a cluster. docs/operations.md describes its topics and guarantees."""
