# One model on reserved, spot and on-demand GPUs: a Deployment for each, behind one Service.
#
# The node labels are Karpenter's; docs/pools.md lists those of EKS, GKE and AKS. No Deployment sets `replicas`, so
# applying this again undoes no scaling.
#
# A pod that is let go pauses until the Service has stopped sending it requests, and vLLM then has --shutdown-timeout to
# finish its streams. The grace period covers both. The PodMonitor needs the Prometheus Operator.
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata:
  name: llama
  namespace: serving
  labels: {foresail.dev/team: assistant}
spec:
  maxReplicas: 64
  replica: {concurrency: 16, maxRequestsPerSecond: 1.6, startupTime: 5m}
  pools:
    - name: reserved
      capacityType: Reserved
      scaleTargetRef: {kind: Deployment, name: llama-reserved}
      maxReplicas: 8
      pricePerHour: "2.10"
    - name: spot
      capacityType: Spot
      scaleTargetRef: {kind: Deployment, name: llama-spot}
      pricePerHour: "1.40"
    - name: on-demand
      capacityType: OnDemand
      scaleTargetRef: {kind: Deployment, name: llama-on-demand}
      pricePerHour: "3.70"
  spot: {maxPercent: 50, protectedPercent: 30}
---
# A full reservation has no GPU for a surge pod, so its rollout replaces one pod at a time.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama-reserved
  namespace: serving
spec:
  selector:
    matchLabels: {app: llama, pool: reserved}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: llama, pool: reserved}
    spec:
      nodeSelector: {karpenter.sh/capacity-type: reserved}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 115
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          args: [NousResearch/Meta-Llama-3.1-8B-Instruct, --served-model-name=llama, --max-num-seqs=16, --shutdown-timeout=100]
          ports:
            - {name: http, containerPort: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
          readinessProbe:
            httpGet: {path: /health, port: http}
          lifecycle:
            preStop:
              sleep: {seconds: 10}
---
# For a spare that outlives the loss of a zone, make this one Deployment and one pool for each zone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama-spot
  namespace: serving
spec:
  selector:
    matchLabels: {app: llama, pool: spot}
  template:
    metadata:
      labels: {app: llama, pool: spot}
    spec:
      nodeSelector: {karpenter.sh/capacity-type: spot}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 115
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          args: [NousResearch/Meta-Llama-3.1-8B-Instruct, --served-model-name=llama, --max-num-seqs=16, --shutdown-timeout=100]
          ports:
            - {name: http, containerPort: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
          readinessProbe:
            httpGet: {path: /health, port: http}
          lifecycle:
            preStop:
              sleep: {seconds: 10}
---
# At zero until spot reaches its limit or is unavailable.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llama-on-demand
  namespace: serving
spec:
  selector:
    matchLabels: {app: llama, pool: on-demand}
  template:
    metadata:
      labels: {app: llama, pool: on-demand}
    spec:
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      terminationGracePeriodSeconds: 115
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.35.0
          args: [NousResearch/Meta-Llama-3.1-8B-Instruct, --served-model-name=llama, --max-num-seqs=16, --shutdown-timeout=100]
          ports:
            - {name: http, containerPort: 8000}
          resources:
            limits: {nvidia.com/gpu: 1}
          readinessProbe:
            httpGet: {path: /health, port: http}
          lifecycle:
            preStop:
              sleep: {seconds: 10}
---
apiVersion: v1
kind: Service
metadata:
  name: llama
  namespace: serving
spec:
  selector: {app: llama}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: llama
  namespace: serving
spec:
  selector:
    matchLabels: {app: llama}
  podMetricsEndpoints:
    - {port: http, interval: 15s}
