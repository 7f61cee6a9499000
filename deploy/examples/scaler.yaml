apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  scaleTargetRef: {kind: Deployment, name: llama}
  maxReplicas: 64
