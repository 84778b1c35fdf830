# Values for the Helm chart. The cluster that goes with them is in cloud.yaml.
image:
  repository: registry.example.com/databases/ringwright
  tag: 0.1.0
  pullSecrets: [registry]
replicas: 2
namespaces: [shop]
log:
  format: json
# The first two need the Prometheus operator.
monitoring:
  podMonitor: true
  alerts: true
  dashboards: true
  labels: {release: prometheus}
nodeSelector: {pool: system}
tolerations:
  - {key: dedicated, value: system, effect: NoSchedule}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector:
            matchLabels: {ringwright.dev/operator: "true"}
