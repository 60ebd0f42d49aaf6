"""The stages that every decision and label passes through, from a stream or a file."""
