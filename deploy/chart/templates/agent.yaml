{{- if .Values.agent.enabled }}
{{- if and .Values.agent.driverDirectory (not .Values.agent.privileged) }}
{{- fail "agent.driverDirectory needs agent.privileged, without which the GPUs' device files cannot be opened" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "foresail.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "foresail.selector" . | nindent 6 }}
      app.kubernetes.io/component: agent
  template:
    metadata:
      labels: {{- include "foresail.selector" . | nindent 8 }}
        app.kubernetes.io/component: agent
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with .Values.agent.runtimeClassName }}
      runtimeClassName: {{ . }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      {{- with .Values.agent.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      containers:
        - name: agent
          {{- include "foresail.image" . | nindent 10 }}
          args:
            - agent
            - --listen={{ include "foresail.anyAddress" . }}:9410
            {{- if .Values.agent.driverDirectory }}
            - --nvml-library=/driver/libnvidia-ml.so.1
            {{- end }}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            {{- if .Values.agent.mig }}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9410}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 5}
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            # Only root may open the kubelet's socket.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if .Values.agent.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: {{ .Values.agent.mig }}
            capabilities: {drop: [ALL]{{ if .Values.agent.mig }}, add: [SYS_ADMIN]{{ end }}}
            {{- end }}
          volumeMounts:
            {{- if .Values.agent.driverDirectory }}
            - {name: driver, mountPath: /driver, readOnly: true}
            - {name: devices, mountPath: /dev}
            {{- end }}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        {{- with .Values.agent.driverDirectory }}
        # The node's own /dev, since the driver may be installed after this pod has started.
        - {name: devices, hostPath: {path: /dev}}
        - {name: driver, hostPath: {path: {{ quote . }}}}
        {{- end }}
        # The folder, because the kubelet makes the socket anew when it restarts.
        - {name: pod-resources, hostPath: {path: {{ .Values.agent.kubeletDirectory }}/pod-resources, type: Directory}}
{{- end }}
