//! A fleet and a rule in a closed loop, advanced a tick at a time.

use super::{Load, Minute, Rule, SimulatedFleet, SimulatedPool, TICK_SECONDS, TICKS_PER_MINUTE, Totals};
use crate::measure::Observation;

/// What a tick showed the rule, and what then happened in it.
#[derive(Clone, Debug)]
pub struct Tick {
    pub observation: Observation,
    pub totals: Totals,
}

/// What happened in one minute. Levels are means over its ticks.
#[derive(Clone, Debug, Default)]
pub struct MinuteRecord {
    pub totals: Totals,
    pub totals_by_pool: Vec<Totals>,
    pub waiting: f64,
    pub ready: f64,
    pub starting: f64,
    pub last_observation: Observation,
}

impl MinuteRecord {
    /// To be called after each tick.
    pub(super) fn add_levels(&mut self, fleet: &SimulatedFleet) {
        let weight = (TICKS_PER_MINUTE as f64).recip();
        self.waiting += weight * fleet.waiting() as f64;
        self.ready += weight * f64::from(fleet.ready());
        self.starting += weight * f64::from(fleet.asked() - fleet.ready());
    }
}

impl SimulatedFleet {
    pub(super) fn follow_supply(&mut self, minute: &Minute) {
        self.pools.iter_mut().for_each(|pool| pool.gpus_available = minute.gpus_available);
    }
}

#[derive(Debug)]
pub struct Simulation<R> {
    pub fleet: SimulatedFleet,
    pub rule: R,
}

impl<R: Rule> Simulation<R> {
    /// Runs for 15 seconds.
    pub fn tick(&mut self, load: impl Into<Load>) -> Tick {
        let observation = self.fleet.observe();
        let totals = self.tick_showing(&observation, load.into());
        Tick { observation, totals }
    }

    /// The same, with the rule being shown this observation.
    pub fn tick_showing(&mut self, observation: &Observation, load: Load) -> Totals {
        let before = self.fleet.totals();
        for _ in 0..TICK_SECONDS {
            self.rule.act(observation, &mut self.fleet);
            self.fleet.run_second(load);
        }
        self.fleet.totals().since(before)
    }

    pub fn run_minute(&mut self, minute: &Minute) -> MinuteRecord {
        self.fleet.follow_supply(minute);
        let pools_before: Vec<Totals> = self.fleet.pools.iter().map(SimulatedPool::totals).collect();
        let mut record = MinuteRecord::default();
        for _ in 0..TICKS_PER_MINUTE {
            let tick = self.tick(minute.load);
            record.totals = record.totals + tick.totals;
            record.last_observation = tick.observation;
            record.add_levels(&self.fleet);
        }
        let pools = self.fleet.pools.iter().zip(pools_before);
        record.totals_by_pool = pools.map(|(pool, before)| pool.totals().since(before)).collect();
        record
    }
}
