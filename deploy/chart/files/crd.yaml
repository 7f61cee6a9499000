apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: predictivescalers.foresail.dev
spec:
  group: foresail.dev
  names:
    kind: PredictiveScaler
    plural: predictivescalers
    shortNames:
    - pscaler
    singular: predictivescaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .spec.maxReplicas
      name: Max
      type: integer
    - jsonPath: .status.decision.reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.decision.latePercent
      name: Late%
      priority: 1
      type: number
    - jsonPath: .status.conditions[?(@.type=="MetricsAvailable")].reason
      name: Metrics
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="ForecastReady")].reason
      name: Forecast
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Scales a workload ahead of its demand.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: What to scale, and the objective to meet.
            properties:
              forecast:
                default:
                  history: 7d
                  horizon: 15m
                  lead: Horizon
                  timeZone: UTC
                description: How demand is forecast.
                properties:
                  candidate:
                    description: A model file to score on live traffic without acting on it.
                    properties:
                      configMapKeyRef:
                        description: The entry of a ConfigMap in this namespace that holds the file.
                        properties:
                          key:
                            description: The key under binaryData. A forecast may also be under data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  events:
                    description: >-
                      Windows in which demand is expected to differ by a factor. They are kept out of
                      training.
                    items:
                      properties:
                        end:
                          description: RFC 3339, exclusive.
                          format: date-time
                          type: string
                        factor:
                          description: How many times the usual demand is expected, such as "2".
                          maxLength: 16
                          pattern: ^[0-9]{1,4}(\.[0-9]+)?$
                          type: string
                        name:
                          description: For people to read.
                          maxLength: 63
                          type: string
                        start:
                          description: RFC 3339, inclusive.
                          format: date-time
                          type: string
                      required:
                      - end
                      - factor
                      - start
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .end
                        message: must be after start
                        rule: self.start < self.end
                      - fieldPath: .factor
                        message: must be above 0 and at most 1000
                        rule: double(self.factor) > 0.0 && double(self.factor) <= 1000.0
                    maxItems: 256
                    type: array
                  exclusions:
                    description: Windows to keep out of training.
                    items:
                      properties:
                        end:
                          description: RFC 3339, exclusive.
                          format: date-time
                          type: string
                        start:
                          description: RFC 3339, inclusive.
                          format: date-time
                          type: string
                      required:
                      - end
                      - start
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .end
                        message: must be after start
                        rule: self.start < self.end
                    maxItems: 256
                    type: array
                  external:
                    description: "Your own forecast, to act on in place of the built-in one: a CSV of origin,timestamp,p50,p90,p95."
                    properties:
                      configMapKeyRef:
                        description: The entry of a ConfigMap in this namespace that holds the file.
                        properties:
                          key:
                            description: The key under binaryData. A forecast may also be under data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  history:
                    default: 7d
                    description: How much history to learn from, 1h to 90d.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                  holidays:
                    description: >-
                      Dates in timeZone, such as "2027-01-01". Each is forecast like earlier
                      holidays, or else like a weekend.
                    items:
                      maxLength: 10
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}$
                      type: string
                    maxItems: 512
                    type: array
                  horizon:
                    default: 15m
                    description: How far to look ahead, 1m to 2h. It grows to cover a longer start-up.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                  lead:
                    default: Horizon
                    description: Horizon covers the peak of the whole horizon; Startup orders just in time.
                    enum:
                    - Horizon
                    - Startup
                    type: string
                  model:
                    description: A model file to use in place of the default model.
                    properties:
                      configMapKeyRef:
                        description: The entry of a ConfigMap in this namespace that holds the file.
                        properties:
                          key:
                            description: The key under binaryData. A forecast may also be under data.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The ConfigMap's name.
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - configMapKeyRef
                    type: object
                  timeZone:
                    default: UTC
                    description: The IANA time zone whose clock the traffic follows.
                    maxLength: 64
                    minLength: 1
                    type: string
                type: object
              hpa:
                default: Managed
                description: With None, your own HPA reads the metric.
                enum:
                - Managed
                - None
                type: string
              maxReplicas:
                description: The most replicas to ask for.
                maximum: 100000
                minimum: 1
                type: integer
              metrics:
                default: {}
                description: Where demand is read from.
                properties:
                  engine:
                    description: >-
                      The model server whose metrics are read. By default, it is found from the
                      series that the pods export.
                    enum:
                    - vllm
                    - sglang
                    - tgi
                    - triton
                    - sidecar
                    - trtllm
                    - llamacpp
                    - tei
                    - null
                    type: string
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      Read this namespace's series with these labels, in place of the series of the
                      target's pods.
                    maxProperties: 8
                    type: object
                  queries:
                    description: >-
                      Your own PromQL. Each query replaces the preset's for that signal, and must
                      give one series.
                    properties:
                      arrivalsPerSecond:
                        description: Requests arriving each second, refused ones included.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      latePerSecond:
                        description: >-
                          Requests each second that waited longer than the objective allows, or were
                          refused, dropped or abandoned.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      running:
                        description: Requests being served.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      waiting:
                        description: Requests in the queue.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    type: object
                  router:
                    description: Read demand and the queue from what stands before the pods.
                    properties:
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: The labels of its series, where this namespace has routers for several services.
                        maxProperties: 8
                        type: object
                      type:
                        description: Foresail's gateway, llm-d's endpoint picker, Dynamo's front end or Istio.
                        enum:
                        - foresail
                        - llm-d
                        - dynamo
                        - istio
                        type: string
                    required:
                    - type
                    type: object
                type: object
              minReplicas:
                default: 1
                description: The fewest replicas to ask for. 0 needs metrics.router.
                maximum: 100000
                minimum: 0
                type: integer
              mode:
                default: Active
                description: Shadow decides and reports, and scales nothing.
                enum:
                - Active
                - Shadow
                type: string
              objective:
                default:
                  attainment: 0.99
                description: The service level to meet.
                properties:
                  attainment:
                    default: 0.99
                    description: >-
                      The share of requests for which each bound must hold. One that is refused,
                      dropped or abandoned is late.
                    format: double
                    maximum: 0.9999
                    minimum: 0.5
                    type: number
                  interTokenLatency:
                    description: A request whose mean time between tokens is longer than this is late.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                  queueWait:
                    description: >-
                      A request that waits longer than this in the queue is late. It is 5s unless
                      timeToFirstToken is given.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                  timeToFirstToken:
                    description: A request whose first token takes longer than this, its wait included, is late.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                type: object
              pools:
                description: "In place of scaleTargetRef: one workload for each kind of capacity, all behind one Service."
                items:
                  properties:
                    capacityType:
                      description: Reserved is paid for whether or not it is used. Spot can be taken away.
                      enum:
                      - Reserved
                      - OnDemand
                      - Spot
                      type: string
                    maxReplicas:
                      description: The most replicas in this pool. For Reserved, the number paid for.
                      maximum: 100000
                      minimum: 0
                      type: integer
                    name:
                      description: The value of the metric's pool label.
                      maxLength: 32
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    pricePerHour:
                      description: What one replica costs for an hour, such as "2.10", in any one currency.
                      maxLength: 32
                      pattern: ^[0-9]{1,9}(\.[0-9]+)?$
                      type: string
                    pricePerKilowattHour:
                      description: "For owned hardware: the price of the energy that its GPUs are measured to draw, such as \"0.14\"."
                      maxLength: 32
                      pattern: ^[0-9]{1,9}(\.[0-9]+)?$
                      type: string
                    replica:
                      description: What one replica can do in this pool, where that differs from spec.replica.
                      properties:
                        concurrency:
                          description: The most requests that one replica runs at once.
                          maximum: 1000000
                          minimum: 1
                          type: integer
                        gpus:
                          description: >-
                            The GPUs that one replica holds, for a GpuBudget. It counts only where the pods
                            do not say.
                          format: double
                          maximum: 10000
                          minimum: 0
                          type: number
                        maxRequestsPerSecond:
                          description: What one replica completes each second when saturated.
                          format: double
                          maximum: 1000000
                          minimum: 0.0001
                          type: number
                        startupTime:
                          description: From asking for a replica to its being ready, at most 2h.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                          type: string
                      type: object
                    scaleTargetRef:
                      description: The workload whose pods run on this capacity.
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: The workload's API group and version.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The workload's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  required:
                  - capacityType
                  - name
                  - pricePerHour
                  - scaleTargetRef
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .maxReplicas
                    message: a Reserved pool must say how many replicas are paid for
                    rule: self.capacityType != 'Reserved' || has(self.maxReplicas)
                maxItems: 8
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: each pool needs a scaleTargetRef of its own
                  rule: >-
                    self.all(a, self.exists_one(b, a.scaleTargetRef.kind == b.scaleTargetRef.kind
                    && a.scaleTargetRef.name == b.scaleTargetRef.name))
              queueRule:
                default:
                  type: Drain
                description: How the live queue adds replicas.
                properties:
                  tiered:
                    description: The thresholds of the tiered rule.
                    properties:
                      busyPercent:
                        default: 60
                        description: Replicas are busy from this percentage of their concurrency.
                        maximum: 100
                        minimum: 1
                        type: integer
                      busyStep:
                        default: 1
                        description: Replicas to add when busy.
                        maximum: 100000
                        minimum: 1
                        type: integer
                      emergencyAfter:
                        default: 30s
                        description: How long the queue must stay above emergencyFactor.
                        maxLength: 32
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                        type: string
                      emergencyFactor:
                        default: 5.0
                        description: Go to maxReplicas when the queue stays above this factor.
                        format: double
                        maximum: 1000
                        minimum: 0.01
                        type: number
                      keepFor:
                        default: 10m
                        description: How long a new replica is kept.
                        maxLength: 32
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                        type: string
                      maxGrowthPercent:
                        default: 100
                        description: The most growth in 15 seconds.
                        maximum: 10000
                        minimum: 1
                        type: integer
                      maxShrinkPercent:
                        default: 20
                        description: The most shrinkage in a minute.
                        maximum: 100
                        minimum: 1
                        type: integer
                      queueFactor:
                        default: 2.0
                        description: The queue is long above this many times a replica's concurrency, per replica.
                        format: double
                        maximum: 1000
                        minimum: 0.01
                        type: number
                      queueStep:
                        default: 3
                        description: Replicas to add when the queue is long.
                        maximum: 100000
                        minimum: 1
                        type: integer
                    type: object
                  type:
                    default: Drain
                    description: >-
                      Drain sizes the fleet to clear the backlog; Tiered adds fixed steps at
                      thresholds.
                    enum:
                    - Drain
                    - Tiered
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .tiered
                  message: "needs type: Tiered"
                  rule: "!has(self.tiered) || self.type == 'Tiered'"
              replica:
                description: What one replica can do. Each value is measured when left out.
                properties:
                  concurrency:
                    description: The most requests that one replica runs at once.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  gpus:
                    description: >-
                      The GPUs that one replica holds, for a GpuBudget. It counts only where the pods
                      do not say.
                    format: double
                    maximum: 10000
                    minimum: 0
                    type: number
                  maxRequestsPerSecond:
                    description: What one replica completes each second when saturated.
                    format: double
                    maximum: 1000000
                    minimum: 0.0001
                    type: number
                  startupTime:
                    description: From asking for a replica to its being ready, at most 2h.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                type: object
              roles:
                description: "In place of scaleTargetRef: Prefill and Decode, or the Stages of a chain in the order that requests pass them."
                items:
                  properties:
                    maxReplicas:
                      description: The most replicas of this role, where that differs from spec.maxReplicas.
                      maximum: 100000
                      minimum: 1
                      type: integer
                    metrics:
                      description: >-
                        Where this role is read from, where that differs from spec.metrics. Its
                        matchLabels are added to those.
                      properties:
                        engine:
                          description: >-
                            The model server whose metrics are read. By default, it is found from the
                            series that the pods export.
                          enum:
                          - vllm
                          - sglang
                          - tgi
                          - triton
                          - sidecar
                          - trtllm
                          - llamacpp
                          - tei
                          - null
                          type: string
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            Read this namespace's series with these labels, in place of the series of the
                            target's pods.
                          maxProperties: 8
                          type: object
                        queries:
                          description: >-
                            Your own PromQL. Each query replaces the preset's for that signal, and must
                            give one series.
                          properties:
                            arrivalsPerSecond:
                              description: Requests arriving each second, refused ones included.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            latePerSecond:
                              description: >-
                                Requests each second that waited longer than the objective allows, or were
                                refused, dropped or abandoned.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            running:
                              description: Requests being served.
                              maxLength: 4096
                              minLength: 1
                              type: string
                            waiting:
                              description: Requests in the queue.
                              maxLength: 4096
                              minLength: 1
                              type: string
                          type: object
                        router:
                          description: Read demand and the queue from what stands before the pods.
                          properties:
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: The labels of its series, where this namespace has routers for several services.
                              maxProperties: 8
                              type: object
                            type:
                              description: Foresail's gateway, llm-d's endpoint picker, Dynamo's front end or Istio.
                              enum:
                              - foresail
                              - llm-d
                              - dynamo
                              - istio
                              type: string
                          required:
                          - type
                          type: object
                      type: object
                    minReplicas:
                      description: The fewest replicas of this role, where that differs from spec.minReplicas.
                      maximum: 100000
                      minimum: 1
                      type: integer
                    name:
                      description: The value of the metric's role label.
                      maxLength: 32
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    pools:
                      description: "In place of scaleTargetRef: one workload for each kind of capacity."
                      items:
                        properties:
                          capacityType:
                            description: Reserved is paid for whether or not it is used. Spot can be taken away.
                            enum:
                            - Reserved
                            - OnDemand
                            - Spot
                            type: string
                          maxReplicas:
                            description: The most replicas in this pool. For Reserved, the number paid for.
                            maximum: 100000
                            minimum: 0
                            type: integer
                          name:
                            description: The value of the metric's pool label.
                            maxLength: 32
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          pricePerHour:
                            description: What one replica costs for an hour, such as "2.10", in any one currency.
                            maxLength: 32
                            pattern: ^[0-9]{1,9}(\.[0-9]+)?$
                            type: string
                          pricePerKilowattHour:
                            description: "For owned hardware: the price of the energy that its GPUs are measured to draw, such as \"0.14\"."
                            maxLength: 32
                            pattern: ^[0-9]{1,9}(\.[0-9]+)?$
                            type: string
                          replica:
                            description: What one replica can do in this pool, where that differs from spec.replica.
                            properties:
                              concurrency:
                                description: The most requests that one replica runs at once.
                                maximum: 1000000
                                minimum: 1
                                type: integer
                              gpus:
                                description: >-
                                  The GPUs that one replica holds, for a GpuBudget. It counts only where the pods
                                  do not say.
                                format: double
                                maximum: 10000
                                minimum: 0
                                type: number
                              maxRequestsPerSecond:
                                description: What one replica completes each second when saturated.
                                format: double
                                maximum: 1000000
                                minimum: 0.0001
                                type: number
                              startupTime:
                                description: From asking for a replica to its being ready, at most 2h.
                                maxLength: 32
                                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                                type: string
                            type: object
                          scaleTargetRef:
                            description: The workload whose pods run on this capacity.
                            properties:
                              apiVersion:
                                default: apps/v1
                                description: The workload's API group and version.
                                maxLength: 317
                                minLength: 1
                                type: string
                              kind:
                                description: Such as Deployment.
                                maxLength: 63
                                minLength: 1
                                type: string
                              name:
                                description: The workload's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                        required:
                        - capacityType
                        - name
                        - pricePerHour
                        - scaleTargetRef
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .maxReplicas
                          message: a Reserved pool must say how many replicas are paid for
                          rule: self.capacityType != 'Reserved' || has(self.maxReplicas)
                      maxItems: 8
                      minItems: 1
                      type: array
                    replica:
                      description: What one replica of this role can do, where that differs from spec.replica.
                      properties:
                        concurrency:
                          description: The most requests that one replica runs at once.
                          maximum: 1000000
                          minimum: 1
                          type: integer
                        gpus:
                          description: >-
                            The GPUs that one replica holds, for a GpuBudget. It counts only where the pods
                            do not say.
                          format: double
                          maximum: 10000
                          minimum: 0
                          type: number
                        maxRequestsPerSecond:
                          description: What one replica completes each second when saturated.
                          format: double
                          maximum: 1000000
                          minimum: 0.0001
                          type: number
                        startupTime:
                          description: From asking for a replica to its being ready, at most 2h.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                          type: string
                      type: object
                    scaleTargetRef:
                      description: The role's workload.
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: The workload's API group and version.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The workload's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type:
                      description: >-
                        Prefill reads prompts and Decode writes the answers. A Stage is one model of a
                        chain.
                      enum:
                      - Prefill
                      - Decode
                      - Stage
                      type: string
                  required:
                  - name
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: give either scaleTargetRef or pools
                    rule: has(self.scaleTargetRef) != has(self.pools)
                maxItems: 8
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give one Prefill with one Decode, or only roles of type Stage
                  rule: >-
                    self.all(r, r.type == 'Stage') || size(self) == 2 && self.exists(r, r.type ==
                    'Prefill') && self.exists(r, r.type == 'Decode')
              scaleDown:
                description: When replicas go.
                properties:
                  idleTime:
                    default: 15m
                    description: "With minReplicas: 0, the last replica goes after this long with no request and none forecast, 1s to 1d."
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                    type: string
                type: object
              scaleTargetRef:
                description: "The workload to scale: anything in this namespace with a /scale subresource."
                properties:
                  apiVersion:
                    default: apps/v1
                    description: The workload's API group and version.
                    maxLength: 317
                    minLength: 1
                    type: string
                  kind:
                    description: Such as Deployment.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              scaleUp:
                description: Limits on growth.
                properties:
                  maxStartingReplicas:
                    description: The most replicas that may be starting at once, to spare the model store.
                    maximum: 100000
                    minimum: 1
                    type: integer
                type: object
              schedules:
                description: Floors for events that no history shows.
                items:
                  properties:
                    cron:
                      description: When each window opens, as five cron fields.
                      maxLength: 256
                      minLength: 1
                      type: string
                    duration:
                      description: How long each cron window lasts.
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+$
                      type: string
                    end:
                      description: The end of a one-off window, RFC 3339.
                      format: date-time
                      type: string
                    minReplicas:
                      description: >-
                        Replicas to have ready throughout the window. They are ordered one start-up
                        ahead.
                      maximum: 100000
                      minimum: 1
                      type: integer
                    name:
                      description: Shown as the reason while the schedule decides.
                      maxLength: 63
                      minLength: 1
                      type: string
                    start:
                      description: The start of a one-off window, RFC 3339.
                      format: date-time
                      type: string
                    timeZone:
                      description: The IANA time zone of cron. Defaults to forecast.timeZone.
                      maxLength: 64
                      minLength: 1
                      type: string
                  required:
                  - minReplicas
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give either cron and duration, or start and end
                    rule: "has(self.cron) ? has(self.duration) && !has(self.start) && !has(self.end) : has(self.start) && has(self.end) && !has(self.duration) && !has(self.timeZone)"
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              spot:
                description: Limits on the Spot pools together.
                properties:
                  maxPercent:
                    default: 100
                    description: The most of the fleet's capacity that may be spot.
                    maximum: 100
                    minimum: 0
                    type: integer
                  protectedPercent:
                    default: 0
                    description: The part of demand, such as interactive traffic, that never depends on spot.
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
            required:
            - maxReplicas
            type: object
            x-kubernetes-validations:
            - fieldPath: .minReplicas
              message: must not exceed maxReplicas
              rule: self.minReplicas <= self.maxReplicas
            - message: give either scaleTargetRef or pools
              rule: has(self.roles) || has(self.scaleTargetRef) != has(self.pools)
            - fieldPath: .roles
              message: give only one of scaleTargetRef, pools and roles
              rule: "!has(self.roles) || !has(self.scaleTargetRef) && !has(self.pools)"
            - fieldPath: .spot
              message: needs pools
              rule: "!has(self.spot) || has(self.pools) || has(self.roles)"
            - fieldPath: .minReplicas
              message: 0 needs a metrics.router that holds requests
              rule: >-
                self.minReplicas > 0 || has(self.metrics.router) && self.metrics.router.type !=
                'istio'
            - fieldPath: .roles
              message: cannot be given with metrics.router
              rule: "!has(self.roles) || !has(self.metrics.router) && self.roles.all(r, !has(r.metrics) || !has(r.metrics.router))"
          status:
            description: What Foresail decided, and why.
            properties:
              budgets:
                description: What it has of each GpuBudget that it draws on.
                items:
                  properties:
                    grantedGpus:
                      description: Those of the replicas that it may have.
                      format: double
                      type: number
                    heldGpus:
                      description: >-
                        Those of its pods, Pending and terminating ones too, and of any that are about
                        to be created.
                      format: double
                      type: number
                    name:
                      description: The GpuBudget.
                      type: string
                    pool:
                      description: Set where the budget's entry names a pool.
                      type: string
                    wantedGpus:
                      description: Those of the replicas that it would have with no budget.
                      format: double
                      type: number
                  required:
                  - grantedGpus
                  - heldGpus
                  - name
                  - wantedGpus
                  type: object
                type: array
              checkpoint:
                description: What a new Lease holder adopts. Its form is versioned and internal.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The state of each thing that scaling depends on.
                items:
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decision:
                description: Why the plan is what it is.
                properties:
                  adjustments:
                    description: Each rule that changed the count, in the order applied.
                    items:
                      properties:
                        from:
                          description: The count before it.
                          minimum: 0
                          type: integer
                        reason:
                          description: The rule.
                          type: string
                        to:
                          description: The count after it.
                          minimum: 0
                          type: integer
                      required:
                      - from
                      - reason
                      - to
                      type: object
                    type: array
                  doubts:
                    description: The readings of the last 5 minutes that were not believed.
                    items:
                      properties:
                        message:
                          description: What was read, and what speaks against it.
                          type: string
                        reason:
                          description: The kind of doubt, in one word.
                          type: string
                        time:
                          description: When it was read.
                          format: date-time
                          type: string
                      required:
                      - message
                      - reason
                      - time
                      type: object
                    type: array
                  forecast:
                    description: What the forecast calls for.
                    properties:
                      expectedPerSecond:
                        description: The median forecast at its peak.
                        format: double
                        type: number
                      peakTime:
                        description: When the peak is due.
                        format: date-time
                        type: string
                      plannedPerSecond:
                        description: The same with the margin.
                        format: double
                        type: number
                      replicas:
                        description: Replicas for plannedPerSecond.
                        minimum: 0
                        type: integer
                    required:
                    - expectedPerSecond
                    - peakTime
                    - plannedPerSecond
                    - replicas
                    type: object
                  lateBound:
                    description: That bound, by its name under spec.objective.
                    type: string
                  lateMeasuredTime:
                    description: The last reading that counted towards the percentage.
                    format: date-time
                    type: string
                  latePercent:
                    description: >-
                      The percentage of requests that missed the worst-kept bound of the objective.
                      Absent where it is unknown.
                    format: double
                    type: number
                  lateWindow:
                    description: >-
                      About how much traffic the percentage is taken over. It grows to a day, and
                      older requests fade.
                    type: string
                  message:
                    description: The reason as a sentence.
                    type: string
                  queue:
                    description: What present load and the queue call for.
                    properties:
                      arrivalsPerSecond:
                        description: Requests arriving.
                        format: double
                        type: number
                      replicas:
                        description: Replicas to serve what arrives and clear the queue.
                        minimum: 0
                        type: integer
                      waiting:
                        description: Requests in the queue.
                        format: double
                        type: number
                    required:
                    - replicas
                    type: object
                  reason:
                    description: What set the count.
                    type: string
                  time:
                    description: >-
                      When it was made. It is written again when a count, a reason or a figure has
                      moved, and at least every 5 minutes.
                    format: date-time
                    type: string
                required:
                - message
                - reason
                - time
                type: object
              desiredReplicas:
                description: The plan, over all pools.
                minimum: 0
                type: integer
              forecast:
                description: The model in use, and how it scores on live traffic.
                properties:
                  candidate:
                    description: The score of forecast.candidate.
                    properties:
                      forecasts:
                        description: How many forecasts were scored.
                        minimum: 0
                        type: integer
                      loss:
                        description: Pinball loss over mean demand. Lower is better.
                        format: double
                        type: number
                      p90Coverage:
                        description: The share of minutes at or under the P90 forecast, ideally 0.9.
                        format: double
                        type: number
                    required:
                    - forecasts
                    - loss
                    - p90Coverage
                    type: object
                  external:
                    description: The score of forecast.external.
                    properties:
                      forecasts:
                        description: How many forecasts were scored.
                        minimum: 0
                        type: integer
                      loss:
                        description: Pinball loss over mean demand. Lower is better.
                        format: double
                        type: number
                      p90Coverage:
                        description: The share of minutes at or under the P90 forecast, ideally 0.9.
                        format: double
                        type: number
                    required:
                    - forecasts
                    - loss
                    - p90Coverage
                    type: object
                  history:
                    description: How much history is known.
                    type: string
                  live:
                    description: The score of the model in use.
                    properties:
                      forecasts:
                        description: How many forecasts were scored.
                        minimum: 0
                        type: integer
                      loss:
                        description: Pinball loss over mean demand. Lower is better.
                        format: double
                        type: number
                      p90Coverage:
                        description: The share of minutes at or under the P90 forecast, ideally 0.9.
                        format: double
                        type: number
                    required:
                    - forecasts
                    - loss
                    - p90Coverage
                    type: object
                  model:
                    description: The model in use.
                    type: string
                  trainedTime:
                    description: When it was last fitted.
                    format: date-time
                    type: string
                required:
                - history
                - model
                type: object
              formerTargets:
                description: >-
                  Workloads that this scaler scaled before, whose traffic is still part of its
                  history.
                items:
                  properties:
                    target:
                      description: The workload.
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: The workload's API group and version.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The workload's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    until:
                      description: When it stopped being a target.
                      format: date-time
                      type: string
                  required:
                  - target
                  - until
                  type: object
                maxItems: 16
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              pools:
                description: Each pool's share. A plain target is one pool, named default.
                items:
                  properties:
                    desiredReplicas:
                      description: The plan.
                      minimum: 0
                      type: integer
                    gpusPerReplica:
                      description: The GPUs that one replica is counted as, under a GpuBudget.
                      format: double
                      type: number
                    name:
                      description: The pool's name.
                      type: string
                    publishedReplicas:
                      description: >-
                        The metric. It exceeds the plan only to get past the dead band of an HPA that
                        Foresail does not own.
                      minimum: 0
                      type: integer
                    readyReplicas:
                      description: Replicas that are ready.
                      minimum: 0
                      type: integer
                    replica:
                      description: What one replica is taken to do, and where each figure comes from.
                      properties:
                        concurrency:
                          description: Requests at once.
                          properties:
                            source:
                              description: >-
                                Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                Default.
                              type: string
                            value:
                              description: The figure in use.
                              format: double
                              type: number
                          required:
                          - source
                          - value
                          type: object
                        maxRequestsPerSecond:
                          description: Requests a second when saturated.
                          properties:
                            source:
                              description: >-
                                Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                Default.
                              type: string
                            value:
                              description: The figure in use.
                              format: double
                              type: number
                          required:
                          - source
                          - value
                          type: object
                        startupPhases:
                          description: The phases of a measured start-up.
                          properties:
                            image:
                              description: Scheduled to running.
                              type: string
                            load:
                              description: Running to ready.
                              type: string
                            newNode:
                              description: Whether it waited for a node.
                              type: boolean
                            scheduling:
                              description: Created to scheduled, which includes launching a node.
                              type: string
                          required:
                          - image
                          - load
                          - newNode
                          - scheduling
                          type: object
                        startupTime:
                          description: From being asked for to being ready.
                          properties:
                            source:
                              description: >-
                                Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                Default.
                              type: string
                            value:
                              description: The figure in use.
                              type: string
                          required:
                          - source
                          - value
                          type: object
                      type: object
                    startingReplicas:
                      description: Replicas asked for and not yet ready.
                      minimum: 0
                      type: integer
                    target:
                      description: The workload that the pool is.
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: The workload's API group and version.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: Such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The workload's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    weight:
                      description: What the pool is ranked by. Absent for a plain target.
                      properties:
                        availability:
                          description: Whether the pool is counted on for more replicas.
                          type: string
                        costPerThousandRequests:
                          description: >-
                            The three hourly costs over requestsPerSecond times health. The cheapest pool
                            is filled first.
                          format: double
                          type: number
                        energy:
                          description: A replica-hour's electricity.
                          format: double
                          type: number
                        health:
                          description: From 0 to 1, by its GPUs' throttling and faults.
                          format: double
                          type: number
                        interruptionCost:
                          description: What interruptions are expected to add to a replica-hour.
                          format: double
                          type: number
                        interruptionsPerReplicaHour:
                          description: The learned rate of interruptions.
                          format: double
                          type: number
                        marginalPrice:
                          description: A replica-hour's price, which is 0 for reserved capacity.
                          format: double
                          type: number
                        requestsPerSecond:
                          description: What a healthy replica completes.
                          format: double
                          type: number
                      required:
                      - availability
                      - costPerThousandRequests
                      - energy
                      - health
                      - interruptionCost
                      - interruptionsPerReplicaHour
                      - marginalPrice
                      - requestsPerSecond
                      type: object
                  required:
                  - desiredReplicas
                  - name
                  - publishedReplicas
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              readyReplicas:
                description: Replicas that are ready, over all pools.
                minimum: 0
                type: integer
              roles:
                description: The status of each role. The fields beside this one then sum them up.
                items:
                  properties:
                    budgets:
                      description: What it has of each GpuBudget that it draws on.
                      items:
                        properties:
                          grantedGpus:
                            description: Those of the replicas that it may have.
                            format: double
                            type: number
                          heldGpus:
                            description: >-
                              Those of its pods, Pending and terminating ones too, and of any that are about
                              to be created.
                            format: double
                            type: number
                          name:
                            description: The GpuBudget.
                            type: string
                          pool:
                            description: Set where the budget's entry names a pool.
                            type: string
                          wantedGpus:
                            description: Those of the replicas that it would have with no budget.
                            format: double
                            type: number
                        required:
                        - grantedGpus
                        - heldGpus
                        - name
                        - wantedGpus
                        type: object
                      type: array
                    checkpoint:
                      description: What a new Lease holder adopts. Its form is versioned and internal.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    conditions:
                      description: The state of each thing that scaling depends on.
                      items:
                        properties:
                          lastTransitionTime:
                            description: When status last changed.
                            format: date-time
                            type: string
                          message:
                            description: The cause, and what to do about it.
                            type: string
                          observedGeneration:
                            description: The generation that this condition describes.
                            format: int64
                            type: integer
                          reason:
                            description: The cause, in one word.
                            type: string
                          status:
                            description: True or False.
                            type: string
                          type:
                            description: What the condition is about.
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    decision:
                      description: Why the plan is what it is.
                      properties:
                        adjustments:
                          description: Each rule that changed the count, in the order applied.
                          items:
                            properties:
                              from:
                                description: The count before it.
                                minimum: 0
                                type: integer
                              reason:
                                description: The rule.
                                type: string
                              to:
                                description: The count after it.
                                minimum: 0
                                type: integer
                            required:
                            - from
                            - reason
                            - to
                            type: object
                          type: array
                        doubts:
                          description: The readings of the last 5 minutes that were not believed.
                          items:
                            properties:
                              message:
                                description: What was read, and what speaks against it.
                                type: string
                              reason:
                                description: The kind of doubt, in one word.
                                type: string
                              time:
                                description: When it was read.
                                format: date-time
                                type: string
                            required:
                            - message
                            - reason
                            - time
                            type: object
                          type: array
                        forecast:
                          description: What the forecast calls for.
                          properties:
                            expectedPerSecond:
                              description: The median forecast at its peak.
                              format: double
                              type: number
                            peakTime:
                              description: When the peak is due.
                              format: date-time
                              type: string
                            plannedPerSecond:
                              description: The same with the margin.
                              format: double
                              type: number
                            replicas:
                              description: Replicas for plannedPerSecond.
                              minimum: 0
                              type: integer
                          required:
                          - expectedPerSecond
                          - peakTime
                          - plannedPerSecond
                          - replicas
                          type: object
                        lateBound:
                          description: That bound, by its name under spec.objective.
                          type: string
                        lateMeasuredTime:
                          description: The last reading that counted towards the percentage.
                          format: date-time
                          type: string
                        latePercent:
                          description: >-
                            The percentage of requests that missed the worst-kept bound of the objective.
                            Absent where it is unknown.
                          format: double
                          type: number
                        lateWindow:
                          description: >-
                            About how much traffic the percentage is taken over. It grows to a day, and
                            older requests fade.
                          type: string
                        message:
                          description: The reason as a sentence.
                          type: string
                        queue:
                          description: What present load and the queue call for.
                          properties:
                            arrivalsPerSecond:
                              description: Requests arriving.
                              format: double
                              type: number
                            replicas:
                              description: Replicas to serve what arrives and clear the queue.
                              minimum: 0
                              type: integer
                            waiting:
                              description: Requests in the queue.
                              format: double
                              type: number
                          required:
                          - replicas
                          type: object
                        reason:
                          description: What set the count.
                          type: string
                        time:
                          description: >-
                            When it was made. It is written again when a count, a reason or a figure has
                            moved, and at least every 5 minutes.
                          format: date-time
                          type: string
                      required:
                      - message
                      - reason
                      - time
                      type: object
                    desiredReplicas:
                      description: The plan, over all pools.
                      minimum: 0
                      type: integer
                    forecast:
                      description: The model in use, and how it scores on live traffic.
                      properties:
                        candidate:
                          description: The score of forecast.candidate.
                          properties:
                            forecasts:
                              description: How many forecasts were scored.
                              minimum: 0
                              type: integer
                            loss:
                              description: Pinball loss over mean demand. Lower is better.
                              format: double
                              type: number
                            p90Coverage:
                              description: The share of minutes at or under the P90 forecast, ideally 0.9.
                              format: double
                              type: number
                          required:
                          - forecasts
                          - loss
                          - p90Coverage
                          type: object
                        external:
                          description: The score of forecast.external.
                          properties:
                            forecasts:
                              description: How many forecasts were scored.
                              minimum: 0
                              type: integer
                            loss:
                              description: Pinball loss over mean demand. Lower is better.
                              format: double
                              type: number
                            p90Coverage:
                              description: The share of minutes at or under the P90 forecast, ideally 0.9.
                              format: double
                              type: number
                          required:
                          - forecasts
                          - loss
                          - p90Coverage
                          type: object
                        history:
                          description: How much history is known.
                          type: string
                        live:
                          description: The score of the model in use.
                          properties:
                            forecasts:
                              description: How many forecasts were scored.
                              minimum: 0
                              type: integer
                            loss:
                              description: Pinball loss over mean demand. Lower is better.
                              format: double
                              type: number
                            p90Coverage:
                              description: The share of minutes at or under the P90 forecast, ideally 0.9.
                              format: double
                              type: number
                          required:
                          - forecasts
                          - loss
                          - p90Coverage
                          type: object
                        model:
                          description: The model in use.
                          type: string
                        trainedTime:
                          description: When it was last fitted.
                          format: date-time
                          type: string
                      required:
                      - history
                      - model
                      type: object
                    formerTargets:
                      description: >-
                        Workloads that this scaler scaled before, whose traffic is still part of its
                        history.
                      items:
                        properties:
                          target:
                            description: The workload.
                            properties:
                              apiVersion:
                                default: apps/v1
                                description: The workload's API group and version.
                                maxLength: 317
                                minLength: 1
                                type: string
                              kind:
                                description: Such as Deployment.
                                maxLength: 63
                                minLength: 1
                                type: string
                              name:
                                description: The workload's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          until:
                            description: When it stopped being a target.
                            format: date-time
                            type: string
                        required:
                        - target
                        - until
                        type: object
                      maxItems: 16
                      type: array
                    name:
                      description: The role's name.
                      type: string
                    observedGeneration:
                      description: The generation that this status describes.
                      format: int64
                      type: integer
                    pools:
                      description: Each pool's share. A plain target is one pool, named default.
                      items:
                        properties:
                          desiredReplicas:
                            description: The plan.
                            minimum: 0
                            type: integer
                          gpusPerReplica:
                            description: The GPUs that one replica is counted as, under a GpuBudget.
                            format: double
                            type: number
                          name:
                            description: The pool's name.
                            type: string
                          publishedReplicas:
                            description: >-
                              The metric. It exceeds the plan only to get past the dead band of an HPA that
                              Foresail does not own.
                            minimum: 0
                            type: integer
                          readyReplicas:
                            description: Replicas that are ready.
                            minimum: 0
                            type: integer
                          replica:
                            description: What one replica is taken to do, and where each figure comes from.
                            properties:
                              concurrency:
                                description: Requests at once.
                                properties:
                                  source:
                                    description: >-
                                      Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                      Default.
                                    type: string
                                  value:
                                    description: The figure in use.
                                    format: double
                                    type: number
                                required:
                                - source
                                - value
                                type: object
                              maxRequestsPerSecond:
                                description: Requests a second when saturated.
                                properties:
                                  source:
                                    description: >-
                                      Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                      Default.
                                    type: string
                                  value:
                                    description: The figure in use.
                                    format: double
                                    type: number
                                required:
                                - source
                                - value
                                type: object
                              startupPhases:
                                description: The phases of a measured start-up.
                                properties:
                                  image:
                                    description: Scheduled to running.
                                    type: string
                                  load:
                                    description: Running to ready.
                                    type: string
                                  newNode:
                                    description: Whether it waited for a node.
                                    type: boolean
                                  scheduling:
                                    description: Created to scheduled, which includes launching a node.
                                    type: string
                                required:
                                - image
                                - load
                                - newNode
                                - scheduling
                                type: object
                              startupTime:
                                description: From being asked for to being ready.
                                properties:
                                  source:
                                    description: >-
                                      Spec, Measured, Cautious (never seen near saturation), LatencyObjective or
                                      Default.
                                    type: string
                                  value:
                                    description: The figure in use.
                                    type: string
                                required:
                                - source
                                - value
                                type: object
                            type: object
                          startingReplicas:
                            description: Replicas asked for and not yet ready.
                            minimum: 0
                            type: integer
                          target:
                            description: The workload that the pool is.
                            properties:
                              apiVersion:
                                default: apps/v1
                                description: The workload's API group and version.
                                maxLength: 317
                                minLength: 1
                                type: string
                              kind:
                                description: Such as Deployment.
                                maxLength: 63
                                minLength: 1
                                type: string
                              name:
                                description: The workload's name.
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          weight:
                            description: What the pool is ranked by. Absent for a plain target.
                            properties:
                              availability:
                                description: Whether the pool is counted on for more replicas.
                                type: string
                              costPerThousandRequests:
                                description: >-
                                  The three hourly costs over requestsPerSecond times health. The cheapest pool
                                  is filled first.
                                format: double
                                type: number
                              energy:
                                description: A replica-hour's electricity.
                                format: double
                                type: number
                              health:
                                description: From 0 to 1, by its GPUs' throttling and faults.
                                format: double
                                type: number
                              interruptionCost:
                                description: What interruptions are expected to add to a replica-hour.
                                format: double
                                type: number
                              interruptionsPerReplicaHour:
                                description: The learned rate of interruptions.
                                format: double
                                type: number
                              marginalPrice:
                                description: A replica-hour's price, which is 0 for reserved capacity.
                                format: double
                                type: number
                              requestsPerSecond:
                                description: What a healthy replica completes.
                                format: double
                                type: number
                            required:
                            - availability
                            - costPerThousandRequests
                            - energy
                            - health
                            - interruptionCost
                            - interruptionsPerReplicaHour
                            - marginalPrice
                            - requestsPerSecond
                            type: object
                        required:
                        - desiredReplicas
                        - name
                        - publishedReplicas
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    readyReplicas:
                      description: Replicas that are ready, over all pools.
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 8
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpubudgets.foresail.dev
spec:
  group: foresail.dev
  names:
    kind: GpuBudget
    plural: gpubudgets
    singular: gpubudget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.gpus
      name: GPUs
      type: integer
    - jsonPath: .status.wantedGpus
      name: Wanted
      type: number
    - jsonPath: .status.grantedGpus
      name: Granted
      type: number
    - jsonPath: .status.idleGpus
      name: Idle
      type: number
    - jsonPath: .status.conditions[?(@.type=="Sufficient")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Shares a fixed number of GPUs among PredictiveScalers.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: A fixed number of GPUs, and the scalers that share them.
            properties:
              gpus:
                description: The GPUs that the members may hold together.
                maximum: 1000000
                minimum: 0
                type: integer
              members:
                description: Who shares them. Of the entries that match a workload, the most specific counts.
                items:
                  properties:
                    guaranteedGpus:
                      default: 0
                      description: >-
                        GPUs that it gets whenever it wants them, and lends otherwise. Several scalers
                        that match share them.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    namespace:
                      description: The namespace of the scalers.
                      maxLength: 63
                      minLength: 1
                      type: string
                    pool:
                      description: Only the pool of this name draws on the budget.
                      maxLength: 32
                      minLength: 1
                      type: string
                    priority:
                      default: 0
                      description: A higher priority goes first.
                      format: int32
                      type: integer
                    scaler:
                      description: One scaler's name. Without it, every scaler in the namespace is a member.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - namespace
                  type: object
                maxItems: 1000
                type: array
            required:
            - gpus
            type: object
            x-kubernetes-validations:
            - fieldPath: .members
              message: their guaranteedGpus must not add up to more than gpus
              rule: "!has(self.members) || self.members.map(m, m.guaranteedGpus).sum() <= self.gpus"
          status:
            description: Who has the GPUs.
            properties:
              conditions:
                description: Whether the budget is in force, and whether it is enough.
                items:
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              excessGpus:
                description: >-
                  What their pods hold beyond the budget, as after it was lowered or during a
                  rollout.
                format: double
                type: number
              grantedGpus:
                description: What they may have together.
                format: double
                type: number
              idleGpus:
                description: Those that no member holds, or is forecast to want within its horizon.
                format: double
                type: number
              members:
                description: In order of falling priority.
                items:
                  properties:
                    grantedGpus:
                      description: Those of the replicas that it may have.
                      format: double
                      type: number
                    heldGpus:
                      description: >-
                        Those of its pods, Pending and terminating ones too, and of any that are about
                        to be created.
                      format: double
                      type: number
                    namespace:
                      description: The scaler's namespace.
                      type: string
                    pool:
                      description: Set where the budget's entry names a pool.
                      type: string
                    priority:
                      description: That of the entry which counts for it.
                      format: int32
                      type: integer
                    scaler:
                      description: The scaler's name.
                      type: string
                    wantedGpus:
                      description: Those of the replicas that it would have with no budget.
                      format: double
                      type: number
                  required:
                  - grantedGpus
                  - heldGpus
                  - namespace
                  - priority
                  - scaler
                  - wantedGpus
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              wantedGpus:
                description: What the members want together.
                format: double
                type: number
            required:
            - excessGpus
            - grantedGpus
            - idleGpus
            - wantedGpus
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
