global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: pickwatch
    # In Compose, this name has an address for each replica.
    dns_sd_configs:
      - names: [replicas]
        type: A
        port: 9464
        refresh_interval: 10s
