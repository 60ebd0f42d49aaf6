# Stands for the Collector that you already run: it keeps the errors and a tenth of the rest.
# Give to-otlp.yaml or to-kafka.yaml as a second --config to add pickwatch.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-127.0.0.1:4318}

processors:
  tail_sampling:
    decision_wait: 10s
    policies:
      - { name: errors, type: status_code, status_code: { status_codes: [ERROR] } }
      - { name: some-of-the-rest, type: probabilistic, probabilistic: { sampling_percentage: 10 } }

exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_URL}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [tail_sampling]
      exporters: [otlp_http/backend]
