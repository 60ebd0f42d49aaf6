"""A judge that costs nothing: the chance that a pick is right, from signals that it already has."""
