apiVersion: v1
kind: Service
metadata: {{- include "foresail.metadata" . | nindent 2 }}
spec:
  selector: {{- include "foresail.controller" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .Values.apiService.create }}
    - {name: metrics-api, port: {{ .Values.service.metricsApiPort }}, targetPort: metrics-api}
    {{- end }}
    {{- if .Values.grpc.enabled }}
    - {name: grpc, port: 9090, targetPort: grpc}
    {{- end }}
{{- if include "foresail.issuesCertificate" . }}
---
# Foresail fills it with the authority that its replicas share.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-ca
  namespace: {{ .Release.Namespace }}
  labels: {{- include "foresail.labels" . | nindent 4 }}
{{- end }}
{{- if .Values.apiService.create }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.external.metrics.k8s.io
  labels: {{- include "foresail.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.apiService.annotations }}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}, port: {{ .Values.service.metricsApiPort }}}
  {{- with .Values.apiService.caBundle }}
  caBundle: {{ quote . }}
  {{- end }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "foresail.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "foresail.controller" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: metrics-api}]}
    {{- range $port, $peers := dict "metrics" .Values.networkPolicy.metricsFrom "grpc" .Values.networkPolicy.grpcFrom }}
    {{- if $peers }}
    - {ports: [{port: {{ $port }}}], from: {{ toJson $peers }}}
    {{- end }}
    {{- end }}
{{- end }}
