# A service that goes to zero. Its gateway comes from the chart:
#   gateways: [{namespace: serving, service: llama}]
#   monitoring: {podMonitor: true}
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  scaleTargetRef: {kind: Deployment, name: llama}
  minReplicas: 0
  maxReplicas: 8
  scaleDown: {idleTime: 15m}
  metrics:
    router: {type: foresail, matchLabels: {gateway: llama}}
