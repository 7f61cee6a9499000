apiVersion: v1
kind: ServiceAccount
metadata: {{- include "foresail.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "foresail.labels" . | nindent 4 }}
rules:
  - {apiGroups: [foresail.dev], resources: [predictivescalers, gpubudgets], verbs: [list, watch]}
  - {apiGroups: [foresail.dev], resources: [predictivescalers/status, gpubudgets/status], verbs: [update]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch, create, patch, delete]}
  # Patch takes a pool to zero and back, which an HPA cannot.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- if .Values.steerScaleDown }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if .Values.modelFiles }}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  {{- end }}
  {{- if .Values.apiService.create }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if include "foresail.issuesCertificate" . }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.external.metrics.k8s.io]
    verbs: [get{{ if .Values.apiService.create }}, update{{ end }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "foresail.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}}
{{ include "foresail.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "foresail.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [foresail], verbs: [get, update]}
  {{- if include "foresail.issuesCertificate" . }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Release.Name }}-ca], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "foresail.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}}
{{ include "foresail.subjects" . }}
{{- if .Values.apiService.create }}
---
# Lets it learn which certificate the aggregator calls with.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-authentication-reader
  namespace: kube-system
  labels: {{- include "foresail.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "foresail.subjects" . }}
{{- end }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
# Whoever has the built-in {{ $role }} role in a namespace has it for scalers too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "foresail.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [foresail.dev], resources: [predictivescalers], verbs: {{ toJson $verbs }}}
{{- end }}
