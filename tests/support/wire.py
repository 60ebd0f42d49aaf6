"""Protobuf by hand, for messages that are too large to build as objects."""

from google.protobuf.wrappers_pb2 import BytesValue


def field(number, content):
    """A message or a string, as a field whose number is below 16."""
    return bytes([number << 3 | 2]) + (BytesValue(value=content).SerializeToString()[1:] or b"\0")
