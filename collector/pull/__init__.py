"""Reads spans and annotations back out of Langfuse and Phoenix."""
