# The agent on EKS's accelerated images, whose default container runtime is NVIDIA's. Not yet run there.
agent:
  enabled: true
  # Bottlerocket shows every GPU only to a privileged container.
  privileged: true
  # Helm merges maps, so the default label has to be taken away.
  nodeSelector: {nvidia.com/gpu.present: null}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}]
          - matchExpressions: [{key: eks.amazonaws.com/instance-gpu-manufacturer, operator: In, values: [nvidia]}]
