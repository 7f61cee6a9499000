//! A service made of several roles. Each role gets the settings of a scaler of its own.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    MOST_POOLS, MOST_REPLICAS, Metrics, PoolFields, ReplicaFields, ScalerSpec, Settings, SpecError, TargetRef,
    pools::{LONGEST_NAME, NAME, check_name},
    validate::{Checked, refuse},
};

pub const MOST_ROLES: usize = 8;
/// The fields that a role may state for itself.
const OWN_FIELDS: [&str; 6] = ["scaleTargetRef", "pools", "minReplicas", "maxReplicas", "replica", "metrics"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.scaleTargetRef) != has(self.pools)", "message": "give either scaleTargetRef or pools"}
]))]
pub struct RoleFields {
    /// The value of the metric's role label.
    #[schemars(regex(pattern = NAME), length(min = 1, max = LONGEST_NAME))]
    pub name: String,
    /// Prefill reads prompts and Decode writes the answers. A Stage is one model of a chain.
    #[serde(rename = "type")]
    pub kind: RoleKind,
    /// The role's workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_target_ref: Option<TargetRef>,
    /// In place of scaleTargetRef: one workload for each kind of capacity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MOST_POOLS))]
    pub pools: Vec<PoolFields>,
    /// The fewest replicas of this role, where that differs from spec.minReplicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub min_replicas: Option<u32>,
    /// The most replicas of this role, where that differs from spec.maxReplicas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MOST_REPLICAS))]
    pub max_replicas: Option<u32>,
    /// What one replica of this role can do, where that differs from spec.replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaFields>,
    /// Where this role is read from, where that differs from spec.metrics. Its matchLabels are added to those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RoleKind {
    Prefill,
    Decode,
    Stage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Role {
    pub name: String,
    pub kind: RoleKind,
}

impl Settings {
    /// For a `spec` that has roles.
    pub(super) fn with_roles(spec: &ScalerSpec, annotations: &BTreeMap<String, String>) -> Checked<Self> {
        if spec.scale_target_ref.is_some() || !spec.pools.is_empty() {
            return Err(refuse("roles", "give only one of scaleTargetRef, pools and roles"));
        }
        check_kinds(&spec.roles)?;
        let own_metrics = spec.roles.iter().filter_map(|role| role.metrics.as_ref());
        if own_metrics.chain([&spec.metrics]).any(|metrics| metrics.router.is_some()) {
            return Err(refuse("roles", "cannot be given with metrics.router"));
        }
        if spec.spot.is_some() && spec.roles.iter().all(|role| role.pools.is_empty()) {
            return Err(refuse("spot", "needs pools"));
        }
        let mut roles: Vec<Self> = Vec::new();
        for (index, fields) in spec.roles.iter().enumerate() {
            let mut role =
                Self::new(&as_scaler(fields, spec), annotations).map_err(|error| locate(error, index, spec))?;
            check_apart(index, fields, &role, &roles)?;
            role.pools.iter_mut().for_each(|pool| pool.replica.role = Some(fields.kind));
            role.role = Some(Role { name: fields.name.clone(), kind: fields.kind });
            roles.push(role);
        }
        roles.sort_by_key(|role| role.kind() == Some(RoleKind::Decode));

        let whole = Self {
            pools: roles.iter().flat_map(|role| role.pools.clone()).collect(),
            min_replicas: roles.iter().map(|role| role.min_replicas).sum(),
            max_replicas: roles.iter().map(|role| role.max_replicas).sum(),
            role: None,
            ..roles[0].clone()
        };
        let count = roles.len();
        for (place, settings) in roles.iter_mut().enumerate() {
            settings.objective = whole.objective.for_role(settings.kind(), place + 1 == count, count, 0.0);
        }
        Ok(Self { roles: roles.into_iter().map(Arc::new).collect(), ..whole })
    }

    /// Those of each role, or else these alone.
    pub fn of_each_role(&self) -> impl Iterator<Item = &Self> {
        self.roles.iter().map(Arc::as_ref).chain(self.roles.is_empty().then_some(self))
    }

    /// `None` unless these are one role's settings.
    pub fn kind(&self) -> Option<RoleKind> {
        self.role.as_ref().map(|role| role.kind)
    }

