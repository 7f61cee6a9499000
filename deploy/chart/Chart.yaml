apiVersion: v2
name: foresail
description: A predictive autoscaler for GPU inference
type: application
version: 0.1.0
appVersion: 0.1.0
# The tests run on 1.30 and on 1.34.
kubeVersion: ">=1.30.0-0"
