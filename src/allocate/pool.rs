//! One pool: what the allocator is told about it, what it remembers, and the weight that follows.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{interruptions::Interruptions, spare::Exposure};
use crate::{
    spec::CapacityType,
    units::{Money, Work},
};

/// An emptied pool shows no readings, so its bad health is forgiven at this rate and it is tried again.
const HEALTH_REGAINED_PER_HOUR: f64 = 0.5;
/// Keeps the weight of a pool of dead GPUs finite.
const LEAST_HEALTH: f64 = 0.05;
/// The longest wait for a node before a pool counts as having none.
const MOST_PATIENCE: SignedDuration = SignedDuration::from_mins(3);
/// With no replica asked of it, nothing shows that a pool has room again.
const SHORTAGE_REMEMBERED: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolFacts<'a> {
    /// What the allocator's memory of the pool is kept under.
    pub name: &'a str,
    pub capacity_type: CapacityType,
    pub max_replicas: u32,
    /// Per replica. A reserved pool's is already paid, and plays no part.
    pub price_per_hour: Money,
    pub energy_per_hour: Money,
    /// What one healthy replica serves. Above zero.
    pub throughput: Work,
    pub startup: SignedDuration,
    /// Those under notice included.
    pub ready: u32,
    /// Asked for and not ready, the stuck ones included.
    pub starting: u32,
    /// Starting replicas that have no node, or keep failing.
    pub stuck: u32,
    /// Ready replicas whose node is about to be taken away.
    pub under_notice: u32,
    /// Replicas given notice, or lost without one, since the last allocation.
    pub interrupted: u32,
    /// The sum of 1 - health over the ready replicas.
    pub lost_to_health: f64,
}

impl PoolFacts<'_> {
    pub(super) fn is_spot(&self) -> bool {
        self.capacity_type == CapacityType::Spot
    }

    pub(super) fn marginal_price(&self) -> Money {
        if self.capacity_type == CapacityType::Reserved { Money::ZERO } else { self.price_per_hour }
    }

    /// Ready, and not about to go.
    pub(super) fn staying(&self) -> u32 {
        self.ready.saturating_sub(self.under_notice)
    }

    /// Staying, or starting on a node.
    pub(super) fn placed(&self) -> u32 {
        self.staying() + self.starting.saturating_sub(self.stuck)
    }

    /// A replica under notice holds its place in the workload until it goes.
    pub(super) fn room(&self) -> u32 {
        self.max_replicas.saturating_sub(self.under_notice)
    }
}

/// A pool's cost per served request, in its parts. Money is per replica-hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    /// Zero for reserved capacity.
    pub marginal_price: f64,
    pub energy: f64,
    /// Paying for start-ups again, on this pool and on its cover.
    pub interruption_cost: f64,
    pub interruptions_per_replica_hour: f64,
    pub throughput: f64,
    pub health: f64,
}

impl Weight {
    pub fn per_thousand_requests(&self) -> f64 {
        self.per_healthy_replica_hour() / (self.throughput * 3.6)
    }

    pub(super) fn per_healthy_replica_hour(&self) -> f64 {
        (self.marginal_price + self.energy + self.interruption_cost) / self.health
    }
}

/// Whether a pool is counted on for more replicas than it has. [`Availability::name`] is a released name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Available,
    /// Its new replicas are stuck. They stay on order, so that its return is seen, and other pools cover.
    Unavailable,
    /// It was interrupted again and again, and gets no new replicas for a while.
    Resting,
}

impl Availability {
    pub fn name(self) -> &'static str {
        match self {
            Self::Available => "Available",
            Self::Unavailable => "Unavailable",
            Self::Resting => "Resting",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PoolMemory {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    interruptions: Option<Interruptions>,
    /// 1 - health.
    sickness: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    stuck_since: Option<Timestamp>,
    /// When it was last seen to have no room.
    #[serde(skip_serializing_if = "Option::is_none")]
    short_at: Option<Timestamp>,
    placed: u32,
}

impl PoolMemory {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn observe(&mut self, at: Timestamp, hours: f64, pool: &PoolFacts) {
        if pool.is_spot() {
            let held = self.placed.max(pool.interrupted);
            self.interruptions.get_or_insert_default().record(at, hours, held, pool.interrupted, pool.startup);
        } else {
            self.interruptions = None;
        }
        self.sickness = match pool.ready {
            0 => (self.sickness - HEALTH_REGAINED_PER_HOUR * hours).max(0.0),
            ready => pool.lost_to_health / f64::from(ready),
        };

        self.follow_shortage(at, pool);
        if let Some(record) = self.interruptions.as_mut().filter(|_| self.short_at.is_some() && self.placed == 0) {
            record.record_dry();
        }
    }

    /// Every pod is stuck until its node has launched, so only a wait in which none is placed is a shortage. So is an
    /// interruption, which a cloud makes when it has run out. It is over once every replica asked for is placed.
    fn follow_shortage(&mut self, at: Timestamp, pool: &PoolFacts) {
        let gained = pool.placed() > std::mem::replace(&mut self.placed, pool.placed());
        if pool.stuck == 0 || gained {
            self.stuck_since = None;
        }
        let patience = (pool.startup / 2).min(MOST_PATIENCE);
        let stuck = pool.stuck > 0
            && (at.duration_since(*self.stuck_since.get_or_insert(at)) >= patience || self.short_at.is_some());
        if stuck || pool.is_spot() && pool.interrupted > 0 {
            self.short_at = Some(at);
        } else {
            self.short_at.take_if(|seen| gained || at.duration_since(*seen) >= SHORTAGE_REMEMBERED);
        }
    }

    pub fn is_in_a_burst(&self) -> bool {
        self.interruptions.as_ref().is_some_and(Interruptions::is_in_a_burst)
    }

    pub fn has_spot_replicas(&self) -> bool {
        self.interruptions.is_some() && self.placed > 0
    }

    pub fn is_sound(&self) -> bool {
        (0.0..=1.0).contains(&self.sickness) && self.interruptions.as_ref().is_none_or(Interruptions::is_sound)
    }

    pub fn availability(&self) -> Availability {
        if self.interruptions.as_ref().is_some_and(Interruptions::is_resting) {
            Availability::Resting
        } else if self.short_at.is_some() {
            Availability::Unavailable
        } else {
            Availability::Available
        }
    }

    /// `cover_price` is what on-demand charges an hour for one request a second.
    pub fn weight(&self, pool: &PoolFacts, cover_price: f64) -> Weight {
        let rate = self.interruptions.as_ref().map_or(0.0, Interruptions::rate);
        let restart = hours(pool.startup) * (pool.price_per_hour.0 + cover_price * pool.throughput.0);
        Weight {
            marginal_price: pool.marginal_price().0,
            energy: pool.energy_per_hour.0,
            interruption_cost: rate * restart,
            interruptions_per_replica_hour: rate,
            throughput: pool.throughput.0,
            health: (1.0 - self.sickness).clamp(LEAST_HEALTH, 1.0),
        }
    }

    pub fn exposure(&self, pool: &PoolFacts) -> Exposure {
        let risk = self.interruptions.as_ref().map(Interruptions::risk).unwrap_or_default();
        Exposure { risk, startup_hours: hours(pool.startup), placed: pool.placed() }
    }
}

pub(super) fn hours(duration: SignedDuration) -> f64 {
    duration.as_secs_f64() / 3600.0
}
