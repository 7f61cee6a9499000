//! The forecast as the planner reads it.

use jiff::{SignedDuration, Timestamp};

use crate::spec::Lead;

/// Quantiles of the arrival rate in one step, in requests a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Demand {
    fn max(self, other: Self) -> Self {
        Self {
            p50: self.p50.max(other.p50),
            p90: self.p90.max(other.p90),
            p95: self.p95.max(other.p95),
            p99: self.p99.max(other.p99),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outlook {
    pub start: Timestamp,
    pub step: SignedDuration,
    pub steps: Vec<Demand>,
}

/// How far ahead replicas are ordered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    pub startup: SignedDuration,
    pub lead: Lead,
}

impl Reach {
    /// A decision waits for the HPA's next sync, and the one after it is a tick away.
    pub const REACTION: SignedDuration = SignedDuration::from_secs(30);

    /// When a replica must be of use for it to be ordered now.
    pub fn ready_after(self) -> SignedDuration {
        self.startup + Self::REACTION
    }
}

/// The highest demand in a window, quantile by quantile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub demand: Demand,
    pub at: Timestamp,
}

impl Outlook {
    pub fn covers(&self, time: Timestamp) -> bool {
        self.at(time).is_some()
    }

    /// `None` once the forecast has run out.
    pub(super) fn at(&self, time: Timestamp) -> Option<Demand> {
        self.steps.get(self.index_of(time)).copied()
    }

    /// The peak that replicas are wanted for at `now`.
    pub(super) fn peak(&self, now: Timestamp, reach: Reach) -> Option<Peak> {
        let last = match reach.lead {
            Lead::Horizon => usize::MAX,
            Lead::Startup => self.index_of(now + reach.ready_after()),
        };
        let window = self.steps.iter().copied().enumerate().take(last.saturating_add(1)).skip(self.index_of(now));
        let (index, _) = window.clone().reduce(|best, step| if step.1.p50 > best.1.p50 { step } else { best })?;
        let demand = window.map(|(_, demand)| demand).reduce(Demand::max)?;
        Some(Peak { demand, at: self.start + self.step * index as i32 })
    }

    fn index_of(&self, time: Timestamp) -> usize {
        (time.duration_since(self.start).as_secs().max(0) / self.step.as_secs().max(1)) as usize
    }
}
