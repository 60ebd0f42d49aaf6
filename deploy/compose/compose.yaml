# A trial stack. Every port is published on loopback alone, which is why the sidecar needs no token here.
name: pickwatch

x-image: &image
  image: pickwatch:local
  pull_policy: never

x-sidecar: &sidecar
  <<: *image
  command: [serve, --allow-remote-writes]
  environment:
    PICKWATCH_KAFKA: # set by kafka.env, and otherwise left unset
  depends_on:
    kafka: { condition: service_healthy, required: false }
  networks:
    default:
      aliases: [replicas]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  pickwatch:
    <<: *sidecar
    build: ../..
    pull_policy: build
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318", "127.0.0.1:9464:9464"]
    volumes: [state:/var/lib/pickwatch]

  traffic:
    <<: *image
    command: [demo, --send-to, "http://pickwatch:4318"]
    init: true # Python as process 1 would ignore SIGTERM
    healthcheck: { disable: true }
    depends_on:
      pickwatch: { condition: service_healthy }

  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    command: [--config.file=/etc/pickwatch/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: [../prometheus:/etc/pickwatch:ro, prometheus:/prometheus]

  alertmanager:
    image: docker.io/prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/pickwatch/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: [../prometheus:/etc/pickwatch:ro]

  grafana:
    image: docker.io/grafana/grafana:11.6.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pickwatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro

  second-replica:
    <<: *sidecar
    profiles: [kafka]
    depends_on:
      pickwatch: { condition: service_healthy }
    ports: ["127.0.0.1:9465:9464"]
    volumes: [second-state:/var/lib/pickwatch]

  kafka:
    image: docker.io/apache/kafka:4.1.0
    profiles: [kafka]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      start_period: 60s
    volumes: [kafka:/var/lib/kafka/data]

volumes:
  state:
  second-state:
  prometheus:
  kafka:
