//! `spec` as it is written. The doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{MOST_POOLS, MOST_ROLES, PoolFields, RoleFields, SpecError, SpotFields};
use crate::units::DURATION_PATTERN as DURATION;

/// The largest replica count that any field takes.
pub const MOST_REPLICAS: u32 = 100_000;

/// What to scale, and the objective to meet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.minReplicas <= self.maxReplicas", "fieldPath": ".minReplicas", "message": "must not exceed maxReplicas"},
    {"rule": "has(self.roles) || has(self.scaleTargetRef) != has(self.pools)", "message": "give either scaleTargetRef or pools"},
    {"rule": "!has(self.roles) || !has(self.scaleTargetRef) && !has(self.pools)", "fieldPath": ".roles", "message": "give only one of scaleTargetRef, pools and roles"},
    {"rule": "!has(self.spot) || has(self.pools) || has(self.roles)", "fieldPath": ".spot", "message": "needs pools"},
    {"rule": "self.minReplicas > 0 || has(self.metrics.router) && self.metrics.router.type != 'istio'", "fieldPath": ".minReplicas", "message": "0 needs a metrics.router that holds requests"},
    {"rule": "!has(self.roles) || !has(self.metrics.router) && self.roles.all(r, !has(r.metrics) || !has(r.metrics.router))", "fieldPath": ".roles", "message": "cannot be given with metrics.router"}
]))]
pub struct ScalerSpec {
    /// The workload to scale: anything in this namespace with a /scale subresource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_target_ref: Option<TargetRef>,
    /// In place of scaleTargetRef: one workload for each kind of capacity, all behind one Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MOST_POOLS), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.all(a, self.exists_one(b, a.scaleTargetRef.kind == b.scaleTargetRef.kind && a.scaleTargetRef.name == b.scaleTargetRef.name))",
            "message": "each pool needs a scaleTargetRef of its own"
        }]
    ))]
    pub pools: Vec<PoolFields>,
    /// In place of scaleTargetRef: Prefill and Decode, or the Stages of a chain in the order that requests pass them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MOST_ROLES), extend("x-kubernetes-validations" = [{
        "rule": "self.all(r, r.type == 'Stage') || size(self) == 2 && self.exists(r, r.type == 'Prefill') && self.exists(r, r.type == 'Decode')",
        "message": "give one Prefill with one Decode, or only roles of type Stage"
    }]))]
    pub roles: Vec<RoleFields>,
    /// Limits on the Spot pools together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spot: Option<SpotFields>,
    /// The most replicas to ask for.
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub max_replicas: u32,
    /// The fewest replicas to ask for. 0 needs metrics.router.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = MOST_REPLICAS))]
    pub min_replicas: u32,
    /// Shadow decides and reports, and scales nothing.
    #[serde(default)]
    pub mode: Mode,
    /// With None, your own HPA reads the metric.
    #[serde(default)]
    pub hpa: HpaOwnership,
    /// Where demand is read from.
    #[serde(default)]
    pub metrics: Metrics,
    /// The service level to meet.
    #[serde(default)]
    pub objective: ObjectiveFields,
    /// How demand is forecast.
    #[serde(default)]
    pub forecast: ForecastFields,
    /// How the live queue adds replicas.
    #[serde(default)]
    pub queue_rule: QueueRuleFields,
    /// What one replica can do. Each value is measured when left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaFields>,
    /// Limits on growth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_up: Option<ScaleUp>,
    /// When replicas go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_down: Option<ScaleDown>,
    /// Floors for events that no history shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub schedules: Vec<ScheduleFields>,
}

impl ScalerSpec {
    pub fn from_json(spec: &serde_json::Value) -> Result<Self, SpecError> {
        decode(spec)
    }
}

