"""Passes OTLP requests on to another backend."""
