{{- /* Helm never upgrades what is in a chart's crds folder. Deleting a CRD would delete every cluster, so they are kept. */}}
{{- if .Values.crds }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
