//! Means that forget.

/// How far a mean with this memory moves towards a sample that stands for `elapsed`, in the same unit.
pub fn smoothing(elapsed: f64, memory: f64) -> f64 {
    -(-elapsed / memory).exp_m1()
}

/// A ratio of two sums that fade alike, so that it is unbiased from its first sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FadingRatio {
    pub total: f64,
    pub count: f64,
}

impl FadingRatio {
    /// `forgotten` is the share of the past that this sample displaces.
    pub fn add(&mut self, total: f64, count: f64, forgotten: f64) {
        self.total = self.total * (1.0 - forgotten) + total;
        self.count = self.count * (1.0 - forgotten) + count;
    }

    pub fn value(self) -> Option<f64> {
        (self.count > 1e-9).then(|| self.total / self.count)
    }
}

/// Whether a condition has held without a break, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Streak(f64);

impl Streak {
    /// Returns the seconds for which it has now held.
    pub fn record(&mut self, holds: bool, elapsed: f64) -> f64 {
        self.0 = if holds { self.0 + elapsed } else { 0.0 };
        self.0
    }
}
