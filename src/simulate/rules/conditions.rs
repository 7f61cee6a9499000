//! What every rule in a comparison meets alike.

use super::{Foresail, Rule};
use crate::{
    actuate::HpaLimits,
    scaler::Scaler,
    simulate::{Blueprint, Minute, Scenario, SimulatedFleet, Simulation},
    spec::{CapacityType, Settings},
};

/// A run opens with a fleet that the first minutes keep this busy.
const OPENING_UTILISATION: f64 = 0.7;
const OPENING_MINUTES: usize = 15;

/// Peers are told the truth about the engine, and Foresail only what `settings` state.
#[derive(Clone, Copy, Debug)]
pub struct Conditions<'a> {
    pub scenario: &'a Scenario,
    pub blueprint: &'a Blueprint,
    pub settings: &'a Settings,
}

impl Conditions<'_> {
    /// At the start of the scenario's warm-up.
    pub fn simulation<R: Rule>(self, rule: R) -> Simulation<R> {
        Simulation { fleet: self.fleet(), rule }
    }

    pub fn fleet(self) -> SimulatedFleet {
        SimulatedFleet::new(self.blueprint, self.scenario.start(), &self.opening_sizes())
    }

    /// The real core, with the scenario's history.
    pub fn foresail(self) -> Foresail {
        let mut scaler = Scaler::new(self.settings.clone());
        scaler.merge_history(&self.scenario.history);
        Foresail::new(scaler, self.blueprint)
    }

    /// In full replicas.
    pub fn peak_work(self) -> f64 {
        self.scenario.quantile(1.0, |load| self.blueprint.replicas_filled_by(load))
    }

    pub(super) fn highest_work(self, minutes: &[Minute]) -> f64 {
        minutes.iter().map(|minute| self.blueprint.replicas_filled_by(minute.load)).fold(0.0, f64::max)
    }

    pub(super) fn limits(self) -> HpaLimits {
        HpaLimits::open(self.settings.min_replicas, self.settings.min_replicas, self.settings.max_replicas)
    }

    pub fn replicas_for(self, work: f64, utilisation: f64) -> u32 {
        ((work / utilisation).ceil() as u32).clamp(self.settings.min_replicas.max(1), self.settings.max_replicas)
    }

    /// Reserved pools fill first, then on-demand, then spot.
    fn opening_sizes(self) -> Vec<u32> {
        let opening = &self.scenario.minutes[..OPENING_MINUTES.min(self.scenario.minutes.len())];
        let mut work = self.highest_work(opening);
        let mut sizes = vec![0; self.settings.pools.len()];
        for capacity_type in CapacityType::ALL {
            for (index, pool) in self.settings.pools.iter().enumerate() {
                let placed: u32 = sizes.iter().sum();
                if pool.capacity_type != capacity_type || placed > 0 && work <= 0.0 {
                    continue;
                }
                let capacity = self.blueprint.pools[index].engine.capacity(self.blueprint.lengths.mean());
                let work_per_replica = OPENING_UTILISATION * capacity / self.blueprint.capacity();
                let room = pool.max_replicas.min(self.settings.max_replicas - placed);
                sizes[index] = self.replicas_for(work, work_per_replica).min(room);
                work -= f64::from(sizes[index]) * work_per_replica;
            }
        }
        sizes
    }
}
