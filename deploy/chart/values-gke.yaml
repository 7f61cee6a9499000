# GKE Standard with Google's driver. Not yet run there.
ports:
  # A private cluster's firewall lets the API server reach only this port and 443.
  metricsApi: 10250
agent:
  enabled: true
  privileged: true
  driverDirectory: /home/kubernetes/bin/nvidia/lib64
  # Helm merges maps, so the default label has to be taken away.
  nodeSelector: {nvidia.com/gpu.present: null}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
