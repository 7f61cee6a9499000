# A Prometheus rule file. docs/runbook.md says what to do about each alert.
groups:
  - name: foresail
    rules:
      - alert: ForesailNotDeciding
        expr: absent(foresail_lease_held == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No Foresail replica holds the Lease, so every fleet is frozen at its size.
      - alert: ForesailWritesFailing
        expr: sum(increase(foresail_failed_writes_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Foresail cannot write a status, an HPA or a size.
      - alert: ForesailScalerNotReady
        expr: max by (scaler_namespace, scaler, reason) (foresail_condition{condition="Ready"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} is not scaling: {{ $labels.reason }}."
      - alert: ForesailMetricsMissing
        expr: max by (scaler_namespace, scaler) (foresail_condition{condition="MetricsAvailable", reason!="WaitingForFirstPod"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} has no complete readings, and will not shrink."
      - alert: ForesailCapacityShort
        expr: max by (scaler_namespace, scaler, reason) (foresail_condition{condition="CapacityAvailable"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} cannot get the replicas it needs: {{ $labels.reason }}."
      - alert: ForesailScalingIneffective
        expr: max by (scaler_namespace, scaler, reason) (foresail_condition{condition="ScalingEffective"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More replicas would not help {{ $labels.scaler_namespace }}/{{ $labels.scaler }}: {{ $labels.reason }}."
      - alert: ForesailObjectiveMissed
        expr: |
          max by (scaler_namespace, scaler) (foresail_late_share)
            > 1 - max by (scaler_namespace, scaler) (foresail_objective_attainment)
          unless on (scaler_namespace, scaler) foresail_shadow_replicas
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.scaler_namespace }}/{{ $labels.scaler }} are late, which is more than may be."
      - alert: ForesailObjectiveBurning
        expr: |
          max by (scaler_namespace, scaler) (
            sum_over_time(foresail_misses_per_second[1h])
              / ignoring (bound) group_left () sum_over_time(foresail_arrivals_per_second[1h])
              / ignoring (bound) group_left () (1 - foresail_objective_attainment)
          ) > 6
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} had over six times the late requests it may in the last hour."
      - alert: ForesailForecastOff
        expr: max by (scaler_namespace, scaler) (foresail_forecast_p90_coverage) < 0.7
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Demand for {{ $labels.scaler_namespace }}/{{ $labels.scaler }} keeps exceeding its P90 forecast."
      - alert: ForesailControlLeftOn
        expr: max by (scaler_namespace, scaler, reason) (foresail_decision_info{reason=~"Paused|Pinned|NoScaleDown"}) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} has been {{ $labels.reason }} for half a day."
      - alert: ForesailBudgetShort
        expr: max by (budget, reason) (foresail_budget_condition) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "GpuBudget {{ $labels.budget }} cannot give its members what they want, now or soon: {{ $labels.reason }}."
      - alert: ForesailBudgetMemberHeld
        expr: max by (scaler_namespace, scaler, reason) (foresail_condition{reason=~"InTwoBudgets|UnknownGpus|InvalidBudget"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scaler_namespace }}/{{ $labels.scaler }} may not grow: {{ $labels.reason }}."
      - alert: ForesailSidecarFilling
        expr: foresail_sidecar_queue_fullness_ratio > 0.7 and predict_linear(foresail_sidecar_queue_fullness_ratio[5m], 300) >= 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.pod }} is over 70% full and will be full within 5 minutes."
      - alert: ForesailStoreUnavailable
        expr: foresail_gateway_store_available == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Gateway {{ $labels.pod }} cannot store work."
      - alert: ForesailStoredWorkExpired
        expr: increase(foresail_gateway_stored_expired_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stored requests at gateway {{ $labels.pod }} have missed their deadline."
