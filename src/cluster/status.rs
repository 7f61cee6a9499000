//! A scaler's status. Every release must read what earlier ones wrote, so fields are only added, and
//! each may be absent. The doc comments become the CRD's descriptions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{MOST_ROLES, TargetRef};

/// What Foresail decided, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WholeStatus {
    #[serde(flatten)]
    pub service: Status,
    /// The status of each role. The fields beside this one then sum them up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MOST_ROLES))]
    pub roles: Vec<RoleStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoleStatus {
    /// The role's name.
    pub name: String,
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The state of each thing that scaling depends on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The plan, over all pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<u32>,
    /// Replicas that are ready, over all pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// Each pool's share. A plain target is one pool, named default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pools: Vec<PoolStatus>,
    /// Why the plan is what it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<DecisionStatus>,
    /// The model in use, and how it scores on live traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastStatus>,
    /// What it has of each GpuBudget that it draws on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<BudgetShare>,
    /// Workloads that this scaler scaled before, whose traffic is still part of its history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub former_targets: Vec<FormerTarget>,
    /// What a new Lease holder adopts. Its form is versioned and internal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub checkpoint: Option<RawCheckpoint>,
}

/// Kept as text, since a tree of JSON values is many times larger and there is one for each scaler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "serde_json::Value", into = "serde_json::Value")]
pub struct RawCheckpoint(pub String);

impl From<serde_json::Value> for RawCheckpoint {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string())
    }
}

impl From<RawCheckpoint> for serde_json::Value {
    fn from(raw: RawCheckpoint) -> Self {
        serde_json::from_str(&raw.0).unwrap_or_default()
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What the condition is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// True or False.
    pub status: String,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    /// When status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
    /// The generation that this condition describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// The pool's name.
    pub name: String,
    /// The workload that the pool is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<TargetRef>,
    /// The plan.
    pub desired_replicas: u32,
    /// The metric. It exceeds the plan only to get past the dead band of an HPA that Foresail does not own.
    pub published_replicas: u32,
    /// Replicas that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// Replicas asked for and not yet ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_replicas: Option<u32>,
    /// What one replica is taken to do, and where each figure comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaStatus>,
    /// The GPUs that one replica is counted as, under a GpuBudget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_per_replica: Option<f64>,
    /// What the pool is ranked by. Absent for a plain target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<Weight>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Weight {
    /// The three hourly costs over requestsPerSecond times health. The cheapest pool is filled first.
    pub cost_per_thousand_requests: f64,
    /// A replica-hour's price, which is 0 for reserved capacity.
    pub marginal_price: f64,
    /// A replica-hour's electricity.
    pub energy: f64,
    /// What interruptions are expected to add to a replica-hour.
    pub interruption_cost: f64,
    /// The learned rate of interruptions.
    pub interruptions_per_replica_hour: f64,
    /// What a healthy replica completes.
    pub requests_per_second: f64,
    /// From 0 to 1, by its GPUs' throttling and faults.
    pub health: f64,
    /// Whether the pool is counted on for more replicas.
    pub availability: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    /// Requests at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Sourced<f64>>,
    /// Requests a second when saturated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_requests_per_second: Option<Sourced<f64>>,
    /// From being asked for to being ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_time: Option<Sourced<String>>,
    /// The phases of a measured start-up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_phases: Option<StartupPhases>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sourced<T> {
    /// The figure in use.
    pub value: T,
    /// Spec, Measured, Cautious (never seen near saturation), LatencyObjective or Default.
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartupPhases {
    /// Created to scheduled, which includes launching a node.
    pub scheduling: String,
    /// Scheduled to running.
    pub image: String,
    /// Running to ready.
    pub load: String,
    /// Whether it waited for a node.
    pub new_node: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionStatus {
    /// When it was made. It is written again when a count, a reason or a figure has moved, and at least every 5 minutes.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// What set the count.
    pub reason: String,
    /// The reason as a sentence.
    pub message: String,
    /// What the forecast calls for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<ForecastTerm>,
    /// What present load and the queue call for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<QueueTerm>,
    /// Each rule that changed the count, in the order applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adjustments: Vec<Adjustment>,
    /// The readings of the last 5 minutes that were not believed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// The percentage of requests that missed the worst-kept bound of the objective. Absent where it is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_percent: Option<f64>,
    /// That bound, by its name under spec.objective.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_bound: Option<String>,
    /// About how much traffic the percentage is taken over. It grows to a day, and older requests fade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_window: Option<String>,
    /// The last reading that counted towards the percentage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub late_measured_time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Adjustment {
    /// The rule.
    pub reason: String,
    /// The count before it.
    pub from: u32,
    /// The count after it.
    pub to: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    /// The kind of doubt, in one word.
    pub reason: String,
    /// What was read, and what speaks against it.
    pub message: String,
    /// When it was read.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForecastTerm {
    /// Replicas for plannedPerSecond.
    pub replicas: u32,
    /// The median forecast at its peak.
    pub expected_per_second: f64,
    /// The same with the margin.
    pub planned_per_second: f64,
    /// When the peak is due.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub peak_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueTerm {
    /// Replicas to serve what arrives and clear the queue.
    pub replicas: u32,
    /// Requests arriving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrivals_per_second: Option<f64>,
    /// Requests in the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForecastStatus {
    /// The model in use.
    pub model: String,
    /// When it was last fitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub trained_time: Option<Timestamp>,
    /// How much history is known.
    pub history: String,
    /// The score of the model in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Score>,
    /// The score of forecast.candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<Score>,
    /// The score of forecast.external.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<Score>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    /// Pinball loss over mean demand. Lower is better.
    pub loss: f64,
    /// The share of minutes at or under the P90 forecast, ideally 0.9.
    pub p90_coverage: f64,
    /// How many forecasts were scored.
    pub forecasts: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FormerTarget {
    /// The workload.
    pub target: TargetRef,
    /// When it stopped being a target.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetShare {
    /// The GpuBudget.
    pub name: String,
    #[serde(flatten)]
    pub gpus: MemberGpus,
}

impl BudgetShare {
    pub fn describe(&self) -> String {
        let MemberGpus { pool, wanted_gpus, granted_gpus, held_gpus } = &self.gpus;
        let pool = pool.as_ref().map_or(String::new(), |pool| format!(", for pool {pool}"));
        format!("GpuBudget {}{pool}: {wanted_gpus} GPUs wanted, {granted_gpus} granted, {held_gpus} held", self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberGpus {
    /// Set where the budget's entry names a pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Those of the replicas that it would have with no budget.
    pub wanted_gpus: f64,
    /// Those of the replicas that it may have.
    pub granted_gpus: f64,
    /// Those of its pods, Pending and terminating ones too, and of any that are about to be created.
    pub held_gpus: f64,
}
