//! What a forecast is.

use jiff::{SignedDuration, Timestamp};

/// The probabilities of the four quantiles.
pub const LEVELS: [f64; 4] = [0.5, 0.9, 0.95, 0.99];

/// The arrival rate in one step, in requests a second. Never negative, and in order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quantiles {
    pub p50: f64,
    pub p90: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Quantiles {
    pub fn to_array(self) -> [f64; 4] {
        [self.p50, self.p90, self.p95, self.p99]
    }

    pub fn scaled(self, factor: f64) -> Self {
        self.to_array().map(|rate| rate * factor).into()
    }

    /// The mean pinball loss at P50, P90 and P95. P99 is left out: too few steps exceed it to rank
    /// models by.
    pub fn pinball(self, actual: f64) -> f64 {
        let losses = self.to_array().into_iter().zip(LEVELS).take(3).map(|(quantile, level)| {
            let error = actual - quantile;
            (level * error).max((level - 1.0) * error)
        });
        losses.sum::<f64>() / 3.0
    }

    pub(super) fn from_roots(roots: Roots) -> Self {
        let mut floor = 0.0_f32;
        Self::from(roots.map(|root| {
            floor = floor.max(root);
            f64::from(floor).powi(2)
        }))
    }
}

impl From<[f64; 4]> for Quantiles {
    fn from([p50, p90, p95, p99]: [f64; 4]) -> Self {
        Self { p50, p90, p95, p99 }
    }
}

/// Quantiles of the rate's square root, as the models give them. Below zero means zero.
pub(super) type Roots = [f32; 4];

/// The steps from `start`, which is the first that the forecaster had not seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub start: Timestamp,
    pub step: SignedDuration,
    pub steps: Vec<Quantiles>,
}

impl Forecast {
    pub fn time_at(&self, index: usize) -> Timestamp {
        self.start + self.step * index as i32
    }

    pub fn end(&self) -> Timestamp {
        self.time_at(self.steps.len())
    }

    pub fn at(&self, time: Timestamp) -> Option<Quantiles> {
        let index = time.duration_since(self.start).as_secs().div_euclid(self.step.as_secs());
        self.steps.get(usize::try_from(index).ok()?).copied()
    }
}

/// How many steps it takes to cover `span`; at least one.
pub fn steps_in(span: SignedDuration, step: SignedDuration) -> usize {
    span.as_secs().unsigned_abs().div_ceil(step.as_secs().unsigned_abs()).max(1) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pinball_charges_more_for_falling_short() {
        let flat = Quantiles::from([10.0; 4]);
        assert!((flat.pinball(13.0) - (0.5 + 0.9 + 0.95)).abs() < 1e-12);
        assert!((flat.pinball(7.0) - (0.5 + 0.1 + 0.05)).abs() < 1e-12);
    }

    #[test]
    fn roots_become_ordered_rates_that_are_never_negative() {
        assert_eq!(Quantiles::from_roots([-2.0, 3.0, 2.0, f32::NAN]), [0.0, 9.0, 9.0, 9.0].into());
    }
}
