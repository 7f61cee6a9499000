//! The share of requests that miss a bound, given the load on each replica and the size of the fleet.

use serde::{Deserialize, Serialize};

use crate::tuning;

/// What queueing theory needs to know of one replica and one bound.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Queueing {
    /// The batch at which the bound is reached, times the slowdown there. A batch that slows as it fills is further
    /// from its limit, at the same utilisation, than slots of one speed are.
    pub slots: f64,
    /// The requests that a full replica ends while one waits as long as it may.
    pub requests_in_wait: f64,
    /// The share of the swings by chance in one shared queue that the load already shows. Long requests are counted
    /// while they stay, so their load leaves little to chance.
    pub swings_in_load: f64,
}

impl Queueing {
    /// Erlang C's share of late requests is close to utilisation raised to this power. The root is Sakasegawa's (1977)
    /// chance of waiting at all, and the rest is the chance that the wait is too long.
    fn steepness(self, replicas_in_one_queue: f64) -> f64 {
        let slots = (replicas_in_one_queue * self.slots).max(1.0);
        (2.0 * (slots + 1.0)).sqrt() - 1.0 + replicas_in_one_queue * self.requests_in_wait
    }
}

/// The odds of a miss are utilisation over the knee, raised to a steepness. Theory gives the form, and the fleet's own
/// misses give the figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The utilisation at which half of the requests miss.
    pub knee: f64,
    /// The steepness, over that of theory.
    pub sharpness: f64,
    /// From 0 behind a random balancer, where each replica is alone, to 1 where all share a queue.
    pub pooling: f64,
    /// The share that misses however light the load.
    pub floor: f64,
}

impl Default for Curve {
    fn default() -> Self {
        Self { knee: 1.0, sharpness: tuning::PRIOR_SHARPNESS, pooling: tuning::PRIOR_POOLING, floor: 0.0 }
    }
}

impl Curve {
    pub fn steepness(&self, queueing: Queueing, replicas: f64) -> f64 {
        let by_theory = queueing.steepness(replicas.max(1.0).powf(self.pooling));
        let left_to_chance = 1.0 - self.pooling * queueing.swings_in_load;
        // Half the load is half the chance of meeting another request, at least.
        (self.sharpness * by_theory / left_to_chance.sqrt()).max(1.0)
    }

    pub(super) fn share(&self, queueing: Queueing, replicas: f64, utilisation: f64) -> f64 {
        self.floor + (1.0 - self.floor) * self.avoidable_share(self.steepness(queueing, replicas), utilisation)
    }

    /// The share of misses that more replicas would prevent.
    fn avoidable_share(&self, steepness: f64, utilisation: f64) -> f64 {
        (1.0 + (self.knee / utilisation).powf(steepness)).recip()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn erlang_c(slots: f64, load: f64, wait_in_service_times: f64) -> f64 {
        if load >= slots {
            return 1.0;
        }
        let blocked = (1..=slots as u32).fold(1.0, |blocked, slot| load * blocked / (f64::from(slot) + load * blocked));
        let waits = blocked / (1.0 - load / slots * (1.0 - blocked));
        waits * (-(slots - load) * wait_in_service_times).exp()
    }

    #[test]
    fn with_one_queue_theory_sizes_a_fleet_as_erlang_c_does() {
        let curve = Curve { knee: 1.0, sharpness: 1.0, pooling: 1.0, floor: 0.0 };
        for (slots, service_seconds) in [(1.0, 2.0), (1.0, 30.0), (4.0, 10.0), (16.0, 10.0), (128.0, 20.0)] {
            let queueing = Queueing { slots, requests_in_wait: 5.0 * slots / service_seconds, swings_in_load: 0.0 };
            for load in [0.3, 0.9, 2.5, 7.0, 24.0, 150.0] {
                let least = |share: &dyn Fn(f64) -> f64| (1..1000_u32).find(|size| share(f64::from(*size)) <= 0.01);
                let exact = least(&|size| erlang_c(size * slots, load * slots, 5.0 / service_seconds)).unwrap();
                let ours = least(&|size| curve.avoidable_share(curve.steepness(queueing, size), load / size)).unwrap();
                assert!(ours.abs_diff(exact) <= 1 + exact / 8, "{queueing:?} at {load}: {ours}, not {exact}");
            }
        }
    }
}
