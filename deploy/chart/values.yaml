image:
  # Build it from the Dockerfile and push it to your registry.
  repository: foresail
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

prometheus:
  # Prometheus or a compatible store, with any path prefix.
  url: http://prometheus-operated.monitoring:9090
  # Such as {X-Scope-OrgID: team-a}.
  headers: {}
  # In a store that holds several clusters, the labels of this one's series, such as {cluster: prod-eu}.
  seriesLabels: {}
  # Labels that tell the halves of a Prometheus pair apart, besides prometheus_replica and __replica__.
  replicaLabels: []
  # For a managed Prometheus: aws, google or azure. docs/install.md says how to give the ServiceAccount that identity.
  identity: ""
  # A Secret in this namespace, and which of its keys to use.
  secretName: ""
  caKey: ""
  tokenKey: ""
  user: ""
  passwordKey: ""

apiService:
  # A cluster has one external metrics API. Set this only if no other adapter (KEDA, Datadog,
  # prometheus-adapter) serves it; beside KEDA, enable grpc instead.
  create: false
  # With tls.secretName, give its authority here in base64, or have cert-manager inject it by an annotation.
  caBundle: ""
  annotations: {}

tls:
  # A kubernetes.io/tls Secret for RELEASE.NAMESPACE.svc. Without one, Foresail issues its own certificate.
  secretName: ""

crd:
  # It is kept when the chart is uninstalled, and so are the scalers.
  create: true

# Whether scalers may bring their own PromQL, which can read any namespace's series.
ownQueries: true
# Whether scalers may pin model files. It gives Foresail the right to read ConfigMaps by name.
modelFiles: true
# Whether a scale-down takes the pods on failing GPUs or with the least work. It gives Foresail the right to patch any pod.
steerScaleDown: false

# The gRPC port and the status page show every tenant's traffic.
grpc:
  enabled: false
  # A Secret whose ca.crt signs the callers' certificates.
  clientCaSecretName: ""
  # No TLS and no authentication, for a mesh that provides both.
  plaintext: false
statusPage:
  # It listens on the pod's loopback only: reach it with kubectl port-forward.
  enabled: false

service:
  metricsApiPort: 443

# The pods' own ports. The API server must be able to reach metricsApi: on a private GKE cluster, open it or use 10250.
ports: {metricsApi: 6443, metrics: 8080, grpc: 9090}
# For an API server that cannot reach pod addresses, as on EKS with an overlay network. Each replica then needs a node of
# its own with those ports free, and no NetworkPolicy applies.
hostNetwork: false
# Listen on IPv6, and on IPv4 too where the pod has both.
ipv6: false

serviceAccountAnnotations: {}
extraContainers: []
extraVolumes: []
extraVolumeMounts: []

replicas: 2
logFormat: json
# Further flags of `foresail serve`.
extraArgs: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}

networkPolicy:
  enabled: false
  # The peers that may reach each port. The metrics API is open to all, since the API server's address
  # differs between clusters and the port checks its certificate.
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  grpcFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: keda}}}]

monitoring:
  # These two need the Prometheus operator.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels that your Prometheus selects by, such as {release: kube-prometheus-stack}.
  labels: {}

# The NVML agent. dcgm-exporter gives most of the same: see docs/gpu-agent.md.
agent:
  enabled: false
  # With the GPU Operator from 25.10 this must be nvidia. values-eks.yaml, -gke.yaml and -aks.yaml suit those clouds' own drivers.
  runtimeClassName: ""
  privileged: false
  # The node's folder with libnvidia-ml.so.1, where no container runtime brings it in. It needs privileged.
  driverDirectory: ""
  # Reading MIG instances needs SYS_ADMIN.
  mig: false
  kubeletDirectory: /var/lib/kubelet
  nodeSelector: {nvidia.com/gpu.present: "true"}
  affinity: {}
  tolerations: [{operator: Exists}]
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

# A gateway before each of these Services: see docs/gateway.md. Clients then call SERVICE-gateway on port 8000.
gateways: []
#  - namespace: serving
#    service: llama
#    # The rest is optional.
#    port: http
#    scaler: llama
#    replicas: 2
#    # A Secret in that namespace with your Redis or Valkey as `url`, and `key` from `openssl rand -base64 32`.
#    storeSecretName: llama-store
#    # What --config reads.
#    config: {everyTenant: {requestsPerMinute: 600}}
#    extraArgs: []
#    resources: {}
