"""The content of model calls: recording it, and rebuilding requests from it."""
