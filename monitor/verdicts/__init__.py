"""From counts to evidence, and from evidence to a verdict and a status."""
