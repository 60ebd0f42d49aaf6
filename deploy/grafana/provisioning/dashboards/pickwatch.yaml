apiVersion: 1
providers:
  - name: pickwatch
    type: file
    options:
      path: /etc/grafana/dashboards
