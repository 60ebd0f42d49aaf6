"""The monitor as a cluster. docs/kafka.md describes its topics and guarantees."""
