//! Capacity pools: the fields, and their checked form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    DeclaredReplica, MOST_REPLICAS, ReplicaFields, ScalerSpec, TargetRef,
    validate::{Checked, refuse, replica, share, target},
};

/// On a scaler, names the team that its spend is counted to.
pub const TEAM_LABEL: &str = "foresail.dev/team";
/// The outward name of a plain target's one pool.
pub const DEFAULT_POOL: &str = "default";
pub const MOST_POOLS: usize = 8;
/// A pool's or a role's name ends up in an HPA's name and in label values.
pub(super) const NAME: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(super) const LONGEST_NAME: usize = 32;
const PRICE: &str = r"^[0-9]{1,9}(\.[0-9]+)?$";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.capacityType != 'Reserved' || has(self.maxReplicas)",
    "fieldPath": ".maxReplicas",
    "message": "a Reserved pool must say how many replicas are paid for"
}]))]
pub struct PoolFields {
    /// The value of the metric's pool label.
    #[schemars(regex(pattern = NAME), length(min = 1, max = LONGEST_NAME))]
    pub name: String,
    /// Reserved is paid for whether or not it is used. Spot can be taken away.
    pub capacity_type: CapacityType,
    /// The workload whose pods run on this capacity.
    pub scale_target_ref: TargetRef,
    /// The most replicas in this pool. For Reserved, the number paid for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = MOST_REPLICAS))]
    pub max_replicas: Option<u32>,
    /// What one replica can do in this pool, where that differs from spec.replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaFields>,
    /// What one replica costs for an hour, such as "2.10", in any one currency.
    #[schemars(regex(pattern = PRICE), length(max = 32))]
    pub price_per_hour: String,
    /// For owned hardware: the price of the energy that its GPUs are measured to draw, such as "0.14".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = PRICE), length(max = 32))]
    pub price_per_kilowatt_hour: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CapacityType {
    Reserved,
    #[default]
    OnDemand,
    Spot,
}

impl CapacityType {
    pub const ALL: [Self; 3] = [Self::Reserved, Self::OnDemand, Self::Spot];

    /// As flags, files and metric labels spell it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        }
    }

