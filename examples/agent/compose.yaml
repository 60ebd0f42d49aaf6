# The agent, its model and the sidecar. Ports are published on loopback alone, so nothing here needs a token.
name: plan-agent

x-agent: &agent
  build: { context: ../.., dockerfile: examples/agent/Dockerfile }

services:
  convert:
    <<: *agent
    command: [convert, /models/smollm2.gguf]
    volumes: [models:/models]

  model:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: [--model, /models/smollm2.gguf, --host, 0.0.0.0, --parallel, "5", --kv-unified, --ctx-size, "4096"]
    volumes: [models:/models:ro]
    depends_on:
      convert: { condition: service_completed_successfully }

  pickwatch:
    build: ../..
    command: [serve, --allow-remote-writes]
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:9464:9464"]
    volumes: [verdicts:/var/lib/pickwatch]

  agent:
    <<: *agent
    command: [serve, --host, 0.0.0.0]
    environment:
      AGENT_BASE_URL: http://model:8080/v1
      AGENT_OTLP: http://pickwatch:4318
      AGENT_LIBRARY: ${AGENT_LIBRARY:-v1}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [jobs:/state]
    depends_on:
      model: { condition: service_healthy }
      pickwatch: { condition: service_healthy }
    restart: unless-stopped

volumes:
  models:
  verdicts:
  jobs:
