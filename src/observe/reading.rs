//! A service's traffic and replicas at one moment, from the terms of its pods.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    Source,
    signals::at_least_zero,
    terms::{Term, Terms},
};
use crate::{
    measure::{ReplicaReading, StoredWork, Traffic},
    spec::{Bound, ByBound},
    units::MINUTE,
};

/// The bounds that a request misses if it is refused, dropped or abandoned.
const MISSED_WHEN_LOST: [Bound; 2] = [Bound::QueueWait, Bound::TimeToFirstToken];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveReading {
    pub traffic: Traffic,
    pub stored: Option<StoredWork>,
    /// The pods whose series are fresh.
    pub pods: BTreeMap<String, ReplicaReading>,
    /// Demand was summed over `pods`, so it is complete only if they are all there.
    pub summed_over_pods: bool,
    /// Demand may be higher than it reads.
    pub incomplete: bool,
    /// Why the values may be too low, or missing.
    pub problem: Option<String>,
    pub(super) leavers: Leavers,
}

/// Clients that left before their first token, where that is worked out from other counts. Rates are per second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Leavers {
    /// Right on average, but noisy enough to be negative.
    estimate: f64,
    /// All who left, at whatever stage.
    at_most: f64,
    /// The misses to which they are added. `None` for a bound that they have no part in.
    pub other_misses: ByBound<Option<f64>>,
}

/// What one reading had to leave out of its estimate of the clients who left, in requests, to be made up in the next.
///
/// The noise of one reading is undone by the following ones. To cut off only its negative half would make a steady
/// share of lateness out of users who stop an answer that they are already getting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Carry {
    requests: f64,
    at: Option<Timestamp>,
}

impl LiveReading {
    pub(super) fn failed(problem: String) -> Self {
        Self { incomplete: true, problem: Some(problem), ..Self::default() }
    }

    /// `None` if no pod reports. Pods that report only in part, as new ones do, add what they have.
    pub(super) fn of(source: &Source, pods: &BTreeMap<&str, Terms>) -> Option<Self> {
        if !pods.values().any(|pod| pod.has(Term::Reporting)) {
            return None;
        }
        let total = |read: fn(&Terms) -> f64| pods.values().map(read).sum::<f64>();
        let running = sum_known(pods, Terms::running);
        // An idle engine may have no counter yet. A busy one without it is being scraped only in part.
        let counted = pods.values().any(Terms::counts_requests) || running.is_none_or(|running| running == 0.0);
        let misses = ByBound::from_fn(|bound| {
            let limit = source.limits[bound]?.as_secs_f64();
            let lost = if MISSED_WHEN_LOST.contains(&bound) { total(Terms::lost) } else { 0.0 };
            Some(sum_known(pods, |pod| pod.slow(bound, limit))? + lost)
        });
        // Beside pods that do report, one that is scraped and has no series has had no request yet.
        let reports = |pod: &Terms| pod.has(Term::Reporting) || (pod.has(Term::Scraped) && !pod.has(Term::Waiting));
        let reporting = pods.iter().filter(|(_, pod)| reports(pod));

        let mut reading = Self {
            traffic: Traffic {
                arrivals_per_second: counted.then(|| at_least_zero(total(Terms::arrivals))),
                misses_per_second: misses,
                waiting: sum_known(pods, Terms::waiting),
                running,
                interactive_per_second: sum_known(pods, |pod| pod.get(Term::Interactive)),
            },
            pods: reporting.map(|(name, pod)| ((*name).to_owned(), pod.replica())).collect(),
            stored: None,
            summed_over_pods: true,
            incomplete: !counted,
            problem: (!counted).then(|| "requests are running, but no series counts them".to_owned()),
            leavers: Leavers {
                estimate: total(Terms::left_before_first_token),
                at_most: total(Terms::unfinished),
                other_misses: misses,
            },
        };
        reading.count_leavers(reading.leavers.estimate);
        Some(reading)
    }

    /// The reading of the replica that these pods make up.
    pub fn of_replica<'a>(&self, pods: impl IntoIterator<Item = &'a str>) -> Option<ReplicaReading> {
        let readings: Vec<ReplicaReading> = pods.into_iter().filter_map(|pod| self.pods.get(pod)).copied().collect();
        ReplicaReading::of_group(&readings)
    }

    /// Corrects the misses by what the service's earlier readings left over. For a run of readings, in order.
    pub fn settle(&mut self, carry: &mut Carry, at: Timestamp) {
        let seconds = carry.at.map_or(MINUTE, |last| at.duration_since(last).min(MINUTE)).as_secs_f64();
        if seconds <= 0.0 || !self.leavers.estimate.is_finite() {
            return;
        }
        let wanted = self.leavers.estimate + carry.requests / seconds;
        let left_over = (wanted - self.count_leavers(wanted)) * seconds;
        // The noise is that of a count of running requests. More than that is no noise, and must not hide later losses.
        let most = 1.0 + self.traffic.running.unwrap_or(0.0).max(0.0).sqrt();
        *carry = Carry { requests: left_over.clamp(-most, most), at: Some(at) };
    }

    /// Counts as much of `wanted` as is possible among the misses, and returns that.
    fn count_leavers(&mut self, wanted: f64) -> f64 {
        let counted = wanted.min(self.leavers.at_most).max(0.0);
        for bound in MISSED_WHEN_LOST {
            if let Some(others) = self.leavers.other_misses[bound] {
                self.traffic.misses_per_second[bound] = Some(others + counted);
            }
        }
        counted
    }
}

/// `None` if no pod has the signal. One impossible value must not hide in a sum that looks sound.
fn sum_known(pods: &BTreeMap<&str, Terms>, read: impl Fn(&Terms) -> Option<f64>) -> Option<f64> {
    let values = pods.values().filter_map(read).map(|value| if value < 0.0 { f64::NAN } else { value });
    values.reduce(|sum, value| sum + value)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_distr::{Distribution, Poisson};

    use super::*;

    /// The clients a minute that are counted as late, where five leave and `early` of them before their first token.
    fn counted_per_minute(early: f64) -> f64 {
        const MINUTES: i32 = 2000;
        let (mut random, prefilling) = (rand_pcg::Pcg64::seed_from_u64(1), Poisson::new(1.0).unwrap());
        let (mut carry, mut before, mut counted) = (Carry::default(), 0.0, 0.0);
        for minute in 0..MINUTES {
            let now: f64 = prefilling.sample(&mut random);
            let mut reading = LiveReading::default();
            reading.traffic.running = Some(16.0);
            reading.leavers = Leavers {
                estimate: (early + now - before) / 60.0,
                at_most: 5.0 / 60.0,
                other_misses: ByBound::from_fn(|_| Some(0.0)),
            };
            reading.settle(&mut carry, Timestamp::UNIX_EPOCH + MINUTE * minute);
            counted += reading.traffic.misses_per_second.queue_wait.unwrap() * 60.0;
            before = now;
        }
        counted / f64::from(MINUTES)
    }

    #[test]
    fn noise_in_the_count_of_leavers_does_not_add_up_to_lateness_or_hide_it() {
        for early in [0.0, 1.0, 5.0] {
            let counted = counted_per_minute(early);
            assert!((counted - early).abs() < 0.05, "{counted} for {early}");
        }
    }
}
