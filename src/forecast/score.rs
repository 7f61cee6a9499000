//! How good forecasts have been.

use super::Quantiles;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// Mean pinball loss over mean demand.
    pub loss: f64,
    /// The share of steps at or below P90.
    pub p90_coverage: f64,
    /// How many forecast steps were scored.
    pub forecasts: u64,
}

/// Running sums over scored steps.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub count: u64,
    pub weight: f64,
    pub demand: f64,
    pub pinball: f64,
    pub median_error: f64,
    pub covered: [f64; 4],
}

impl Tally {
    pub fn add(&mut self, forecast: Quantiles, actual: f64) {
        self.count += 1;
        self.weight += 1.0;
        self.demand += actual;
        self.pinball += forecast.pinball(actual);
        self.median_error += (actual - forecast.p50).abs();
        for (covered, quantile) in self.covered.iter_mut().zip(forecast.to_array()) {
            // An exact forecast must not count as short for having been through a square root.
            *covered += f64::from(actual <= quantile * (1.0 + 1e-5));
        }
    }

    /// Lets everything so far count for only `share` as much.
    pub fn fade(&mut self, share: f64) {
        let sums = [&mut self.weight, &mut self.demand, &mut self.pinball, &mut self.median_error];
        sums.into_iter().chain(&mut self.covered).for_each(|sum| *sum *= share);
    }

    pub fn score(&self) -> Option<Score> {
        (self.count > 0).then(|| Score {
            // Without any demand there is nothing to be relative to.
            loss: self.pinball / if self.demand > 0.0 { self.demand } else { self.weight },
            p90_coverage: self.covered[1] / self.weight,
            forecasts: self.count,
        })
    }
}