    pub fn role_name(&self) -> Option<&str> {
        self.role.as_ref().map(|role| role.name.as_str())
    }
}

fn check_kinds(roles: &[RoleFields]) -> Checked<()> {
    let count = |kind: RoleKind| roles.iter().filter(|role| role.kind == kind).count();
    match [RoleKind::Prefill, RoleKind::Decode, RoleKind::Stage].map(count) {
        [1, 1, 0] | [0, 0, 1..=MOST_ROLES] => Ok(()),
        _ => Err(refuse("roles", format!("give one Prefill with one Decode, or up to {MOST_ROLES} of type Stage"))),
    }
}

fn check_apart(index: usize, fields: &RoleFields, role: &Settings, earlier: &[Settings]) -> Checked<()> {
    let field = |name: &str| format!("roles[{index}].{name}");
    check_name(&field("name"), &fields.name)?;
    for other in earlier {
        let other_name = other.role_name().unwrap_or_default();
        if other_name == fields.name {
            return Err(refuse(&field("name"), format!("{other_name:?} is used twice")));
        }
        if role.pools.iter().any(|pool| other.pools.iter().any(|taken| taken.target.is_same_workload(&pool.target))) {
            return Err(refuse(&field("scaleTargetRef"), format!("role {other_name} already has that workload")));
        }
        let Metrics { match_labels, queries, .. } = &role.metrics;
        let has_same_labels = !match_labels.is_empty() && *match_labels == other.metrics.match_labels;
        if has_same_labels || queries.is_some() && *queries == other.metrics.queries {
            let problem =
                format!("it would read the series of role {other_name}; give it matchLabels or queries of its own");
            return Err(refuse(&field("metrics"), problem));
        }
    }
    Ok(())
}

fn as_scaler(role: &RoleFields, spec: &ScalerSpec) -> ScalerSpec {
    let (own, shared) = (role.replica.clone().unwrap_or_default(), spec.replica.clone().unwrap_or_default());
    let metrics = role.metrics.clone().unwrap_or_default();
    ScalerSpec {
        scale_target_ref: role.scale_target_ref.clone(),
        pools: role.pools.clone(),
        roles: Vec::new(),
        spot: spec.spot.filter(|_| !role.pools.is_empty()),
        min_replicas: role.min_replicas.unwrap_or(spec.min_replicas),
        max_replicas: role.max_replicas.unwrap_or(spec.max_replicas),
        replica: Some(ReplicaFields {
            concurrency: own.concurrency.or(shared.concurrency),
            max_requests_per_second: own.max_requests_per_second.or(shared.max_requests_per_second),
            startup_time: own.startup_time.or(shared.startup_time),
            gpus: own.gpus.or(shared.gpus),
        }),
        metrics: Metrics {
            engine: metrics.engine.or(spec.metrics.engine),
            match_labels: spec.metrics.match_labels.clone().into_iter().chain(metrics.match_labels).collect(),
            queries: metrics.queries.or(spec.metrics.queries.clone()),
            router: None,
        },
        ..spec.clone()
    }
}

/// Names the role's field, unless the value at fault is one that it inherits.
fn locate(error: SpecError, index: usize, spec: &ScalerSpec) -> SpecError {
    let Some(field) = error.field.strip_prefix("spec.") else { return error };
    let role = &spec.roles[index];
    let is_inherited = field.starts_with("replica") && role.replica.is_none()
        || field.starts_with("metrics") && role.metrics.is_none();
    if is_inherited || !OWN_FIELDS.iter().any(|own| field.starts_with(own)) {
        return error;
    }
    refuse(&format!("roles[{index}].{field}"), error.problem)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn role(name: &str, kind: &str) -> Value {
        json!({"name": name, "type": kind, "scaleTargetRef": {"kind": "Deployment", "name": name}})
    }

    fn disaggregated() -> Value {
        json!({
            "maxReplicas": 8, "replica": {"gpus": 2}, "objective": {"timeToFirstToken": "2s", "interTokenLatency": "50ms"},
            "roles": [role("decode", "Decode"), role("prefill", "Prefill")],
        })
    }

    #[test]
    fn prefill_comes_first_and_each_role_has_its_own_bounds_and_inherits_the_rest() {
        let mut spec = disaggregated();
        spec["roles"][0]["maxReplicas"] = json!(20);
        let whole = Settings::from_json(&spec).unwrap();
        let [prefill, decode] = &whole.roles[..] else { panic!("{whole:?}") };
        assert_eq!((prefill.role_name(), prefill.max_replicas, decode.max_replicas), (Some("prefill"), 8, 20));
        assert_eq!(decode.pools[0].replica.gpus, Some(2.0));
        let bounds = |role: &Settings| role.objective.stated().map(|(bound, _)| bound.name()).collect::<Vec<_>>();
        assert_eq!(bounds(prefill), ["timeToFirstToken"]);
        assert_eq!(bounds(decode), ["queueWait", "interTokenLatency"]);
    }

    #[test]
    fn each_refusal_names_its_field() {
        let target = json!({"kind": "Deployment", "name": "decode"});
        let cases = [
            ("/scaleTargetRef", target.clone(), "spec.roles"),
            ("/roles", json!([role("decode", "Decode")]), "spec.roles"),
            ("/roles", json!([role("a", "Stage"), role("a", "Stage")]), "spec.roles[1].name"),
            ("/roles/1/scaleTargetRef", target, "spec.roles[1].scaleTargetRef"),
            ("/roles/1/minReplicas", json!(9), "spec.roles[1].minReplicas"),
            ("/roles/1/replica", json!({"startupTime": "9h"}), "spec.roles[1].replica.startupTime"),
            ("/replica", json!({"startupTime": "9h"}), "spec.replica.startupTime"),
            ("/metrics", json!({"matchLabels": {"model": "llama"}}), "spec.roles[1].metrics"),
        ];
        for (pointer, value, field) in cases {
            let (mut spec, (parent, key)) = (disaggregated(), pointer.rsplit_once('/').unwrap());
            spec.pointer_mut(parent).unwrap()[key] = value;
            assert_eq!(Settings::from_json(&spec).unwrap_err().field, field);
        }
    }
}
