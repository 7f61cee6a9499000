# The agent on AKS's GPU node pools, whose default container runtime is NVIDIA's. Not yet run there.
agent:
  enabled: true
  # Helm merges maps, so the default label has to be taken away.
  nodeSelector: {nvidia.com/gpu.present: null, kubernetes.azure.com/accelerator: nvidia}
