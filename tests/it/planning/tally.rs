//! Judges lateness against the objective of 1%.

/// Requests and late requests, a tick at a time.
#[derive(Default)]
pub struct Tally(Vec<(f64, f64)>);

impl Tally {
    pub fn add(&mut self, arrived: f64, late: f64) {
        self.0.push((arrived, late));
    }

    pub fn share(&self) -> f64 {
        let (arrived, late) = sums(&self.0);
        late / arrived
    }

    /// Fails above 1% by more than one standard error. Misses come in spells, so that is taken over eight stretches. It
    /// counts up to 0.3 points, or one bad spell would excuse itself.
    #[track_caller]
    pub fn assert_within_objective(&self, case: &str) {
        let (share, arrived) = (self.share(), sums(&self.0).0);
        let stretches = self.0.chunks(self.0.len().div_ceil(8)).map(sums);
        let variance: f64 = stretches.map(|(arrived, late)| (late - share * arrived).powi(2)).sum();
        let noise = (variance.sqrt() / arrived).min(0.003);
        assert!(share <= 0.01 + noise, "{case}: {:.2}% late, give or take {:.2}", 100.0 * share, 100.0 * noise);
    }
}

fn sums(ticks: &[(f64, f64)]) -> (f64, f64) {
    ticks.iter().fold((0.0, 0.0), |(arrived, late), tick| (arrived + tick.0, late + tick.1))
}
