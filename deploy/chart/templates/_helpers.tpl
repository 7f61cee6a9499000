{{- define "foresail.selector" -}}
app.kubernetes.io/name: foresail
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "foresail.labels" -}}
{{ include "foresail.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is named after the release. */}}
{{- define "foresail.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels: {{- include "foresail.labels" . | nindent 2 }}
{{- end }}

{{- define "foresail.controller" -}}
{{ include "foresail.selector" . }}
app.kubernetes.io/component: controller
{{- end }}

{{- define "foresail.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "foresail.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- end }}

{{- define "foresail.issuesCertificate" -}}
{{- $servesTls := or .Values.apiService.create (and .Values.grpc.enabled (not .Values.grpc.plaintext)) }}
{{- if and $servesTls (not .Values.tls.secretName) }}true{{ end }}
{{- end }}

{{- define "foresail.anyAddress" -}}
{{ if .Values.ipv6 }}[::]{{ else }}0.0.0.0{{ end }}
{{- end }}
