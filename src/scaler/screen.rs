//! Decides how far an observation can be believed.

use jiff::{SignedDuration, Timestamp};

use super::{Observation, Reading, ReplicaReading};
use crate::plan::{Service, Traffic};

/// More requests a second than any one service gets.
pub(super) const ABSURD_RATE: f64 = 1e7;

/// No queue holds more than this many seconds of arrivals.
const ABSURD_QUEUE_SECONDS: f64 = 100.0;

/// A signal that has been absent this long is taken to be one that the service does not have.
const MISSED_FOR: SignedDuration = SignedDuration::from_hours(1);

/// Longer than readings lag behind a change in the fleet.
const STRANDED_AFTER: SignedDuration = SignedDuration::from_secs(75);

#[derive(Clone, Debug, Default)]
pub(super) struct Screen {
    /// When arrivals, waiting, running and the fleet's size were each last known.
    last_seen: [Option<Timestamp>; 4],
    stranded_since: Option<Timestamp>,
}

impl Screen {
    /// `highest_rate` is where arrivals become absurd. A service with `history` always owes its arrivals.
    pub fn check(&mut self, observation: &Observation, highest_rate: f64, history: bool) -> (Traffic, Reading) {
        let mut rejected = None;
        let mut believe = |name, value: Option<f64>, highest: f64| {
            let believed = value.filter(|value| (0.0..=highest).contains(value));
            rejected = rejected.or((value.is_some() && believed.is_none()).then_some(name));
            believed
        };
        let highest_count = (highest_rate * ABSURD_QUEUE_SECONDS).clamp(1e4, ABSURD_RATE);
        let mut traffic = Traffic {
            arrivals: believe("arrivalsPerSecond", observation.traffic.arrivals_per_second, highest_rate),
            late: believe("latePerSecond", observation.traffic.misses_per_second.queue_wait, highest_rate),
            waiting: believe("waiting", observation.traffic.waiting, highest_count),
            running: believe("running", observation.traffic.running, highest_count),
        };
        let replicas = observation.pools.iter().flat_map(|pool| &pool.replicas);
        traffic.waiting = traffic.waiting.map(|waiting| (waiting - stuck_requests(replicas)).max(0.0));

        let ready: Option<u64> = observation.pools.iter().map(|pool| pool.ready.map(u64::from)).sum();
        let signals = [traffic.arrivals, traffic.waiting, traffic.running].map(|signal| signal.is_some());
        let known = signals.into_iter().chain([ready.is_some() && !observation.pools.is_empty()]);
        let mut lacking = history && traffic.arrivals.is_none();
        for (known, last_seen) in known.zip(&mut self.last_seen) {
            *last_seen = if known { Some(observation.at) } else { *last_seen };
            lacking |= !known && last_seen.is_some_and(|seen| observation.at.duration_since(seen) < MISSED_FOR);
        }
        // With nothing ready there is nobody to count requests.
        let unserved = ready == Some(0) && !observation.pools.is_empty();
        let reading = match rejected {
            Some(signal) => Reading::Rejected(signal),
            None if !signals.contains(&true) => Reading::Missing,
            None if observation.partial || observation.history_pending || lacking || unserved => Reading::Partial,
            None => Reading::Complete,
        };
        (traffic, reading)
    }

    /// Where only totals are known, a queue that lasts beside plenty of free room must be one replica's.
    pub fn is_stranded(&mut self, observation: &Observation, traffic: &Traffic, service: Option<Service>) -> bool {
        let stranded = || {
            let ready: f64 = observation.pools.iter().map(|pool| pool.ready.map(f64::from)).sum::<Option<_>>()?;
            let by_running = traffic.running? / service?.concurrency;
            let load = by_running.max(traffic.arrivals? / service?.requests_per_second);
            Some(traffic.waiting? >= 1.0 && load + 1.0 < ready && load < 0.9 * ready)
        };
        let only_totals = observation.pools.iter().all(|pool| pool.replicas.is_empty());
        let since = self.stranded_since.unwrap_or(observation.at);
        self.stranded_since = (only_totals && stranded() == Some(true)).then_some(since);
        self.stranded_since.is_some_and(|since| observation.at.duration_since(since) >= STRANDED_AFTER)
    }
}

/// Requests queued on one replica far beyond what the others hold. More replicas would not serve them.
fn stuck_requests<'a>(replicas: impl Iterator<Item = &'a ReplicaReading>) -> f64 {
    let mut queues: Vec<f64> = replicas.filter_map(|replica| replica.waiting).filter(|it| it.is_finite()).collect();
    if queues.len() < 2 {
        return 0.0;
    }
    let middle = (queues.len() - 1) / 2;
    let usual = queues.select_nth_unstable_by(middle, f64::total_cmp).1.max(0.0);
    queues.iter().map(|queue| (queue - 3.0 * usual).max(0.0)).sum()
}
