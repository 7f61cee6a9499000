//! What the core is told at each tick. `None` is unknown, never zero.

use jiff::{SignedDuration, Timestamp};

use super::sound;
use crate::spec::{Bound, ByBound, MOST_REPLICAS};

/// The interval that ends at `at`. Values are as reported: the core rejects impossible ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub at: Timestamp,
    pub traffic: Traffic,
    /// What a gateway has stored. It is no part of the traffic.
    pub stored: Option<StoredWork>,
    /// Fewer replicas reported than are ready, so the traffic is a lower bound.
    pub partial: bool,
    /// History is still being read, so a forecast that calls for the present fleet may be about to appear.
    pub history_pending: bool,
    /// A plain target is one pool.
    pub pools: Vec<PoolObservation>,
    /// Set for a role that gets its requests from another.
    pub upstream: Option<Upstream>,
}

/// Requests that may wait: those that are due by the deadline that is hardest to meet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredWork {
    pub requests: f64,
    pub due_seconds: f64,
    /// What one has lately taken.
    pub service_seconds: Option<f64>,
}

impl StoredWork {
    /// `None` if it is impossible.
    pub fn sound(self) -> Option<Self> {
        let (requests, due_seconds) = sound(Some(self.requests)).zip(sound(Some(self.due_seconds)))?;
        Some(Self { requests, due_seconds, service_seconds: sound(self.service_seconds) })
    }
}

/// What the roles before one role pass on to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upstream {
    /// The requests that arrive at the first role.
    pub entering_per_second: Option<f64>,
    /// One of them takes in more than it passes on, or cannot be read.
    pub is_holding_back: bool,
}

impl Upstream {
    pub const UNKNOWN: Self = Self { entering_per_second: None, is_holding_back: true };
}

/// The whole service, with rates over about the last minute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Those that were refused, dropped or abandoned included.
    pub arrivals_per_second: Option<f64>,
    /// Requests that missed each bound. One that was refused, dropped or abandoned missed the wait and the first token.
    /// Where only the first token is bounded, `queue_wait` counts those whose wait alone was longer than that.
    pub misses_per_second: ByBound<Option<f64>>,
    pub waiting: Option<f64>,
    pub running: Option<f64>,
    /// The interactive part of the arrivals, known behind the sidecar.
    pub interactive_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolObservation {
    pub ready: Option<u32>,
    /// Asked for and not yet ready, the two counts below included.
    pub starting: Option<u32>,
    /// Starting replicas for which the scheduler finds no room.
    pub unschedulable: u32,
    /// Starting replicas that crash, cannot pull their image, or were ready and no longer are.
    pub failing: u32,
    /// Ready replicas on a node whose end has been announced.
    pub under_notice: u32,
    /// Replicas that got a notice, or lost their node without one, since the last observation.
    pub interrupted: u32,
    /// The sum over ready replicas of what each lacks of full health.
    pub lost_to_health: f64,
    pub watts_per_replica: Option<f64>,
    /// Start-ups not reported before.
    pub startups: Vec<Startup>,
    /// One for each replica whose engine reported. Empty where only totals are known.
    pub replicas: Vec<ReplicaReading>,
    /// Changes when the newest replicas run another pod template, such as a new model.
    pub revision: Option<String>,
}

/// How long one replica took to become ready, by phase.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Startup {
    /// Created to scheduled, which includes launching a node.
    pub scheduling: SignedDuration,
    /// Scheduled to running: the image pull and init containers.
    pub image: SignedDuration,
    /// Running to ready.
    pub load: SignedDuration,
    /// It had to wait for a node.
    pub new_node: bool,
}

/// One replica's engine, with rates and means over about the last minute.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReplicaReading {
    pub waiting: Option<f64>,
    /// The mean number running over the same window as the rates.
    pub running: Option<f64>,
    /// The share of the KV cache in use now, from 0 to 1.
    pub cache_usage: Option<f64>,
    pub completed_per_second: Option<f64>,
    pub input_tokens_per_second: Option<f64>,
    pub output_tokens_per_second: Option<f64>,
    /// Mean seconds that a completed request held its slot.
    pub service_seconds: Option<f64>,
    /// Mean seconds to the first token, without the wait in the queue.
    pub first_token_seconds: Option<f64>,
    pub inter_token_seconds: Option<f64>,
}

impl Traffic {
    /// Where first tokens are not timed, those whose wait alone was too long are the ones known to have missed.
    pub fn misses(&self, bound: Bound) -> Option<f64> {
        match bound {
            Bound::TimeToFirstToken => self.misses_per_second[bound].or(self.misses_per_second.queue_wait),
            Bound::QueueWait | Bound::InterTokenLatency => self.misses_per_second[bound],
        }
    }

    /// The misses that a queue would cause.
    pub(super) fn misses_before_service(&self) -> Option<f64> {
        let ByBound { queue_wait, time_to_first_token, .. } = self.misses_per_second;
        queue_wait.into_iter().chain(time_to_first_token).reduce(f64::max)
    }
}

impl Observation {
    /// Over all pools. `None` unless every pool's count is known.
    pub fn ready(&self) -> Option<u32> {
        let counts = self.pools.iter().map(PoolObservation::ready);
        counts.sum::<Option<u32>>().filter(|_| !self.pools.is_empty())
    }

    /// The share of the replicas that have a queue, where they are read one by one.
    pub fn queueing_share(&self) -> Option<f64> {
        let queues = self.replicas().filter(|replica| replica.is_queueing()).count();
        self.replicas().next().map(|_| queues as f64 / self.replicas().count() as f64)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &ReplicaReading> {
        self.pools.iter().flat_map(|pool| &pool.replicas)
    }
}

impl PoolObservation {
    /// `None` for an impossible count too.
    pub fn ready(&self) -> Option<u32> {
        self.ready.filter(|ready| *ready <= MOST_REPLICAS)
    }
}

impl ReplicaReading {
    /// Its counters move, so its gauges mean something.
    pub(super) fn is_working(&self) -> bool {
        let mut counters = [self.completed_per_second, self.output_tokens_per_second].into_iter().flatten().peekable();
        counters.peek().is_none() || counters.any(|rate| rate > 0.0)
    }

    /// More wait than would have arrived by chance during the step that is under way.
    pub(super) fn is_queueing(&self) -> bool {
        let arriving = self.completed_per_second.unwrap_or(0.0) * self.first_token_seconds.unwrap_or(0.0);
        self.waiting.is_some_and(|waiting| waiting >= 1.0 && waiting > arriving + 3.0 * arriving.sqrt())
    }

    /// So many wait that the batch cannot have had room for a while.
    pub(super) fn has_long_queue(&self) -> bool {
        self.is_queueing() && self.waiting.zip(self.running).is_some_and(|(waiting, running)| waiting >= running / 4.0)
    }
}
