# Prefill and decode of a DynamoGraphDeployment named llama. Written from Dynamo's documentation, and not run with it.
#
# Turn on the scaling adapter of both services, and run no Planner beside Foresail.
apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  maxReplicas: 16
  objective: {timeToFirstToken: 2500ms, interTokenLatency: 50ms}
  metrics:
    matchLabels: {nvidia_com_dynamo_graph_deployment_name: llama}
  roles:
    - name: prefill
      type: Prefill
      scaleTargetRef: {apiVersion: nvidia.com/v1alpha1, kind: DynamoGraphDeploymentScalingAdapter, name: llama-vllmprefillworker}
      metrics:
        matchLabels: {nvidia_com_dynamo_component: VllmPrefillWorker}
    - name: decode
      type: Decode
      scaleTargetRef: {apiVersion: nvidia.com/v1alpha1, kind: DynamoGraphDeploymentScalingAdapter, name: llama-vllmdecodeworker}
      metrics:
        matchLabels: {nvidia_com_dynamo_component: VllmDecodeWorker}
---
# The pods are not named after the adapters, so their series need these labels.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: llama, namespace: serving}
spec:
  selector:
    matchLabels: {nvidia.com/dynamo-graph-deployment-name: llama, nvidia.com/dynamo-component-type: worker}
  podTargetLabels: [nvidia.com/dynamo-graph-deployment-name, nvidia.com/dynamo-component]
  podMetricsEndpoints:
    - {port: system, interval: 15s}
