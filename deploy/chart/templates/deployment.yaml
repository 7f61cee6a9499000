{{- $prometheus := .Values.prometheus }}
{{- /* An upgrade with --reuse-values has none of the values that the chart has gained since. */}}
{{- $ports := merge (dict) (.Values.ports | default dict) (dict "metricsApi" 6443 "metrics" 8080 "grpc" 9090) }}
{{- $address := include "foresail.anyAddress" . }}
{{- $grpcTls := and .Values.grpc.enabled (not .Values.grpc.plaintext) }}
{{- $mounts := dict "prometheus" $prometheus.secretName "tls" .Values.tls.secretName }}
{{- if $grpcTls }}
{{- $_ := set $mounts "grpc" (required "grpc.enabled needs grpc.clientCaSecretName or grpc.plaintext" .Values.grpc.clientCaSecretName) }}
{{- end }}
{{- if and (or $prometheus.caKey $prometheus.tokenKey $prometheus.passwordKey) (not $prometheus.secretName) }}
{{- fail "prometheus.caKey, tokenKey and passwordKey need prometheus.secretName" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "foresail.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A surge pod would need a node whose ports are free.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "foresail.controller" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "foresail.controller" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      # A Service named foresail would otherwise fill the FORESAIL_ variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "foresail.controller" . | nindent 14 }}
      containers:
        - name: foresail
          {{- include "foresail.image" . | nindent 10 }}
          args:
            - serve
            - {{ printf "--prometheus-url=%s" $prometheus.url | quote }}
            - --metrics-listen={{ $address }}:{{ $ports.metrics }}
            - --service={{ .Release.Name }}
            - --log-format={{ .Values.logFormat }}
            {{- range $name, $value := $prometheus.headers }}
            - {{ printf "--prometheus-header=%s=%s" $name $value | quote }}
            {{- end }}
            {{- range $name, $value := $prometheus.seriesLabels }}
            - {{ printf "--series-label=%s=%s" $name $value | quote }}
            {{- end }}
            {{- range $prometheus.replicaLabels }}
            - {{ printf "--replica-label=%s" . | quote }}
            {{- end }}
            {{- range $flag, $key := dict "ca" $prometheus.caKey "token" $prometheus.tokenKey "password" $prometheus.passwordKey }}
            {{- if $key }}
            - --prometheus-{{ $flag }}-file=/etc/foresail/prometheus/{{ $key }}
            {{- end }}
            {{- end }}
            {{- with $prometheus.identity }}
            - --prometheus-identity={{ . }}
            {{- end }}
            {{- with $prometheus.user }}
            - {{ printf "--prometheus-user=%s" . | quote }}
            {{- end }}
            {{- if .Values.apiService.create }}
            - --metrics-api-listen={{ $address }}:{{ $ports.metricsApi }}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/foresail/tls/tls.crt
            - --tls-key=/etc/foresail/tls/tls.key
            {{- end }}
            {{- if .Values.grpc.enabled }}
            - --grpc-listen={{ $address }}:{{ $ports.grpc }}
            - {{ ternary "--grpc-client-ca=/etc/foresail/grpc/ca.crt" "--grpc-plaintext" $grpcTls }}
            {{- end }}
            {{- if .Values.statusPage.enabled }}
            - --status-listen=127.0.0.1:8081
            {{- end }}
            {{- if not .Values.ownQueries }}
            - --no-own-queries
            {{- end }}
            {{- if .Values.steerScaleDown }}
            - --steer-scale-down
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $ports.metrics }}}
            - {name: metrics-api, containerPort: {{ $ports.metricsApi }}}
            {{- if or .Values.grpc.enabled (not .Values.hostNetwork) }}
            - {name: grpc, containerPort: {{ $ports.grpc }}}
            {{- end }}
          # Listing a large cluster's pods can take a while.
          startupProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 5}
          lifecycle:
            # Callers need a moment to learn that this replica is leaving.
            preStop: {sleep: {seconds: 5}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- range $name, $secret := $mounts }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/foresail/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- with .Values.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- range $name, $secret := $mounts }}
        {{- if $secret }}
        - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "foresail.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "foresail.controller" . | nindent 6 }}
{{- end }}
