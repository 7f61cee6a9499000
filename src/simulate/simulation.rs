//! A fleet and a rule in a closed loop, advanced a tick at a time.

use jiff::{SignedDuration, Timestamp};

use super::{
    TICK_SECONDS,
    fleet::{Fleet, FleetModel, Totals},
    monitoring::Monitoring,
    rules::Rule,
};
use crate::measure::Observation;

/// What a tick showed the rule, and what then happened in it.
#[derive(Clone, Debug)]
pub struct Tick {
    pub observation: Observation,
    pub totals: Totals,
}

#[derive(Debug)]
pub struct Simulation<R> {
    pub fleet: Fleet,
    pub rule: R,
    start: Timestamp,
    monitoring: Monitoring,
}

impl<R: Rule> Simulation<R> {
    pub fn new(model: &FleetModel, rule: R, start: Timestamp, ready: u32) -> Self {
        Self { fleet: Fleet::new(model, ready), rule, start, monitoring: Monitoring::new(model.scrape_delay) }
    }

    pub fn now(&self) -> Timestamp {
        self.start + SignedDuration::from_secs(self.fleet.second().into())
    }

    /// Runs for 15 seconds, with `rate` requests arriving in each on average.
    pub fn tick(&mut self, rate: f64) -> Tick {
        let before = self.fleet.totals();
        let observation = self.monitoring.observe(self.now(), &mut self.fleet);
        for _ in 0..TICK_SECONDS {
            if let Some(replicas) = self.rule.act(&observation, &self.fleet) {
                self.fleet.scale_to(replicas);
            }
            self.fleet.run_second(rate);
            self.monitoring.scrape_if_due(&mut self.fleet);
        }
        Tick { observation, totals: self.fleet.totals().since(before) }
    }
}
