# Database pods copy their launcher from this image too. None is published: build your own.
image:
  repository: ringwright
  # The default is the chart's appVersion.
  tag: ""
  # Names of Secrets in the operator's namespace. Database pods use their cluster's spec.image.pullSecrets.
  pullSecrets: []

# One works, and the others stand by.
replicas: 1

# The namespaces to serve, with a Role in each. None means all, with a ClusterRole.
namespaces: []

# Handle only resources with this spec.controllerName. The default is ringwright.
controllerName: ""

# Install and upgrade the CRDs. They are kept on uninstall. Only one release in a Kubernetes cluster can have them.
crds: true

log:
  # text or json
  format: text
  # RUST_LOG, such as debug. The default is info.
  level: ""

# Objects for the Prometheus operator, whose CRDs must be installed.
monitoring:
  podMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar to load. It needs no CRD.
  dashboards: false
  # Where your team reads the folder docs. Each alert links to its runbook there.
  docsUrl: docs
  # Labels by which your Prometheus selects these objects.
  labels: {}

# The rest is as in a pod.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# By default, replicas prefer different workers.
affinity: {}
priorityClassName: ""
podAnnotations: {}
