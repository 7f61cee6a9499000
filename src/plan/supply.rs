//! What a fleet of any size can serve, and how late it then is.

use super::whole_units;
use crate::{
    measure::{Curve, Queueing},
    spec::{Bound, ByBound, MOST_REPLICAS},
    tuning,
    units::{Rate, Work},
};

/// One bound of the objective, on the pool that most of the fleet is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    /// What a unit serves when it reaches the bound.
    pub capacity: Work,
    pub queueing: Queueing,
    pub curve: Curve,
    /// The lowest and the highest utilisation that the curve rests on.
    pub loads_seen: Option<(f64, f64)>,
    /// The curve rests on misses, and not only on their absence.
    pub has_seen_misses: bool,
    /// It rests on about an hour of a small fleet, or more.
    pub has_evidence: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Supply {
    /// What a unit serves within every bound, and when it is full.
    pub unit: Work,
    pub full_unit: Work,
    /// 1, unless smaller replicas are on offer than those that the fleet is mostly made of.
    pub replicas_per_unit: f64,
    pub limits: ByBound<Option<Limit>>,
    /// The work of one request a second, at today's lengths.
    pub request: Work,
    /// How long a request takes on a full replica, and how long it may wait.
    pub service_seconds: f64,
    pub wait_seconds: f64,
    /// Replicas may be able to do far more than they have been seen to.
    pub is_unproven: bool,
    /// How many times as much they probably do.
    pub headroom: f64,
    /// The capacity is the user's figure, and not a measured one.
    pub is_stated: bool,
}

impl Supply {
    pub fn work(&self, rate: Rate) -> Work {
        self.request * rate.0
    }

    pub fn rate(&self, work: Work) -> Rate {
        Rate(work / self.request)
    }

    fn stated_limits(&self) -> impl Iterator<Item = Limit> {
        Bound::ALL.into_iter().filter_map(|bound| self.limits[bound])
    }

    /// A request outlasts several readings.
    pub(super) fn has_long_requests(&self) -> bool {
        self.service_seconds >= 2.0 * tuning::RATE_WINDOW
    }

    /// The most that may wait before a request that arrives now is late.
    pub(super) fn tolerable_queue(&self, units: f64) -> f64 {
        self.rate(self.full_unit * units).0 * self.wait_seconds
    }

    pub fn is_backlog(&self, waiting: Option<f64>, units: f64) -> bool {
        waiting.is_some_and(|waiting| waiting >= 1.0 && waiting > self.tolerable_queue(units))
    }

    /// For each bound: the load at which half of the requests miss it on this many units, and the curve's steepness.
    pub(super) fn knees(&self, units: u32) -> impl Iterator<Item = (Work, f64)> {
        let units = f64::from(units);
        self.stated_limits().map(move |limit| {
            let steepness = limit.curve.steepness(limit.queueing, units * self.replicas_per_unit);
            (limit.capacity * units * limit.curve.knee, steepness)
        })
    }

    /// The share that misses the worst-kept bound, beyond those that an idle replica would miss.
    pub(super) fn late_share(&self, units: u32, load: Work) -> f64 {
        let share = |(knee, steepness): (Work, f64)| (1.0 + (knee / load).powf(steepness)).recip();
        self.knees(units).map(share).fold(0.0, f64::max)
    }

    /// The highest steady load at which no more than this share is late.
    pub(super) fn safe_load(&self, units: u32, late_share: f64) -> Work {
        let odds = late_share / (1.0 - late_share);
        self.knees(units).map(|(knee, steepness)| knee * odds.powf(steepness.recip())).fold(Work(f64::MAX), Work::min)
    }

    pub(super) fn has_seen_misses(&self) -> bool {
        self.stated_limits().any(|limit| limit.has_seen_misses)
    }

    pub(super) fn has_met_its_limit(&self) -> bool {
        !self.is_unproven && (!self.is_stated || self.has_seen_misses())
    }

    /// The lightest load on a unit that every bound has been tried at.
    pub(super) fn lightest_seen(&self) -> Option<Work> {
        self.stated_limits().filter_map(|limit| Some(limit.capacity * limit.loads_seen?.0)).reduce(Work::min)
    }

    /// The heaviest load that a unit has been seen to bear. `None` until it has been watched for long enough.
    pub(super) fn heaviest_borne(&self) -> Option<Work> {
        let limits = self.stated_limits().filter(|limit| limit.has_evidence);
        limits.filter_map(|limit| Some(limit.capacity * limit.loads_seen?.1)).reduce(Work::min)
    }

    /// The heaviest load on a unit that is near what has been seen, or that is light for any fleet.
    pub(super) fn heaviest_tried(&self) -> Work {
        let tried = |limit: Limit| {
            let seen = limit.loads_seen.map_or(0.0, |(_, heaviest)| heaviest);
            limit.capacity * (seen * tuning::HEAVIER_THAN_SEEN).max(tuning::LIGHT_LOAD)
        };
        self.stated_limits().map(tried).fold(Work(f64::MAX), Work::min)
    }

    /// The inverse of [`Self::safe_load`].
    pub(super) fn units_for(&self, load: Work, late_share: f64) -> u32 {
        first_from(whole_units(load / self.unit).max(1), |units| self.safe_load(units, late_share) >= load)
    }
}

/// The fewest units from `least` on that are enough, where more than enough is enough too.
pub(super) fn first_from(least: u32, is_enough: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (least, least);
    while high < MOST_REPLICAS && !is_enough(high) {
        (low, high) = (high + 1, (2 * high - least + 1).min(MOST_REPLICAS));
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_enough(middle) { high = middle } else { low = middle + 1 }
    }
    high
}
