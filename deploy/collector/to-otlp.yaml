# Pipelines of their own on the same receiver, so that pickwatch gets every span ahead of the sampler.
exporters:
  otlp_http/pickwatch:
    endpoint: ${env:PICKWATCH_URL}
    headers:
      Authorization: Bearer ${env:PICKWATCH_TOKEN}
    sending_queue:
      batch: {}

service:
  pipelines:
    traces/pickwatch:
      receivers: [otlp]
      exporters: [otlp_http/pickwatch]
    # Some instrumentors write the model's choice, and evaluations, as log records.
    logs/pickwatch:
      receivers: [otlp]
      exporters: [otlp_http/pickwatch]
