"""Ways out: Prometheus, the status API, JSONL and OTLP forwarding."""
