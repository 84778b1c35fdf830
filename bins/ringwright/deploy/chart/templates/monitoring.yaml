{{- $labels := merge (include "ringwright.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- $metadata := dict "name" (include "ringwright.name" .) "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      {{- include "ringwright.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ toJson (merge (dict "name" (printf "%s-nodes" $metadata.name)) $metadata) }}
spec:
  {{- if .Values.namespaces }}
  namespaceSelector: {{ toJson (dict "matchNames" (.Values.namespaces | uniq)) }}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchExpressions:
      - {key: ringwright.dev/cluster, operator: Exists}
  # The second port exists only with spec.prometheus.enabled.
  podMetricsEndpoints:
    - port: launcher
    - port: metrics
{{- end }}
{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
{{- $found := dict "name" (printf "%s-dashboards" $metadata.name) "labels" (dict "grafana_dashboard" "1") }}
metadata: {{ toJson (merge $found $metadata) }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec:
  {{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- range $rules.groups }}
  {{- range .rules }}
  {{- $page := trimPrefix "docs/" .annotations.runbook_url }}
  {{- $_ := set .annotations "runbook_url" (printf "%s/%s" ($.Values.monitoring.docsUrl | default "docs" | trimSuffix "/") $page) }}
  {{- end }}
  {{- end }}
  {{- toYaml $rules | nindent 2 }}
{{- end }}
