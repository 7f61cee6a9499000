//! Everything that one plan is made from.

use jiff::{SignedDuration, Timestamp};

use super::{LeadTime, Outlook, Supply};
use crate::{
    measure::{Outages, StoredWork, Traffic},
    spec::{Bound, Objective},
    units::{Rate, Work},
};

#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub at: Timestamp,
    /// The seconds that the reading stands for.
    pub elapsed: f64,
    /// As far as it is believed.
    pub traffic: Traffic,
    pub stored: Option<StoredWork>,
    /// The reading is fresh and complete, so it may shrink the fleet.
    pub is_complete: bool,
    /// More replicas can be had and would help, so misses call for a wider margin.
    pub is_steered: bool,
    /// The fleet is the projected one of Shadow mode.
    pub is_projected: bool,
    /// The share of the replicas that have a queue, where they are read one by one.
    pub queueing_share: Option<f64>,
    /// In units.
    pub ready: f64,
    /// The units last planned.
    pub size: u32,
    pub supply: Option<Supply>,
    /// The requests that a unit is known to run at once, which may be known where the supply is not.
    pub slots: Option<f64>,
    pub objective: Objective,
    pub lead_time: LeadTime,
    /// Set where GPUs are shared: how long those who have them may take to give them up.
    pub notice: Option<SignedDuration>,
    pub outlook: Option<&'a Outlook>,
    /// The highest load in the history, and its mean rate.
    pub record: Work,
    pub usual_rate: Option<Rate>,
    pub outages: Outages,
    /// The share of requests that interruptions of spot replicas are expected to make late.
    pub late_by_interruptions: f64,
}

impl Situation<'_> {
    pub(super) fn load(&self) -> Option<Work> {
        Some(self.supply?.work(Rate(self.traffic.arrivals_per_second?)))
    }

    /// Whether a request that arrives now will wait longer than the objective allows.
    pub(super) fn has_backlog(&self) -> bool {
        self.supply.is_some_and(|supply| supply.is_backlog(self.traffic.waiting, self.ready))
    }

    /// The share that misses a bound however light the load.
    pub(super) fn floor(&self, bound: Bound) -> f64 {
        self.supply.and_then(|supply| supply.limits[bound]).map_or(0.0, |limit| limit.curve.floor)
    }

    /// Whether more are late now than the objective allows, in a way that fewer replicas would make worse.
    pub(super) fn is_late(&self) -> bool {
        let arrivals = self.traffic.arrivals_per_second.unwrap_or(0.0);
        let misses_too_many = |(bound, _)| {
            let excused = (self.objective.allowed_share() + self.floor(bound)) * arrivals;
            self.floor(bound) < 0.5 && self.traffic.misses(bound).is_some_and(|misses| misses > excused)
        };
        self.has_backlog() || self.objective.stated().any(misses_too_many)
    }
}