    /// Ignores case and separators, so it also reads the resource's and the clouds' spellings.
    pub fn from_label(text: &str) -> Option<Self> {
        let letters = |text: &str| text.replace(['-', '_', ' '], "").to_ascii_lowercase();
        Self::ALL.into_iter().find(|kind| letters(kind.label()) == letters(text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SpotFields {
    /// The most of the fleet's capacity that may be spot.
    #[schemars(range(min = 0, max = 100))]
    pub max_percent: u32,
    /// The part of demand, such as interactive traffic, that never depends on spot.
    #[schemars(range(min = 0, max = 100))]
    pub protected_percent: u32,
}

impl Default for SpotFields {
    fn default() -> Self {
        Self { max_percent: 100, protected_percent: 0 }
    }
}

/// A plain `scaleTargetRef` is one on-demand pool with an empty name and no price.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    pub capacity_type: CapacityType,
    pub target: TargetRef,
    /// The scaler's own limit, where the pool gives none.
    pub max_replicas: u32,
    /// The pool's own values over those of `spec.replica`.
    pub replica: DeclaredReplica,
    pub price_per_hour: Option<f64>,
    pub price_per_kilowatt_hour: Option<f64>,
}

impl Pool {
    /// Its name in the status, the metrics and a budget.
    pub fn shown_name(&self) -> &str {
        if self.name.is_empty() { DEFAULT_POOL } else { &self.name }
    }

    /// For one replica that draws this much. Zero without a price or a reading.
    pub fn energy_per_hour(&self, watts: Option<f64>) -> f64 {
        let watts = watts.filter(|watts| watts.is_finite() && *watts > 0.0);
        self.price_per_kilowatt_hour.zip(watts).map_or(0.0, |(price, watts)| price * watts / 1000.0)
    }

    /// With this many replicas holding a GPU. A reserved pool is billed whole.
    pub fn spend_per_hour(&self, replicas: u32, watts_per_replica: Option<f64>) -> Option<f64> {
        let paid = if self.capacity_type == CapacityType::Reserved { self.max_replicas } else { 0 };
        let energy = f64::from(replicas) * self.energy_per_hour(watts_per_replica);
        Some(f64::from(replicas.max(paid)) * self.price_per_hour? + energy)
    }
}

/// Shares from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpotLimits {
    pub most: f64,
    /// Of the planned capacity, kept off spot.
    pub protected: f64,
}

/// A decimal amount of money, not negative. Free has to be written as 0.
pub fn parse_price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok().filter(|price| (0.0..1e9).contains(price));
    price.map(f64::abs).ok_or_else(|| format!("{text:?} is not a price such as 2.10"))
}

pub(super) fn pools(spec: &ScalerSpec, shared: DeclaredReplica) -> Checked<Vec<Pool>> {
    match (&spec.scale_target_ref, spec.pools.len()) {
        (Some(plain), 0) => Ok(vec![Pool {
            name: String::new(),
            capacity_type: CapacityType::OnDemand,
            target: target("scaleTargetRef", plain)?,
            max_replicas: spec.max_replicas,
            replica: shared,
            price_per_hour: None,
            price_per_kilowatt_hour: None,
        }]),
        (None, 1..=MOST_POOLS) => {
            let pools = (0..spec.pools.len()).map(|index| pool(spec, index, shared)).collect::<Checked<Vec<_>>>()?;
            let room: u32 = pools.iter().map(|pool| pool.max_replicas).sum();
            if room < spec.min_replicas {
                return Err(refuse("minReplicas", format!("the pools hold only {room} replicas")));
            }
            Ok(pools)
        }
        (None, 0) => Err(refuse("scaleTargetRef", "give either scaleTargetRef or pools")),
        (Some(_), _) => Err(refuse("pools", "give either scaleTargetRef or pools, not both")),
        (None, count) => Err(refuse("pools", format!("at most {MOST_POOLS} pools, not {count}"))),
    }
}

pub(super) fn check_name(field: &str, name: &str) -> Checked<()> {
    let is_word = |word: &str| word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if (1..=LONGEST_NAME).contains(&name.len()) && name.trim_matches('-') == name && name.split('-').all(is_word) {
        return Ok(());
    }
    Err(refuse(field, format!("{name:?} is not up to {LONGEST_NAME} lower-case letters, digits and inner dashes")))
}

fn pool(spec: &ScalerSpec, index: usize, shared: DeclaredReplica) -> Checked<Pool> {
    let (fields, earlier) = (&spec.pools[index], &spec.pools[..index]);
    let field = |name: &str| format!("pools[{index}].{name}");
    let PoolFields { name, scale_target_ref: workload, .. } = fields;
    check_name(&field("name"), name)?;
    if earlier.iter().any(|it| it.name == *name) {
        return Err(refuse(&field("name"), format!("{name:?} is used twice")));
    }
    if let Some(owner) = earlier.iter().find(|it| it.scale_target_ref.is_same_workload(workload)) {
        let problem = format!("{} {} is already the target of pool {}", workload.kind, workload.name, owner.name);
        return Err(refuse(&field("scaleTargetRef"), problem));
    }
    if fields.capacity_type == CapacityType::Reserved && fields.max_replicas.is_none() {
        return Err(refuse(&field("maxReplicas"), "a Reserved pool must say how many replicas are paid for"));
    }
    let price = |name: &str, text: &String| parse_price(text).map_err(|problem| refuse(&field(name), problem));
    let own = fields.replica.as_ref().map(|it| replica(&field("replica"), it)).transpose()?.unwrap_or_default();
    Ok(Pool {
        name: name.clone(),
        capacity_type: fields.capacity_type,
        target: target(&field("scaleTargetRef"), workload)?,
        max_replicas: fields.max_replicas.unwrap_or(spec.max_replicas),
        replica: DeclaredReplica {
            concurrency: own.concurrency.or(shared.concurrency),
            max_requests_per_second: own.max_requests_per_second.or(shared.max_requests_per_second),
            startup_time: own.startup_time.or(shared.startup_time),
            gpus: own.gpus.or(shared.gpus),
            ..shared
        },
        price_per_hour: Some(price("pricePerHour", &fields.price_per_hour)?),
        price_per_kilowatt_hour: (fields.price_per_kilowatt_hour.as_ref())
            .map(|text| price("pricePerKilowattHour", text))
            .transpose()?,
    })
}

pub(super) fn spot_limits(spec: &ScalerSpec) -> Checked<SpotLimits> {
    if spec.spot.is_some() && spec.pools.is_empty() {
        return Err(refuse("spot", "needs pools"));
    }
    let fields = spec.spot.unwrap_or_default();
    let limits = SpotLimits { most: share(fields.max_percent), protected: share(fields.protected_percent) };
    let only_spot = !spec.pools.is_empty() && spec.pools.iter().all(|pool| pool.capacity_type == CapacityType::Spot);
    if only_spot && fields != SpotFields::default() {
        return Err(refuse("spot", "needs a pool that is not Spot to hold the rest"));
    }
    Ok(limits)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::spec::Settings;

    fn two_pools() -> Value {
        let pool = |name: &str, kind: &str| {
            let target = json!({"kind": "Deployment", "name": name});
            json!({"name": name, "capacityType": kind, "scaleTargetRef": target, "pricePerHour": "2.10"})
        };
        json!({"maxReplicas": 8, "replica": {"concurrency": 16}, "pools": [pool("a", "OnDemand"), pool("b", "Spot")]})
    }

    #[test]
    fn a_pool_inherits_what_it_does_not_state() {
        let mut spec = two_pools();
        spec["pools"][1]["replica"] = json!({"maxRequestsPerSecond": 3.0});
        let pool = &Settings::from_json(&spec).unwrap().pools[1];
        assert_eq!((pool.max_replicas, pool.price_per_hour), (8, Some(2.1)));
        assert_eq!((pool.replica.concurrency, pool.replica.max_requests_per_second), (Some(16), Some(3.0)));
    }

    #[test]
    fn each_bad_pool_is_refused_by_its_field() {
        let cases = [
            ("pricePerHour", json!("-1"), "pricePerHour"),
            ("pricePerHour", json!("NaN"), "pricePerHour"),
            ("pricePerHour", json!(""), "pricePerHour"),
            ("pricePerKilowattHour", json!("inf"), "pricePerKilowattHour"),
            ("name", json!("a"), "name"),
            ("name", json!("Spot A"), "name"),
            ("scaleTargetRef", json!({"kind": "Deployment", "name": "a"}), "scaleTargetRef"),
            ("capacityType", json!("Reserved"), "maxReplicas"),
            ("replica", json!({"concurrency": 0}), "replica.concurrency"),
        ];
        for (key, value, field) in cases {
            let mut spec = two_pools();
            spec["pools"][1][key] = value;
            assert_eq!(Settings::from_json(&spec).unwrap_err().field, format!("spec.pools[1].{field}"));
        }
    }

    #[test]
    fn a_missing_price_is_not_free() {
        let mut spec = two_pools();
        spec["pools"][1].as_object_mut().unwrap().remove("pricePerHour");
        let message = Settings::from_json(&spec).unwrap_err().to_string();
        assert!(message.contains("spec.pools[1]") && message.contains("pricePerHour"), "{message}");
    }

    #[test]
    fn a_scaler_has_a_target_or_pools_and_not_both() {
        let mut spec = two_pools();
        spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "c"});
        assert_eq!(Settings::from_json(&spec).unwrap_err().field, "spec.pools");
        assert_eq!(Settings::from_json(&json!({"maxReplicas": 8})).unwrap_err().field, "spec.scaleTargetRef");
    }
}
