//! The rule that `queueRule: Tiered` states, with no forecast beside it and no HPA in its way.

use super::{Conditions, PeerSettings, WorkloadRule, is_tick};
use crate::{actuate::HpaLimits, measure::Observation, simulate::SimulatedFleet, spec, units::Highest};

#[derive(Clone, Debug)]
pub(super) struct Tiered {
    rule: spec::Tiered,
    keep_seconds: u32,
    full_batch: f64,
    limits: HpaLimits,
    emergency_since: Option<u32>,
    /// Nothing is let go before this second.
    keep_until: u32,
    /// Over the last minute.
    wants: Highest<u32>,
    sizes: Highest<u32>,
}

impl Tiered {
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        let blueprint = conditions.blueprint;
        Self {
            rule: spec::Tiered { busy: settings.target, ..spec::Tiered::default() },
            keep_seconds: settings.hold_seconds(),
            full_batch: blueprint.engine().full_batch(blueprint.lengths.mean()),
            limits: conditions.limits(),
            emergency_since: None,
            keep_until: 0,
            wants: Highest::within(60),
            sizes: Highest::within(60),
        }
    }

    /// Steps count from the ready replicas, so those that are starting already answer for them.
    fn want(&mut self, second: u32, ready: u32, running: f64, waiting: f64) -> u32 {
        let rule = &self.rule;
        let slots = f64::from(ready.max(1)) * self.full_batch;
        let is_emergency = waiting > rule.emergency_factor * slots;
        self.emergency_since = is_emergency.then(|| self.emergency_since.unwrap_or(second));
        if self.emergency_since.is_some_and(|since| i64::from(second - since) >= rule.emergency_after.as_secs()) {
            self.limits.max_replicas
        } else if waiting > rule.queue_factor * slots {
            ready + rule.queue_step
        } else if running >= rule.busy * slots {
            ready + rule.busy_step
        } else {
            (running / (rule.busy * self.full_batch)).ceil() as u32
        }
    }
}

impl WorkloadRule for Tiered {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        if !is_tick(fleet) {
            return None;
        }
        let (second, ready, size) = (fleet.second(), fleet.ready(), fleet.asked());
        let most = (f64::from(size) * (1.0 + self.rule.max_growth)).ceil() as u32;
        let want = self.want(second, ready, scraped.traffic.running?, scraped.traffic.waiting?).min(most);

        let has_grown = !scraped.pools[0].startups.is_empty();
        if has_grown || ready < size && want >= size {
            self.keep_until = second + self.keep_seconds;
        }
        let recent_want = self.wants.record(second.into(), want);
        let recent_size = self.sizes.record(second.into(), size);
        let most_shed = ((f64::from(recent_size) * self.rule.max_shrink) as u32).max(1);
        let least = if second < self.keep_until { size } else { recent_want.max(recent_size - most_shed).min(size) };
        Some(want.max(least).clamp(self.limits.min_replicas, self.limits.max_replicas))
    }
}
