// The files that `make deploy-files` writes under deploy/.
local alerts = (import 'mixin.libsonnet').prometheusAlerts;
local yaml(value) =
  '# Generated from deploy/mixin by `make deploy-files`.\n' + std.manifestYamlDoc(value, quote_keys=false);

{
  'prometheus/alerts.yaml': yaml(alerts),
  'kubernetes/monitoring/rules.yaml': yaml({
    apiVersion: 'monitoring.coreos.com/v1',
    kind: 'PrometheusRule',
    metadata: { name: 'pickwatch' },
    spec: alerts,
  }),
}
