"""selection/v1: the decision, the label, and reading and writing them as JSONL."""
