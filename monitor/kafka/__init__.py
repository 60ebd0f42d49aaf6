"""The monitor as a cluster. docs/guides/kafka.md describes its topics and guarantees."""
