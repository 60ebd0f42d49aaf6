# A pipeline of its own on the same receiver, so that the topic gets every span ahead of the sampler.
# Read it with: pickwatch serve --kafka HOSTS --kafka-otlp-topic otlp_spans
exporters:
  kafka/pickwatch:
    brokers: ["${env:KAFKA_BROKER}"]
    traces:
      topic: otlp_spans
      encoding: otlp_proto
    # One record for each trace, which also keeps a large batch under the broker's limit on a record.
    partition_traces_by_id: true
    producer:
      required_acks: -1
      compression: zstd

service:
  pipelines:
    traces/pickwatch:
      receivers: [otlp]
      exporters: [kafka/pickwatch]
