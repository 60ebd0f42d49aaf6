"""One module for each way of describing an agent in spans. Each fills in a fact from a `View` of a span."""
