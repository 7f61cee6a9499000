//! Whether the traffic reaches the replicas that could serve it.

use super::{Futility, ReplicaReading, validation::sound};
use crate::{
    tuning,
    units::{FadingRatio, Streak, smoothing},
};

/// Finds replicas that get no traffic while requests queue on others.
#[derive(Clone, Debug, Default)]
pub struct Balance {
    uneven: Streak,
    /// The ready replicas and the running requests when the queue became long.
    onset: Option<(u32, f64)>,
    is_suspect: bool,
    finding: Option<Futility>,
    /// The share of readings in which replicas held far more equal numbers of requests than chance would deal them.
    evenness: FadingRatio,
}

/// One complete reading.
#[derive(Clone, Copy, Debug)]
pub struct Spread<'a> {
    pub pools: &'a [&'a [ReplicaReading]],
    pub ready: u32,
    pub running: Option<f64>,
    pub has_backlog: bool,
    pub service_seconds: f64,
    pub elapsed: f64,
}

impl Balance {
    pub fn finding(&self) -> Option<Futility> {
        self.finding
    }

    /// Whether the last reading was uneven, so that it says nothing of a fleet that shares its load.
    pub fn is_suspect(&self) -> bool {
        self.is_suspect
    }

    /// From 0 for a balancer that looks random to 1 for one that evens out the load. `None` where that cannot be seen.
    pub fn evenness(&self) -> Option<f64> {
        self.evenness.value()
    }

    pub fn record(&mut self, spread: Spread) {
        let largest = spread.pools.iter().max_by_key(|replicas| replicas.len());
        if let Some(is_even) = largest.and_then(|replicas| is_even(replicas, spread.service_seconds)) {
            self.evenness.add(f64::from(is_even), 1.0, smoothing(spread.elapsed, tuning::EVENNESS_MEMORY));
        }
        let has_replicas = spread.pools.iter().any(|replicas| !replicas.is_empty());
        let serving = if !spread.has_backlog {
            self.onset = None;
            spread.ready
        } else if has_replicas {
            spread.ready.saturating_sub(spread.pools.iter().map(|replicas| passed_over(replicas)).sum())
        } else {
            self.serving_by_totals(spread)
        };
        // One replica may be broken by itself, and then another does help.
        self.is_suspect = spread.ready - serving >= (spread.ready / 5).max(2);
        let lasted = self.uneven.record(self.is_suspect, spread.elapsed);
        let has_settled = lasted >= tuning::SETTLING_WINDOWS * tuning::RATE_WINDOW.max(spread.service_seconds);
        self.finding = has_settled.then_some(Futility::Unbalanced { serving, ready: spread.ready });
    }

    /// Replicas that joined a queueing fleet would be running requests, if any reached them.
    fn serving_by_totals(&mut self, spread: Spread) -> u32 {
        let Some(running) = spread.running else { return spread.ready };
        let (ready_then, running_then) = *self.onset.get_or_insert((spread.ready, running));
        let added = spread.ready.saturating_sub(ready_then);
        let room_added = running_then / f64::from(ready_then.max(1)) * f64::from(added);
        if running - running_then < tuning::PASSED_OVER * room_added {
            return spread.ready - added;
        }
        if spread.ready != ready_then {
            self.onset = Some((spread.ready, running));
        }
        spread.ready
    }
}

/// Dealt at random, the requests on a replica vary as much as their mean, or more. `None` for too few to tell.
fn is_even(replicas: &[ReplicaReading], service_seconds: f64) -> Option<bool> {
    let in_flight = || replicas.iter().filter_map(|replica| Some(sound(replica.running)? + sound(replica.waiting)?));
    let count = in_flight().count() as f64;
    let mean = in_flight().sum::<f64>() / count;
    let variance = in_flight().map(|requests| (requests - mean).powi(2)).sum::<f64>() / (count - 1.0);
    // A mean over a window of a few scrapes shows less of that, unless requests outlast it.
    let shown = (service_seconds / (service_seconds + tuning::RATE_WINDOW / 2.0)).max(0.25);
    (count >= 3.0 && mean >= 0.3).then_some(variance < 0.5 * shown * mean)
}

/// The replicas of one pool that do far less than those with a queue.
fn passed_over(replicas: &[ReplicaReading]) -> u32 {
    let queueing = || replicas.iter().filter(|replica| replica.is_queueing());
    let is_far_below = |replica: &ReplicaReading, signal: fn(&ReplicaReading) -> Option<f64>| {
        let busiest = queueing().filter_map(|other| sound(signal(other))).fold(0.0, f64::max);
        sound(signal(replica)).is_none_or(|own| own <= tuning::PASSED_OVER * busiest)
    };
    let is_passed_over = |replica: &&ReplicaReading| {
        replica.running.is_some()
            && !replica.is_queueing()
            && is_far_below(replica, |reading| reading.running)
            && is_far_below(replica, |reading| reading.completed_per_second)
    };
    if queueing().next().is_none() { 0 } else { replicas.iter().filter(is_passed_over).count() as u32 }
}

/// Finds a balancer that deals out requests evenly over unlike replicas, as a Kubernetes Service does. Behind one, no
/// replica is worth more than the slowest.
#[derive(Clone, Debug, Default)]
pub struct PoolBalance {
    starved: Streak,
    pub is_blind: bool,
}

impl PoolBalance {
    /// A balancer that looked at load would not let most of the `slow` replicas queue while the `fast` ones have room.
    pub fn record(&mut self, slow: &[ReplicaReading], fast: &[ReplicaReading], elapsed: f64) {
        let queues = |replicas: &[ReplicaReading]| replicas.iter().filter(|replica| replica.is_queueing()).count();
        let is_starved = 2 * queues(slow) > slow.len() && !fast.is_empty() && queues(fast) == 0;
        self.is_blind |= self.starved.record(is_starved, elapsed) >= tuning::SETTLING_WINDOWS * tuning::RATE_WINDOW;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica(running: f64, waiting: f64) -> ReplicaReading {
        ReplicaReading { running: Some(running), waiting: Some(waiting), ..ReplicaReading::default() }
    }

    #[test]
    fn a_replica_that_gets_a_trickle_is_passed_over_and_a_half_full_one_is_not() {
        assert_eq!(passed_over(&[replica(16.0, 40.0), replica(1.0, 0.0), replica(8.0, 0.0)]), 1);
    }
}
