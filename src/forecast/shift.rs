//! Follows a level shift that the models do not believe in.
//!
//! A model fitted to steady demand has learned that departures pass, and the blend takes a quarter of
//! an hour to find that it is wrong.

use std::collections::VecDeque;

use super::Quantiles;
use super::features::Past;
use crate::units::Sample;

/// How many steps in a row must miss on the same side.
const RUN: usize = 4;
/// By how many times the usual loss. With normal errors that is over four standard deviations.
const FAR: f64 = 20.0;

/// The last few medians for the very next step, by its Unix second.
#[derive(Clone, Debug, Default)]
pub struct ShiftWatch(VecDeque<(i64, f64)>);

impl ShiftWatch {
    /// Moves the forecast from second `now` by the least of the latest errors, if all were far out.
    pub fn correct(&mut self, past: &Past, now: i64, usual_loss: f64, steps: &mut [Quantiles]) {
        let (start, step) = (past.series().start().as_second(), past.step_seconds());
        self.0.retain(|(second, _)| (now - RUN as i64 * step..now).contains(second));
        let error = |&(second, median): &(i64, f64)| match past.observed((second - start).div_euclid(step)) {
            Sample::Measured(rate) => rate - median,
            Sample::AtLeast(rate) => (rate - median).max(0.0),
            Sample::Missing => 0.0,
        };
        let agreed = |a: f64, b: f64| if a * b <= 0.0 { 0.0 } else { a.abs().min(b.abs()).copysign(a) };
        let shift = self.0.iter().map(error).reduce(agreed).filter(|_| self.0.len() == RUN).unwrap_or(0.0);

        self.0.push_back((now, steps[0].p50));
        if shift.abs() > FAR * usual_loss {
            for quantiles in steps {
                *quantiles = quantiles.to_array().map(|rate| (rate + shift).max(0.0)).into();
            }
        }
    }
}
