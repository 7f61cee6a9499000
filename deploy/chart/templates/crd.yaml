{{- if .Values.crd.create }}
{{- /* A template, because Helm never upgrades what is in crds/. */}}
{{- range $document := .Files.Get "files/crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml $document }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $crd.metadata "annotations" $keep }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
