//! Steers the price of lateness by how fast the error budget is being spent.

use jiff::{SignedDuration, Timestamp};

use super::calibration::{HIGHEST, LOWEST, usual_price};
use crate::spec::Bound;

const DAY_SECONDS: f64 = 86_400.0;
/// A day's allowance of debt widens the margin by about this share.
const GAIN: f64 = 0.18;
const DEBT_MEMORY_SECONDS: f64 = 10.0 * DAY_SECONDS;

/// The share of late requests to steer for: inside the objective, since a week's share is noisy.
pub(super) fn aim(attainment: f64) -> f64 {
    0.88 * (1.0 - attainment)
}

/// The one figure for lateness: the share of requests that missed the worst-kept bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lateness {
    pub share: f64,
    pub bound: Bound,
    /// About how much traffic the share is taken over. It grows to a day, and older requests fade.
    pub window: SignedDuration,
    /// The last reading that counted.
    pub measured_at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    /// Requests, late requests and seconds seen, each fading over about a day.
    pub requests: f64,
    pub late: f64,
    pub seconds: f64,
    /// Late requests beyond the aim, in days' allowances. Negative when some are saved up.
    pub debt: f64,
}

impl Budget {
    /// However bad an incident was, it is paid for with a bounded margin for a bounded time.
    pub const DEBT: std::ops::RangeInclusive<f64> = -2.0..=3.0;

    pub(super) fn record(&mut self, rate: f64, late_rate: f64, seconds: f64, attainment: f64) {
        let kept = (-seconds / DAY_SECONDS).exp();
        self.requests = self.requests * kept + rate * seconds;
        self.late = self.late * kept + late_rate * seconds;
        self.seconds = self.seconds * kept + seconds;
        // A quiet service needs a few late requests before they say anything.
        let allowance = (aim(attainment) * self.requests / self.seconds * DAY_SECONDS).max(10.0);
        let overspent = (late_rate - aim(attainment) * rate) * seconds / allowance;
        let debt = self.debt * (-seconds / DEBT_MEMORY_SECONDS).exp() + overspent;
        self.debt = debt.clamp(*Self::DEBT.start(), *Self::DEBT.end());
    }

    /// The margin grows with the logarithm of the price, so that is what the debt scales.
    pub(super) fn steer(&self, price: f64, attainment: f64) -> f64 {
        let usual = usual_price(attainment);
        let margin = ((price / usual).ln() - LOWEST).max(1.0);
        usual * (LOWEST + margin * (GAIN * self.debt).exp()).min(HIGHEST).exp()
    }

    pub fn late_share(&self) -> Option<f64> {
        (self.requests >= 1.0).then(|| (self.late / self.requests).min(1.0))
    }
}
