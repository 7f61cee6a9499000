//! What a restarted process or a new Lease holder must adopt.
//!
//! It lives in the object's status, so its form is a promise: a field keeps its name and meaning for good, every field
//! may be absent, and unknown ones are ignored.

mod version1;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Scaler, capacity_watch::CapacityWatch, commit::Decided};
use crate::{
    allocate::Allocator,
    measure::{CostModel, LatenessModel, SavedCost, SavedLateness, StartupMeter},
    plan::{Account, ErrorBudget},
    spec::{Bound, MOST_REPLICAS, Mode},
    units::{Replicas, significant},
};

/// Rises only if a field must change its meaning.
const VERSION: u32 = 2;
/// Plenty, and it keeps the status readable.
const DIGITS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    /// Left out in Shadow, whose fleet is not the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    desired_replicas: Option<Replicas>,
    /// The capacity behind that count, in the smallest replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    planned_units: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    /// By the bound's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    bounds: BTreeMap<String, SavedBound>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pools: Vec<SavedPool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    balancer_is_blind: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocator: Option<Allocator>,
    #[serde(skip_serializing)]
    budget: version1::Budget,
    #[serde(skip_serializing)]
    replica: version1::Replica,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedBound {
    requests: f64,
    misses: f64,
    seconds: f64,
    debt: f64,
    chronic_excess: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    measured_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lateness: Option<SavedLateness>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedPool {
    /// Empty for a plain target.
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    cost: SavedCost,
    /// Seconds of scheduling, image and load, then 1 for a new node. Or the total alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    startups: Vec<Vec<u32>>,
}

impl Scaler {
    pub fn checkpoint(&self) -> Checkpoint {
        let last = self.placement.last_decided();
        let acted_on = last.filter(|_| self.settings.mode == Mode::Active);
        let saved_bound = |(bound, _)| {
            let account: Account = self.planner.budget.accounts[bound];
            let saved = SavedBound {
                requests: significant(account.requests, DIGITS),
                misses: significant(account.misses, DIGITS),
                seconds: significant(account.seconds, DIGITS),
                debt: significant(account.debt, DIGITS),
                chronic_excess: significant(account.chronic_excess, DIGITS),
                measured_at: account.measured_at,
                lateness: self.role.lateness[bound].save(),
            };
            (Bound::name(bound).to_owned(), saved)
        };
        let pools = self.role.pools.iter().map(|pool| SavedPool {
            name: pool.name.clone(),
            cost: pool.cost.save(),
            startups: pool.startups.save(),
        });
        Checkpoint {
            version: VERSION,
            time: last.map(|decided| decided.at),
            desired_replicas: acted_on.map(|decided| decided.replicas),
            planned_units: acted_on.map(|decided| decided.units),
            hold_until: self.planner.hold_until(),
            price: self.planner.calibration.price.map(|price| significant(price, DIGITS)),
            bounds: self.settings.objective.stated().map(saved_bound).collect(),
            pools: pools.collect(),
            balancer_is_blind: self.role.pool_balance.is_blind,
            allocator: self.settings.has_pools().then(|| self.placement.allocator.clone()),
            ..Checkpoint::default()
        }
    }

    /// Anyone who may write the status can have edited it, so a part that is out of range is left out.
    pub fn restore(&mut self, saved: &Checkpoint) {
        let desired = saved.desired_replicas.filter(|replicas| replicas.0 <= MOST_REPLICAS);
        let units = saved.planned_units.filter(|&units| units <= MOST_REPLICAS);
        let decided =
            saved.time.zip(desired).map(|(at, replicas)| Decided { at, replicas, units: units.unwrap_or(replicas.0) });
        self.placement.start_from_the_fleet(&mut self.role, decided);
        let is_soon = |until: &Timestamp| saved.time.is_some_and(|time| until.duration_since(time).as_hours() <= 24);
        self.planner.take_over(saved.hold_until.filter(is_soon));
        match saved.version {
            1 => self.restore_models(&version1::migrate(saved, &self.settings)),
            VERSION => self.restore_models(saved),
            _ => {}
        }
    }

    fn restore_models(&mut self, saved: &Checkpoint) {
        // A standby has replayed the same history for itself.
        let price = saved.price.filter(|&price| price > 0.0 && is_sane(price));
        self.planner.calibration.price = self.planner.calibration.price.or(price);
        if let Some(allocator) = saved.allocator.as_ref().filter(|allocator| allocator.is_sound()) {
            self.placement.allocator = allocator.clone();
        }
        self.role.pool_balance.is_blind |= saved.balancer_is_blind;

        for bound in Bound::ALL {
            let Some(saved) = saved.bounds.get(bound.name()) else { continue };
            let SavedBound { requests, misses, seconds, debt, chronic_excess, measured_at, .. } = *saved;
            if [requests, misses, seconds].into_iter().all(is_sane) && debt.is_finite() {
                let debt = ErrorBudget::bounded(debt);
                let chronic_excess = chronic_excess.clamp(-1.0, 1.0);
                self.planner.budget.accounts[bound] =
                    Account { requests, misses, seconds, debt, chronic_excess, measured_at };
            }
            if let Some(model) = saved.lateness.as_ref().and_then(LatenessModel::restore) {
                self.role.lateness[bound] = model;
            }
        }
        for pool in &mut self.role.pools {
            let Some(saved) = saved.pools.iter().find(|saved| saved.name == pool.name) else { continue };
            if let Some(cost) = CostModel::restore(&saved.cost) {
                (pool.cost, pool.capacity_watch) = (cost, CapacityWatch::default());
            }
            if !saved.startups.is_empty() {
                pool.startups = StartupMeter::restore(&saved.startups);
            }
        }
    }
}

fn is_sane(value: f64) -> bool {
    (0.0..1e15).contains(&value)
}
