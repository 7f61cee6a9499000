//! The truth about a simulated fleet, which no rule sees.

use std::{iter::Sum, ops::Add};

use crate::spec::{Bound, ByBound};

/// Counts since the fleet began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub arrived: u64,
    /// As `Traffic::misses_per_second` counts them. A long wait is counted when its request ends, as vLLM does.
    pub misses: ByBound<u64>,
    /// Refused, dropped or abandoned. They are among the misses.
    pub lost: u64,
    /// A replica is paid for while its node launches, while it loads and while it drains, too.
    pub replica_seconds: u64,
    /// Replicas that the cloud took back.
    pub interruptions: u64,
    /// Requests that a gateway stored, and those of them that finished in time and that did not. None counts above.
    pub stored: u64,
    pub stored_finished: u64,
    pub stored_expired: u64,
}

impl Totals {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            arrived: self.arrived - earlier.arrived,
            misses: ByBound::from_fn(|bound| self.misses[bound] - earlier.misses[bound]),
            lost: self.lost - earlier.lost,
            replica_seconds: self.replica_seconds - earlier.replica_seconds,
            interruptions: self.interruptions - earlier.interruptions,
            stored: self.stored - earlier.stored,
            stored_finished: self.stored_finished - earlier.stored_finished,
            stored_expired: self.stored_expired - earlier.stored_expired,
        }
    }

    /// The share of requests that missed the worst-kept bound.
    pub fn late_share(self) -> f64 {
        let late = Bound::ALL.into_iter().map(|bound| self.misses[bound]).max().unwrap_or(0);
        late as f64 / self.arrived.max(1) as f64
    }

    pub fn replica_hours(self) -> f64 {
        self.replica_seconds as f64 / 3600.0
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            arrived: self.arrived + other.arrived,
            misses: ByBound::from_fn(|bound| self.misses[bound] + other.misses[bound]),
            lost: self.lost + other.lost,
            replica_seconds: self.replica_seconds + other.replica_seconds,
            interruptions: self.interruptions + other.interruptions,
            stored: self.stored + other.stored,
            stored_finished: self.stored_finished + other.stored_finished,
            stored_expired: self.stored_expired + other.stored_expired,
        }
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
