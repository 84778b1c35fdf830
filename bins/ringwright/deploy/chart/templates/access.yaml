{{- $name := include "ringwright.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "ringwright.labels" . | nindent 4 }}

{{- /* A request to create has no name yet that a rule could match. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $create := merge (dict "verbs" (list "create")) $leases }}
{{- $hold := merge (dict "resourceNames" (list $name) "verbs" (list "get" "update")) $leases }}
{{- $lease := dict "root" . "name" (printf "%s-lease" $name) "namespace" .Release.Namespace "rules" (list $create $hold) }}
{{- include "ringwright.grant" $lease }}

{{- $rules := .Files.Get "files/rules.yaml" | fromYamlArray }}
{{- range .Values.namespaces | default (list "") | uniq }}
{{- include "ringwright.grant" (dict "root" $ "name" $name "namespace" . "rules" $rules) }}
{{- end }}
