//! What a replica can do with the requests of the moment, for peers that are given a perfect profile of the engine.

use super::Conditions;
use crate::{
    measure::{Observation, ReplicaReading},
    simulate::{Engine, MeanLength},
};

/// How far each tick's lengths move the estimate.
const SMOOTHING: f64 = 0.1;

#[derive(Clone, Debug)]
pub(super) struct Profile {
    engine: Engine,
    length: MeanLength,
}

impl Profile {
    pub fn new(conditions: Conditions) -> Self {
        let opening = conditions.scenario.minutes[0].load.length;
        Self { engine: *conditions.blueprint.engine(), length: opening.unwrap_or(conditions.blueprint.lengths.mean()) }
    }

    /// Follows the lengths that the replicas report. To be called once a tick.
    pub fn follow(&mut self, scraped: &Observation) {
        let sum =
            |rate: fn(&ReplicaReading) -> Option<f64>| scraped.pools[0].replicas.iter().filter_map(rate).sum::<f64>();
        let completed = sum(|replica| replica.completed_per_second);
        if completed > 0.0 {
            let input = sum(|replica| replica.input_tokens_per_second) / completed;
            let output = sum(|replica| replica.output_tokens_per_second) / completed;
            self.length.input += SMOOTHING * (input - self.length.input);
            self.length.output += SMOOTHING * (output - self.length.output);
        }
    }

    /// In requests a second.
    pub fn capacity(&self) -> f64 {
        self.engine.capacity(self.length)
    }

    pub fn full_batch(&self) -> f64 {
        self.engine.full_batch(self.length)
    }
}
