//! Raises a forecast for the events that the user has announced.
//!
//! Until an event begins, its factor multiplies the forecast. From then on the models follow what really comes. They
//! do not learn from it and so expect it to pass, which is why the present level is a floor. A crowd may be late, so the
//! announced level is one too, and sinks.

use std::ops::Range;

use super::{Quantiles, explanation::mean, features::Past};
use crate::tuning;

/// The level before an event is the mean over this long.
const SECONDS_BEFORE: i64 = 900;
/// The present level is the mean over this long.
const SECONDS_OF_PRESENT: i64 = 180;
/// After this many half-lives, the floor is gone.
const HALF_LIVES: f64 = 5.0;

/// `steps` start at `origin`.
pub fn apply(past: &Past, origin: i64, steps: &mut [Quantiles]) {
    for (event, factor) in past.events().iter().filter(|(event, _)| event.contains(&origin)) {
        let Some(floor) = floor(past, event, *factor, origin) else { continue };
        for quantiles in within(event, origin, steps).filter(|quantiles| quantiles.p50 < floor) {
            let rise = floor - quantiles.p50;
            *quantiles = quantiles.to_array().map(|rate| rate + rise).into();
        }
    }
    let is_unseen = |event: &Range<i64>| origin <= event.start;
    for (event, factor) in past.events().iter().filter(|(event, _)| is_unseen(event)) {
        for quantiles in within(event, origin, steps) {
            *quantiles = quantiles.scaled(*factor);
        }
    }
}

fn within<'a>(event: &Range<i64>, origin: i64, steps: &'a mut [Quantiles]) -> impl Iterator<Item = &'a mut Quantiles> {
    (origin..).zip(steps).filter(|(at, _)| event.contains(at)).map(|(_, quantiles)| quantiles)
}

/// For an event that has begun.
fn floor(past: &Past, event: &Range<i64>, factor: f64, origin: i64) -> Option<f64> {
    if factor <= 1.0 || origin == event.start {
        return None;
    }
    let step = past.step_seconds();
    let level_before =
        |end: i64, seconds: i64| mean((end - (seconds / step).max(1)..end).filter_map(|at| past.observed(at).rate()));
    let half_lives = ((origin - event.start) * step) as f64 / tuning::EVENT_HALF_LIFE;
    let usual = level_before(event.start, SECONDS_BEFORE).filter(|_| half_lives <= HALF_LIVES);
    let announced = usual.map(|level| level * (1.0 + (factor - 1.0) * (-half_lives).exp2()));
    announced.into_iter().chain(level_before(origin, SECONDS_OF_PRESENT)).reduce(f64::max)
}
