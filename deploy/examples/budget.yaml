# 64 GPUs for one product and for a research team. docs/budget.md has the rules.
apiVersion: foresail.dev/v1alpha1
kind: GpuBudget
metadata: {name: h100}
spec:
  gpus: 64
  members:
    - {namespace: serving, scaler: llama, priority: 100}
    # Every scaler in the namespace. They share the 8.
    - {namespace: research, priority: 10, guaranteedGpus: 8}
