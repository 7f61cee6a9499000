//! Demand as work, for commands that have no replica to learn the costs from.

use crate::{
    measure::{Lengths, ReplicaModel},
    units::{Demand, Series},
};

/// In requests of the mean lengths a second, at a usual engine's costs. A step whose tokens are not known has the
/// lengths of the last that are. `None` without tokens.
pub fn work_of(demand: &Demand) -> Option<Series> {
    let steps = 0..demand.requests.len();
    let lengths_at = |step| demand.lengths(step).map(|(input, output)| Lengths::new(input, output));
    let mean = Lengths::mean(steps.clone().filter_map(|step| lengths_at(step).zip(demand.requests.rate(step))))?;
    let engine = ReplicaModel::usual();
    let mut lengths = mean;
    Some(demand.requests.scaled(steps.map(|step| {
        lengths = lengths_at(step).unwrap_or(lengths);
        engine.full_rate(mean) / engine.full_rate(lengths)
    })))
}
