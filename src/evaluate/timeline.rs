//! What happened, on one time axis. A simulation records one, and so does Prometheus.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use crate::spec::{Bound, ByBound, Objective};

/// With more than this share of the evidence missing, nothing is judged.
pub(super) const MOST_MISSING: f64 = 0.2;

/// One step. Rates are a second, levels are means, and `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub arrivals: Option<f64>,
    /// Requests that missed each bound. Only the objective's bounds are looked at.
    pub misses: ByBound<Option<f64>>,
    pub waiting: Option<f64>,
    /// The forecast's peak within the lead.
    pub expected: Option<f64>,
    /// The same with the margin.
    pub planned: Option<f64>,
    pub desired: Option<f64>,
    pub reason: Option<String>,
    pub shortage: bool,
    pub ready: Option<f64>,
    pub starting: Option<f64>,
    /// The replicas that are paid for.
    pub billed: Option<f64>,
}

impl Moment {
    /// Whether its requests and its cost can be counted.
    pub fn is_known(&self) -> bool {
        self.arrivals.is_some() && self.billed.is_some()
    }
}

/// Over the moments that are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    pub requests: f64,
    pub replica_hours: f64,
    /// The share of requests that missed each of the objective's bounds, where that is known.
    pub missed: ByBound<Option<f64>>,
    /// A bound of the objective that is not known, and might be the worst kept.
    pub unknown_bound: Option<Bound>,
}

impl Outcome {
    /// Of the bounds that are known, with the share that missed it.
    pub fn worst_bound(self) -> Option<(Bound, f64)> {
        let known = Bound::ALL.into_iter().rev().filter_map(|bound| Some((bound, self.missed[bound]?)));
        known.max_by(|(_, a), (_, b)| a.total_cmp(b))
    }

    /// The share of requests that missed the worst-kept bound. `None` without requests, or if a bound is unknown.
    pub fn late_share(self) -> Option<f64> {
        let (_, share) = self.worst_bound()?;
        self.unknown_bound.is_none().then_some(share)
    }

    pub fn meets(self, allowed: f64) -> bool {
        self.late_share().is_some_and(|late| late <= allowed)
    }

    /// One bound that is missed settles it, whatever else is unknown.
    pub fn misses(self, allowed: f64) -> bool {
        self.worst_bound().is_some_and(|(_, late)| late > allowed)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeline {
    pub start: Timestamp,
    pub step: SignedDuration,
    /// What its requests are judged by.
    pub objective: Objective,
    pub moments: Vec<Moment>,
}

impl Timeline {
    pub fn time_at(&self, index: usize) -> Timestamp {
        self.start + self.step * index as i32
    }

    pub fn window(&self) -> Range<Timestamp> {
        self.start..self.time_at(self.moments.len())
    }

    pub fn missing_share(&self) -> f64 {
        self.moments.iter().filter(|moment| !moment.is_known()).count() as f64 / self.moments.len().max(1) as f64
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome_of(0..self.moments.len())
    }

    pub fn outcome_of(&self, steps: impl Iterator<Item = usize>) -> Outcome {
        let seconds = self.step.as_secs_f64();
        let mut outcome = Outcome::default();
        // For each bound, the requests of the moments in which its misses are known, and those misses.
        let (mut watched, mut missed) = (ByBound::<f64>::default(), ByBound::<f64>::default());
        for moment in steps.map(|step| &self.moments[step]) {
            let (Some(arrivals), Some(billed)) = (moment.arrivals, moment.billed) else { continue };
            outcome.requests += seconds * arrivals;
            outcome.replica_hours += seconds * billed / 3600.0;
            for bound in Bound::ALL {
                if let Some(misses) = moment.misses[bound] {
                    watched[bound] += seconds * arrivals;
                    missed[bound] += seconds * misses;
                }
            }
        }
        for (bound, _) in self.objective.stated() {
            if watched[bound] < (1.0 - MOST_MISSING) * outcome.requests {
                outcome.unknown_bound.get_or_insert(bound);
            } else if watched[bound] > 0.0 {
                outcome.missed[bound] = Some((missed[bound] / watched[bound]).min(1.0));
            }
        }
        outcome
    }
}
