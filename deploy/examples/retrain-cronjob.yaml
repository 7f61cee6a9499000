# Trains a candidate for the scaler `llama` every night, outside the adapter. To have it scored on live
# traffic, add this to the scaler:
#
#   forecast:
#     candidate: {configMapKeyRef: {name: llama-candidate, key: model}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: llama-retrain
  namespace: serving
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: llama-retrain
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: train
              image: foresail
              imagePullPolicy: IfNotPresent
              args:
                - train
                - llama
                - --namespace=serving
                - --prometheus-url=http://prometheus-operated.monitoring:9090
                - --model=lstm
                - --config-map=llama-candidate
                - --apply
              resources:
                requests: {cpu: "1", memory: 512Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: llama-retrain
  namespace: serving
---
# It can write the candidate and nothing else, so it cannot change what is in production.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: llama-retrain
  namespace: serving
rules:
  - apiGroups: [foresail.dev]
    resources: [predictivescalers]
    resourceNames: [llama]
    verbs: [get]
  # Server-side apply names its object, so even `create` can be limited to one name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [llama-candidate]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: llama-retrain
  namespace: serving
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: llama-retrain}
subjects:
  - {kind: ServiceAccount, name: llama-retrain, namespace: serving}
