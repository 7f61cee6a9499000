# Prefill and decode of an llm-d DisaggregatedSet named llama. Written from llm-d's documentation, and not run with it.
#
# Give each of the set's roles `scaling.mode: External`, which creates its role scaler. That needs `slices: 1`.
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  maxReplicas: 16
  objective: {timeToFirstToken: 2500ms, interTokenLatency: 50ms}
  metrics:
    matchLabels: {disaggregatedset_x_k8s_io_name: llama}
  roles:
    - name: prefill
      type: Prefill
      scaleTargetRef: {apiVersion: disaggregatedset.x-k8s.io/v1, kind: DisaggregatedSetRoleScaler, name: llama-prefill}
      metrics:
        matchLabels: {disaggregatedset_x_k8s_io_role: prefill}
    - name: decode
      type: Decode
      scaleTargetRef: {apiVersion: disaggregatedset.x-k8s.io/v1, kind: DisaggregatedSetRoleScaler, name: llama-decode}
      metrics:
        matchLabels: {disaggregatedset_x_k8s_io_role: decode}
---
# The pods are not named after the role scalers, so their series need these labels.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: llama, namespace: serving}
spec:
  selector:
    matchLabels: {disaggregatedset.x-k8s.io/name: llama}
  podTargetLabels: [disaggregatedset.x-k8s.io/name, disaggregatedset.x-k8s.io/role]
  podMetricsEndpoints:
    # The name of vLLM's port in your pods.
    - {port: metrics, interval: 15s}
