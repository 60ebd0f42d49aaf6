"""Ways in: OTLP receivers, span conventions, the span processor and pulls."""