/// Decodes a resource's `spec`, naming the field that does not fit.
pub(super) fn decode<T: DeserializeOwned>(spec: &serde_json::Value) -> Result<T, SpecError> {
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let field = format!("spec.{}", error.path());
        let problem = error.inner().to_string();
        let problem = match problem.split_once("%\", expected ") {
            Some((_, "f64")) if field.ends_with(".attainment") => "give a share such as 0.99, not a percentage".into(),
            Some(_) => "give a number with no percent sign".into(),
            None => problem,
        };
        SpecError::new(field.trim_end_matches('.'), problem)
    })
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TargetRef {
    /// The workload's API group and version.
    #[serde(default = "apps_v1")]
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    /// Such as Deployment.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// The workload's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

impl TargetRef {
    pub fn is_same_workload(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }
}

fn apps_v1() -> String {
    "apps/v1".to_owned()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Active,
    Shadow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HpaOwnership {
    #[default]
    Managed,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Metrics {
    /// The model server whose metrics are read. By default, it is found from the series that the pods export.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// Read this namespace's series with these labels, in place of the series of the target's pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 8))]
    pub match_labels: BTreeMap<String, String>,
    /// Your own PromQL. Each query replaces the preset's for that signal, and must give one series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queries: Option<Queries>,
    /// Read demand and the queue from what stands before the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub router: Option<Router>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Router {
    /// Foresail's gateway, llm-d's endpoint picker, Dynamo's front end or Istio.
    #[serde(rename = "type")]
    pub kind: RouterKind,
    /// The labels of its series, where this namespace has routers for several services.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 8))]
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RouterKind {
    Foresail,
    LlmD,
    Dynamo,
    Istio,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Vllm,
    Sglang,
    Tgi,
    Triton,
    Sidecar,
    Trtllm,
    Llamacpp,
    Tei,
}

impl Engine {
    /// Of two that a pod exports, the earlier tells more.
    pub const ALL: [Self; 8] =
        [Self::Sidecar, Self::Vllm, Self::Sglang, Self::Trtllm, Self::Tgi, Self::Tei, Self::Llamacpp, Self::Triton];

    /// As in a manifest.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Queries {
    /// Requests arriving each second, refused ones included.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub arrivals_per_second: Option<String>,
    /// Requests each second that waited longer than the objective allows, or were refused, dropped or abandoned.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub late_per_second: Option<String>,
    /// Requests in the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub waiting: Option<String>,
    /// Requests being served.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub running: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ObjectiveFields {
    /// A request that waits longer than this in the queue is late. It is 5s unless timeToFirstToken is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub queue_wait: Option<String>,
    /// The share of requests for which each bound must hold. One that is refused, dropped or abandoned is late.
    #[schemars(range(min = 0.5, max = 0.9999))]
    pub attainment: f64,
    /// A request whose first token takes longer than this, its wait included, is late.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub time_to_first_token: Option<String>,
    /// A request whose mean time between tokens is longer than this is late.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub inter_token_latency: Option<String>,
}

impl Default for ObjectiveFields {
    fn default() -> Self {
        Self { queue_wait: None, attainment: 0.99, time_to_first_token: None, inter_token_latency: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ForecastFields {
    /// How much history to learn from, 1h to 90d.
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub history: String,
    /// How far to look ahead, 1m to 2h. It grows to cover a longer start-up.
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub horizon: String,
    /// Horizon covers the peak of the whole horizon; Startup orders just in time.
    pub lead: Lead,
    /// The IANA time zone whose clock the traffic follows.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
    /// A model file to use in place of the default model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelRef>,
    /// A model file to score on live traffic without acting on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<ModelRef>,
    /// Windows to keep out of training.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub exclusions: Vec<Window>,
    /// Dates in timeZone, such as "2027-01-01". Each is forecast like earlier holidays, or else like a weekend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 512), inner(regex(pattern = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$"), length(max = 10)))]
    pub holidays: Vec<String>,
    /// Windows in which demand is expected to differ by a factor. They are kept out of training.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub events: Vec<EventFields>,
    /// Your own forecast, to act on in place of the built-in one: a CSV of origin,timestamp,p50,p90,p95.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ModelRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.start < self.end", "fieldPath": ".end", "message": "must be after start"},
    {"rule": "double(self.factor) > 0.0 && double(self.factor) <= 1000.0", "fieldPath": ".factor", "message": "must be above 0 and at most 1000"}
]))]
pub struct EventFields {
    /// For people to read.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub name: String,
    /// RFC 3339, inclusive.
    #[schemars(extend("format" = "date-time"))]
    pub start: String,
    /// RFC 3339, exclusive.
    #[schemars(extend("format" = "date-time"))]
    pub end: String,
    /// How many times the usual demand is expected, such as "2".
    #[schemars(regex(pattern = r"^[0-9]{1,4}(\.[0-9]+)?$"), length(max = 16))]
    pub factor: String,
}

impl Default for ForecastFields {
    fn default() -> Self {
        Self {
            history: "7d".into(),
            horizon: "15m".into(),
            lead: Lead::default(),
            time_zone: "UTC".into(),
            model: None,
            candidate: None,
            exclusions: Vec::new(),
            holidays: Vec::new(),
            events: Vec::new(),
            external: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Lead {
    #[default]
    Horizon,
    Startup,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelRef {
    /// The entry of a ConfigMap in this namespace that holds the file.
    pub config_map_key_ref: ConfigMapKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigMapKey {
    /// The ConfigMap's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key under binaryData. A forecast may also be under data.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.start < self.end", "fieldPath": ".end", "message": "must be after start"}]))]
pub struct Window {
    /// RFC 3339, inclusive.
    #[schemars(extend("format" = "date-time"))]
    pub start: String,
    /// RFC 3339, exclusive.
    #[schemars(extend("format" = "date-time"))]
    pub end: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.tiered) || self.type == 'Tiered'", "fieldPath": ".tiered", "message": "needs type: Tiered"}
]))]
pub struct QueueRuleFields {
    /// Drain sizes the fleet to clear the backlog; Tiered adds fixed steps at thresholds.
    #[serde(rename = "type")]
    pub kind: QueueRuleKind,
    /// The thresholds of the tiered rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiered: Option<TieredFields>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum QueueRuleKind {
    #[default]
    Drain,
    Tiered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TieredFields {
    /// Replicas are busy from this percentage of their concurrency.
    #[schemars(range(min = 1, max = 100))]
    pub busy_percent: u32,
    /// Replicas to add when busy.
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub busy_step: u32,
    /// The queue is long above this many times a replica's concurrency, per replica.
    #[schemars(range(min = 0.01, max = 1000))]
    pub queue_factor: f64,
    /// Replicas to add when the queue is long.
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub queue_step: u32,
    /// Go to maxReplicas when the queue stays above this factor.
    #[schemars(range(min = 0.01, max = 1000))]
    pub emergency_factor: f64,
    /// How long the queue must stay above emergencyFactor.
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub emergency_after: String,
    /// The most growth in 15 seconds.
    #[schemars(range(min = 1, max = 10_000))]
    pub max_growth_percent: u32,
    /// How long a new replica is kept.
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub keep_for: String,
    /// The most shrinkage in a minute.
    #[schemars(range(min = 1, max = 100))]
    pub max_shrink_percent: u32,
}

impl Default for TieredFields {
    fn default() -> Self {
        Self {
            busy_percent: 60,
            busy_step: 1,
            queue_factor: 2.0,
            queue_step: 3,
            emergency_factor: 5.0,
            emergency_after: "30s".into(),
            max_growth_percent: 100,
            keep_for: "10m".into(),
            max_shrink_percent: 20,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ReplicaFields {
    /// The most requests that one replica runs at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub concurrency: Option<u32>,
    /// What one replica completes each second when saturated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.0001, max = 1_000_000))]
    pub max_requests_per_second: Option<f64>,
    /// From asking for a replica to its being ready, at most 2h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub startup_time: Option<String>,
    /// The GPUs that one replica holds, for a GpuBudget. It counts only where the pods do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10_000))]
    pub gpus: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ScaleUp {
    /// The most replicas that may be starting at once, to spare the model store.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub max_starting_replicas: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ScaleDown {
    /// With minReplicas: 0, the last replica goes after this long with no request and none forecast, 1s to 1d.
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub idle_time: String,
}

impl Default for ScaleDown {
    fn default() -> Self {
        Self { idle_time: "15m".into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.cron) ? has(self.duration) && !has(self.start) && !has(self.end) : has(self.start) && has(self.end) && !has(self.duration) && !has(self.timeZone)",
    "message": "give either cron and duration, or start and end"
}]))]
pub struct ScheduleFields {
    /// Shown as the reason while the schedule decides.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Replicas to have ready throughout the window. They are ordered one start-up ahead.
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub min_replicas: u32,
    /// When each window opens, as five cron fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub cron: Option<String>,
    /// How long each cron window lasts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = DURATION), length(max = 32))]
    pub duration: Option<String>,
    /// The IANA time zone of cron. Defaults to forecast.timeZone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// The start of a one-off window, RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub start: Option<String>,
    /// The end of a one-off window, RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub end: Option<String>,
}
