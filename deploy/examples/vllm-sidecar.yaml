# vLLM behind the sidecar, scaled on the sidecar's count of arrivals. See docs/sidecar.md.
# The PodMonitor needs the Prometheus Operator; without it, scrape the same two paths your own way.
apiVersion: apps/v1
kind: Deployment
metadata: {name: qwen, namespace: serving}
spec:
  selector:
    matchLabels: {app: qwen}
  template:
    metadata:
      labels: {app: qwen}
    spec:
      # The preStop pause, the longest wait in the queue and the longest response.
      terminationGracePeriodSeconds: 600
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # As a restartable init container, vLLM gets its SIGTERM only after the sidecar has drained.
      initContainers:
        - name: vllm
          restartPolicy: Always
          image: vllm/vllm-openai:v0.35.0
          # On loopback, so that nothing gets around the queue.
          args: [Qwen/Qwen3-8B, --host=127.0.0.1, --port=8001, --max-num-seqs=32]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      containers:
        - name: sidecar
          image: foresail:0.1.0
          args:
            - sidecar
            - --listen=0.0.0.0:8000
            - --upstream=http://127.0.0.1:8001
            - --concurrency=32
            - --health-path=/health
            - --warm-up=/etc/foresail/warm-up.jsonl
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /foresail/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 6
          livenessProbe:
            httpGet: {path: /foresail/live, port: http}
          lifecycle:
            # Gateways need a moment to learn that the pod is going.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
          volumeMounts:
            - {name: warm-up, mountPath: /etc/foresail, readOnly: true}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
        - name: warm-up
          configMap: {name: qwen-warm-up}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: qwen-warm-up, namespace: serving}
data:
  warm-up.jsonl: |
    {"path": "/v1/chat/completions", "body": {"model": "Qwen/Qwen3-8B", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 64}}
---
apiVersion: v1
kind: Service
metadata: {name: qwen, namespace: serving}
spec:
  selector: {app: qwen}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: qwen, namespace: serving}
spec:
  scaleTargetRef: {kind: Deployment, name: qwen}
  maxReplicas: 16
  metrics: {engine: sidecar}
  replica: {concurrency: 32}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: qwen, namespace: serving}
spec:
  selector:
    matchLabels: {app: qwen}
  podMetricsEndpoints:
    - {port: http, path: /foresail/metrics, interval: 15s}
    # vLLM's own, for token counts and latencies. The label keeps the two targets' `up` apart.
    - port: http
      path: /metrics
      interval: 15s
      relabelings:
        - {targetLabel: container, replacement: vllm}
