"""A local page on which people answer what a verdict still needs."""
