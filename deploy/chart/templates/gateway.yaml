{{- range $gateway := .Values.gateways }}
{{- $name := printf "%s-gateway" $gateway.service }}
{{- $scaler := $gateway.scaler | default $gateway.service }}
{{- $selector := dict "app.kubernetes.io/name" "foresail-gateway" "app.kubernetes.io/instance" $name }}
{{- /* It runs beside its service, since a scaler reads only the series of its own namespace. */}}
{{- $metadata := dict "name" $name "namespace" $gateway.namespace "labels" $selector }}
{{- $config := toYaml ($gateway.config | default dict) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # To wake it, by an annotation.
  - {apiGroups: [foresail.dev], resources: [predictivescalers], resourceNames: [{{ quote $scaler }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $gateway.namespace }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  gateway.yaml: {{ quote $config }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $metadata }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ toJson $selector }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ $gateway.replicas | default 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata:
      labels: {{ toJson $selector }}
      # The file is read once, at the start.
      annotations: {checksum/config: {{ sha256sum $config | quote }}}
    spec:
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      enableServiceLinks: false
      # For streams, and for requests that are held.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ toJson $selector }}}}
      containers:
        - name: gateway
          {{- include "foresail.image" $ | nindent 10 }}
          args:
            - gateway
            - --listen={{ include "foresail.anyAddress" $ }}:8000
            - --service={{ $gateway.namespace }}/{{ $gateway.service }}{{ with $gateway.port }}:{{ . }}{{ end }}
            - --scaler={{ $scaler }}
            - --config=/etc/foresail/gateway.yaml
            - --log-format={{ $.Values.logFormat }}
            {{- range $gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $gateway.storeSecretName }}
          env:
            - {name: FORESAIL_REDIS_URL, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}
            - {name: FORESAIL_STORE_KEY, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: key}}}
            - {name: FORESAIL_STORE_OLD_KEYS, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: oldKeys, optional: true}}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe: {httpGet: {path: /foresail/ready, port: http}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /foresail/live, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          # It refuses new requests once it is told to stop, so its endpoint must be gone by then.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources: {{ $gateway.resources | default (dict "requests" (dict "cpu" "250m" "memory" "256Mi") "limits" (dict "memory" "2Gi")) | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/foresail, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
{{- if $.Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ set (deepCopy $metadata) "labels" (merge (dict) $selector $.Values.monitoring.labels) | toJson }}
spec:
  selector: {matchLabels: {{ toJson $selector }}}
  podMetricsEndpoints:
    - port: http
      path: /foresail/metrics
      interval: 15s
      # For the scaler's metrics.router.matchLabels.
      relabelings: [{targetLabel: gateway, replacement: {{ quote $gateway.service }}}]
{{- end }}
{{- end }}
