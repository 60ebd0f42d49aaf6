"""From the facts of one trace to its decisions, and the labels that belong to each."""
