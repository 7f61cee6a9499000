//! HorizontalPodAutoscalers: everyone's are watched, and Foresail's own are written.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::autoscaling::v2::{HPAScalingRules, HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    runtime::watcher,
};
use serde_json::{Value, json};

use super::{
    ClusterError, Key, MANAGER, METRIC, ScalerObject, Store, call,
    scalers::{GROUP, KIND, VERSION},
};
use crate::{actuate::HpaLimits, spec::TargetRef};

/// An HPA's calls fail now and then, as when its metric is new, and it tries again within seconds.
const PASSING_FAILURE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Hpa {
    pub key: Key,
    uid: String,
    /// The UID of the scaler that owns it.
    pub owner: Option<String>,
    pub target_kind: String,
    pub target_name: String,
    pub limits: HpaLimits,
    /// Its own for scaling up. A cluster that does not honour the field drops it.
    pub tolerance: Option<f64>,
    /// It changes with the spec, so it shows an edit by someone else.
    pub spec_digest: u64,
    /// The size that it last saw and last asked for, which move when the workload's does.
    pub sizes: (Option<i32>, i32),
    stoppage: Option<Stoppage>,
}

/// A condition in which an HPA says that it cannot scale.
#[derive(Clone, Debug, PartialEq)]
struct Stoppage {
    reason: String,
    message: String,
    since: Timestamp,
}

impl Stoppage {
    fn of(condition: HorizontalPodAutoscalerCondition) -> Option<Self> {
        let reason = condition.reason.unwrap_or_default();
        let is_needed = matches!(condition.type_.as_str(), "AbleToScale" | "ScalingActive");
        // An HPA is disabled while its workload is at zero, which is no fault of the HPA.
        (is_needed && condition.status == "False" && reason != "ScalingDisabled").then(|| Self {
            reason,
            message: condition.message.unwrap_or_default(),
            since: condition.last_transition_time.map_or(Timestamp::UNIX_EPOCH, |time| time.0),
        })
    }
}

impl Hpa {
    /// Why it cannot scale, in its own words, and what to do about that.
    pub fn why_stopped(&self, now: Timestamp) -> Option<(String, &'static str)> {
        let Stoppage { reason, message, since } = self.stoppage.as_ref()?;
        let remedy = match reason.as_str() {
            "AmbiguousSelector" => "give each workload a pod selector that matches no pod of another",
            _ if reason.starts_with("Failed") && now.duration_since(*since) < PASSING_FAILURE => return None,
            _ => "see kubectl describe hpa, and run foresail doctor",
        };
        Some((format!("HPA {} cannot scale ({reason}): {message}", self.key.name), remedy))
    }

    pub fn scales(&self, target: &TargetRef) -> bool {
        self.target_kind == target.kind && self.target_name == target.name
    }

    pub fn belongs_to(&self, scaler: &ScalerObject) -> bool {
        self.owner.as_ref() == Some(&scaler.uid)
    }

    /// Those of `hpas` that keep `scaler` from having its own. `hpas` are all that scale any of its workloads.
    pub fn rivals<'a>(scaler: &ScalerObject, hpas: impl Iterator<Item = &'a Self> + Clone) -> Vec<&'a Self> {
        let has_own = hpas.clone().any(|hpa| hpa.belongs_to(scaler));
        // Another scaler's HPA beside this one's own is about to be withdrawn.
        hpas.filter(|hpa| hpa.owner.is_none() || !has_own).collect()
    }
}

impl From<HorizontalPodAutoscaler> for Hpa {
    fn from(hpa: HorizontalPodAutoscaler) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

        let spec_digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(json!(hpa.spec).to_string());
        let (key, spec, status) =
            (Key::of(&hpa.metadata), hpa.spec.unwrap_or_default(), hpa.status.unwrap_or_default());
        let behavior = spec.behavior.unwrap_or_default();
        let enabled =
            |rules: Option<&HPAScalingRules>| rules.and_then(|it| it.select_policy.as_deref()) != Some("Disabled");
        let tolerance = behavior.scale_up.as_ref().and_then(|rules| rules.tolerance.as_ref());
        let owner = hpa.metadata.owner_references.into_iter().flatten().find(|owner| owner.kind == KIND);
        Self {
            key,
            uid: hpa.metadata.uid.unwrap_or_default(),
            owner: owner.map(|owner| owner.uid),
            target_kind: spec.scale_target_ref.kind,
            target_name: spec.scale_target_ref.name,
            limits: HpaLimits {
                min_replicas: spec.min_replicas.unwrap_or(1).max(0) as u32,
                max_replicas: spec.max_replicas.max(0) as u32,
                may_grow: enabled(behavior.scale_up.as_ref()),
                may_shrink: enabled(behavior.scale_down.as_ref()),
            },
            tolerance: tolerance.and_then(|quantity| match quantity.0.strip_suffix('m') {
                Some(thousandths) => thousandths.parse().ok().map(|it: f64| it / 1000.0),
                None => quantity.0.parse().ok(),
            }),
            spec_digest,
            sizes: (status.current_replicas, status.desired_replicas),
            stoppage: status.conditions.into_iter().flatten().find_map(Stoppage::of),
        }
    }
}

