{{- if .Values.agent.enabled }}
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
      tolerations: {{ toJson .Values.agent.tolerations }}
      containers:
        - name: agent
          {{- include "foresail.image" . | nindent 10 }}
          args: [agent]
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
            allowPrivilegeEscalation: {{ .Values.agent.mig }}
            capabilities: {drop: [ALL]{{ if .Values.agent.mig }}, add: [SYS_ADMIN]{{ end }}}
          volumeMounts:
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        # The folder, because the kubelet makes the socket anew when it restarts.
        - {name: pod-resources, hostPath: {path: {{ .Values.agent.kubeletDirectory }}/pod-resources, type: Directory}}
{{- end }}
