//! Rules whose sizes are settled beforehand.

use super::{Conditions, PeerSettings, WorkloadRule};
use crate::{measure::Observation, simulate::SimulatedFleet};

#[derive(Clone, Copy, Debug)]
pub struct Constant(pub u32);

impl WorkloadRule for Constant {
    fn replicas(&mut self, _: &Observation, _: &SimulatedFleet) -> Option<u32> {
        Some(self.0)
    }
}

/// Knows all the coming work, though not the luck of the arrivals or of a start-up.
#[derive(Clone, Debug)]
pub(super) struct Foresight {
    size_by_minute: Vec<u32>,
}

impl Foresight {
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        let minutes = &conditions.scenario.minutes;
        let startup = conditions.blueprint.pools[0].startup;
        let lead =
            if settings.cautious { startup.minutes_for_slowest() } else { startup.mean().as_mins() as usize + 1 };
        let size = |now: usize| {
            let window = now.saturating_sub(settings.hold_minutes as usize)..(now + lead).min(minutes.len());
            conditions.replicas_for(conditions.highest_work(&minutes[window]), settings.target)
        };
        Self { size_by_minute: (0..minutes.len()).map(size).collect() }
    }
}

impl WorkloadRule for Foresight {
    fn replicas(&mut self, _: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        self.size_by_minute.get(fleet.second() as usize / 60).copied()
    }
}
