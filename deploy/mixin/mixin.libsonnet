(import 'config.libsonnet') + (import 'alerts.libsonnet') + {
  grafanaDashboards+:: { 'pickwatch.json': import '../grafana/dashboards/pickwatch.json' },
}
