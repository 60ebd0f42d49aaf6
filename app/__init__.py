"""Measures how often an agent's selector picks wrong, and says whether a new version may ship."""

import lazy_loader

# The names in __init__.pyi load on first use, so the span processor never imports gRPC or scipy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