/// An HPA as Foresail wants it.
#[derive(Clone, Debug, PartialEq)]
pub struct HpaWish {
    pub name: String,
    pub target: TargetRef,
    /// `None` for a plain target.
    pub pool: Option<String>,
    pub limits: HpaLimits,
}

impl HpaWish {
    pub fn name_for(scaler: &str, role: Option<&str>, pool: Option<&str>) -> String {
        let parts: Vec<&str> = [Some(scaler), role, pool].into_iter().flatten().collect();
        format!("foresail-{}", parts.join("."))
    }

    fn manifest(&self, scaler: &ScalerObject, with_tolerance: bool) -> Value {
        // Foresail has already decided when to move, so the HPA gets no window and no rate limit.
        let at_once = |allowed: bool| {
            let mut rules = json!({
                "stabilizationWindowSeconds": 0,
                "selectPolicy": if allowed { "Max" } else { "Disabled" },
                "policies": [{"type": "Pods", "value": crate::spec::MOST_REPLICAS, "periodSeconds": 1}],
            });
            if with_tolerance {
                rules["tolerance"] = json!("0");
            }
            rules
        };
        let mut selector = json!({"scaler": scaler.key.name});
        if let Some(role) = scaler.role() {
            selector["role"] = json!(role);
        }
        if let Some(pool) = &self.pool {
            selector["pool"] = json!(pool);
        }
        json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {
                "name": self.name,
                "labels": {"app.kubernetes.io/managed-by": MANAGER},
                "ownerReferences": [{
                    "apiVersion": format!("{GROUP}/{VERSION}"), "kind": KIND,
                    "name": scaler.key.name, "uid": scaler.uid, "controller": true,
                }],
            },
            "spec": {
                "scaleTargetRef": self.target,
                "minReplicas": self.limits.min_replicas,
                "maxReplicas": self.limits.max_replicas,
                "metrics": [{"type": "External", "external": {
                    "metric": {"name": METRIC, "selector": {"matchLabels": selector}},
                    "target": {"type": "AverageValue", "averageValue": "1"},
                }}],
                "behavior": {"scaleUp": at_once(self.limits.may_grow), "scaleDown": at_once(self.limits.may_shrink)},
            },
        })
    }
}

pub struct Hpas {
    client: Client,
    /// Before Kubernetes 1.33 the field is not in the schema, and an HPA that has it is refused.
    refuses_tolerance: AtomicBool,
}

impl Hpas {
    pub fn new(client: Client) -> Self {
        Self { client, refuses_tolerance: AtomicBool::new(false) }
    }

    fn api(&self, namespace: &str) -> Api<HorizontalPodAutoscaler> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub fn watch(&self) -> Store<Hpa> {
        Store::watch(Api::<HorizontalPodAutoscaler>::all(self.client.clone()), watcher::Config::default(), Hpa::from)
    }

    pub async fn list(&self, namespace: &str) -> Result<Vec<Hpa>, ClusterError> {
        Ok(call(self.api(namespace).list(&ListParams::default())).await?.items.into_iter().map(Hpa::from).collect())
    }

    pub async fn apply(&self, scaler: &ScalerObject, wish: &HpaWish) -> Result<Hpa, ClusterError> {
        let (api, params) = (self.api(&scaler.key.namespace), PatchParams::apply(MANAGER).force());
        let apply = async |with_tolerance| {
            let manifest = Patch::Apply(wish.manifest(scaler, with_tolerance));
            call(api.patch(&wish.name, &params, &manifest)).await.map(Hpa::from)
        };
        match apply(!self.refuses_tolerance.load(Relaxed)).await {
            Err(ClusterError::Refused { message, .. }) if message.contains("tolerance: field not declared") => {
                self.refuses_tolerance.store(true, Relaxed);
                apply(false).await
            }
            applied => applied,
        }
    }

    pub async fn delete(&self, hpa: &Hpa) -> Result<(), ClusterError> {
        let this_one = Preconditions { uid: Some(hpa.uid.clone()), resource_version: None };
        let params = DeleteParams::default().preconditions(this_one);
        call(self.api(&hpa.key.namespace).delete_opt(&hpa.key.name, &params)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_stopped(kind: &str, reason: &str, seconds: i64) -> bool {
        let condition =
            json!({"type": kind, "status": "False", "reason": reason, "lastTransitionTime": Timestamp::UNIX_EPOCH});
        let hpa = json!({"metadata": {"name": "llama"}, "status": {"desiredReplicas": 1, "conditions": [condition]}});
        let hpa = Hpa::from(serde_json::from_value::<HorizontalPodAutoscaler>(hpa).unwrap());
        hpa.why_stopped(Timestamp::from_second(seconds).unwrap()).is_some()
    }

    #[test]
    fn a_failed_call_counts_once_it_lasts_and_a_parked_workload_never() {
        assert!(is_stopped("ScalingActive", "AmbiguousSelector", 0));
        assert!(!is_stopped("ScalingActive", "FailedGetExternalMetric", 30));
        assert!(is_stopped("ScalingActive", "FailedGetExternalMetric", 90));
        assert!(is_stopped("AbleToScale", "FailedUpdateScale", 90));
        assert!(!is_stopped("ScalingActive", "ScalingDisabled", 90));
        assert!(!is_stopped("ScalingLimited", "DesiredWithinRange", 90));
    }
}
