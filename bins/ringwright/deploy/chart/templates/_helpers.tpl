{{/* The name of every object, and of the Lease. Helm keeps a release's name to 53 characters. */}}
{{- define "ringwright.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- contains "ringwright" $name | ternary $name (printf "%s-ringwright" $name) | trunc 63 -}}
{{- end }}

{{- define "ringwright.labels" -}}
app.kubernetes.io/name: {{ include "ringwright.name" . | quote }}
{{- end }}

{{/* An argument or a variable's value, in which Kubernetes would expand $(NAME). */}}
{{- define "ringwright.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* A role with `rules`, bound to the operator. Without a `namespace` it is a ClusterRole. */}}
{{- define "ringwright.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" .name "labels" (include "ringwright.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ringwright.name" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
