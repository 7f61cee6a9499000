//! What may overrule the plan, counted in real replicas. The pin comes first, then the pause, maxReplicas and the floors.

use std::ops::RangeInclusive;

use super::{Adjustment, Reason};
use crate::{
    spec::{Schedule, Settings},
    units::Replicas,
};

/// A count, and how it came to be what it is.
#[derive(Clone, Debug)]
pub(super) struct Count {
    pub replicas: Replicas,
    pub reason: Reason,
    pub adjustments: Vec<Adjustment>,
}

impl Count {
    pub fn new(replicas: Replicas, reason: Reason) -> Self {
        Self { replicas, reason, adjustments: Vec::new() }
    }

    pub fn set(&mut self, replicas: Replicas, reason: Reason) {
        if replicas != self.replicas {
            self.adjustments.push(Adjustment { reason: reason.clone(), from: self.replicas, to: replicas });
        }
        (self.replicas, self.reason) = (replicas, reason);
    }

    fn at_least(&mut self, replicas: Replicas, reason: Reason) {
        if replicas > self.replicas {
            self.set(replicas, reason);
        }
    }

    fn at_most(&mut self, replicas: Replicas, reason: Reason) {
        if replicas < self.replicas {
            self.set(replicas, reason);
        }
    }
}

/// The fleet that the limits are applied to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing<'a> {
    pub asked: Replicas,
    /// Those that are ready, or will never be.
    pub not_starting: Replicas,
    pub schedule: Option<&'a Schedule>,
}

/// Adjusts `count`, and returns the range that any mix of pools must keep to.
pub(super) fn apply(count: &mut Count, fleet: Standing, settings: &Settings) -> RangeInclusive<Replicas> {
    let controls = settings.controls;
    if let Some(pinned) = controls.pinned_replicas.map(Replicas) {
        count.set(pinned, Reason::Pinned);
        return pinned..=pinned;
    }
    if controls.paused {
        count.set(fleet.asked.max(Replicas(settings.min_replicas.min(1))), Reason::Paused);
        return count.replicas..=count.replicas;
    }

    let (min_replicas, max_replicas) = (Replicas(settings.min_replicas), Replicas(settings.max_replicas));
    let scheduled = Replicas(fleet.schedule.map_or(0, |schedule| schedule.min_replicas));
    let room_in_pools = Replicas(settings.pools.iter().map(|pool| pool.max_replicas).sum());
    let paced = match settings.max_starting_replicas {
        Some(most) => fleet.asked.max(Replicas(fleet.not_starting.0 + most)),
        None => Replicas(u32::MAX),
    };
    if let Some(schedule) = fleet.schedule.filter(|_| scheduled >= count.replicas) {
        count.set(scheduled, Reason::Schedule(schedule.name.clone()));
    }
    if controls.no_scale_down {
        count.at_least(fleet.asked, Reason::NoScaleDown);
    }
    count.at_most(paced, Reason::MaxStartingReplicas);
    count.at_least(min_replicas, Reason::MinReplicas);
    count.at_most(max_replicas.min(room_in_pools), Reason::MaxReplicas);

    let most = paced.max(min_replicas).min(max_replicas);
    scheduled.max(min_replicas).min(most)..=most
}
