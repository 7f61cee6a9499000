//! What may overrule the plan, counted in real replicas. The pin comes first, then the pause, maxReplicas and the floors.

use std::ops::RangeInclusive;

use super::{Adjustment, Reason};
use crate::spec::{Schedule, Settings};

/// A count, and how it came to be what it is.
#[derive(Clone, Debug)]
pub(super) struct Count {
    pub replicas: u32,
    pub reason: Reason,
    pub adjustments: Vec<Adjustment>,
}

impl Count {
    pub fn new(replicas: u32, reason: Reason) -> Self {
        Self { replicas, reason, adjustments: Vec::new() }
    }

    pub fn set(&mut self, replicas: u32, reason: Reason) {
        if replicas != self.replicas {
            self.adjustments.push(Adjustment { reason: reason.clone(), from: self.replicas, to: replicas });
        }
        (self.replicas, self.reason) = (replicas, reason);
    }

    fn at_least(&mut self, replicas: u32, reason: Reason) {
        if replicas > self.replicas {
            self.set(replicas, reason);
        }
    }

    fn at_most(&mut self, replicas: u32, reason: Reason) {
        if replicas < self.replicas {
            self.set(replicas, reason);
        }
    }
}

/// The fleet that the limits are applied to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing<'a> {
    pub asked: u32,
    /// Those that are ready, or will never be.
    pub not_starting: u32,
    pub schedule: Option<&'a Schedule>,
}

/// Adjusts `count`, and returns the range that any mix of pools must keep to.
pub(super) fn apply(count: &mut Count, fleet: Standing, settings: &Settings) -> RangeInclusive<u32> {
    let controls = settings.controls;
    if let Some(pinned) = controls.pinned_replicas {
        count.set(pinned, Reason::Pinned);
        return pinned..=pinned;
    }
    if controls.paused {
        count.set(fleet.asked.max(1), Reason::Paused);
        return count.replicas..=count.replicas;
    }

    if let Some(schedule) = fleet.schedule.filter(|schedule| schedule.min_replicas >= count.replicas) {
        count.set(schedule.min_replicas, Reason::Schedule(schedule.name.clone()));
    }
    if controls.no_scale_down {
        count.at_least(fleet.asked, Reason::NoScaleDown);
    }
    let paced = settings.max_starting_replicas.map_or(u32::MAX, |most| fleet.asked.max(fleet.not_starting + most));
    count.at_most(paced, Reason::MaxStartingReplicas);
    count.at_least(settings.min_replicas, Reason::MinReplicas);
    let room: u32 = settings.pools.iter().map(|pool| pool.max_replicas).sum();
    count.at_most(settings.max_replicas.min(room), Reason::MaxReplicas);

    let most =
        paced.clamp(settings.min_replicas, settings.max_replicas.max(settings.min_replicas)).min(settings.max_replicas);
    let least = fleet.schedule.map_or(0, |schedule| schedule.min_replicas).max(settings.min_replicas);
    least.min(most)..=most
}
