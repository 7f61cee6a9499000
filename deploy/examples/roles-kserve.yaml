# Prefill and decode of a KServe LLMInferenceService named llama. Written from KServe's documentation, and not run with it.
#
# KServe writes the size of both Deployments itself, so it must be the one to ask Foresail. In the service, leave out
# `replicas`, and give `scaling.keda.triggers` the trigger of docs/grpc.md twice: at the top with `role: decode`, and under
# `prefill` with `role: prefill`. On several nodes, name the LeaderWorkerSets llama-kserve-mn and llama-kserve-mn-prefill.
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  maxReplicas: 16
  objective: {timeToFirstToken: 2500ms, interTokenLatency: 50ms}
  hpa: None
  roles:
    - name: prefill
      type: Prefill
      scaleTargetRef: {kind: Deployment, name: llama-kserve-prefill}
    - name: decode
      type: Decode
      scaleTargetRef: {kind: Deployment, name: llama-kserve}
