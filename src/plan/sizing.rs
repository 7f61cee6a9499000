//! The forecast term: the fleet that minimises replicas plus a price on expected lateness.
//!
//! One price for every hour spends the error budget where it saves the most. A sharp forecast is covered to a high
//! quantile, since that is cheap, and a vague one to a lower quantile.

use super::{LeadTime, Supply, outlook::Estimate, supply::first_from, whole_units};
use crate::{tuning, units::Work};

/// Errors are taken as logistic, and these are the log-odds of exceeding the P90. The forecaster's own P95 and P99
/// rest on too few misses: sizing by them cost more.
const LOG_ODDS_PER_SPREAD: f64 = 2.197;

/// One load to be ready for, on one kind of fleet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Risk<'a> {
    supply: &'a Supply,
    load: Estimate,
    /// No price takes the fleet below the median.
    pub least: u32,
    /// What a late share of 1 would count as, in units' worth of requests.
    pub weight: f64,
}

impl<'a> Risk<'a> {
    pub fn new(supply: &'a Supply, load: Estimate, peak: Work) -> Self {
        let replicas = load.at_spreads(1.0) / supply.unit * supply.replicas_per_unit;
        Self {
            supply,
            load,
            least: whole_units(peak / supply.unit).max(1),
            weight: replicas.powf(tuning::LOAD_WEIGHT) / supply.replicas_per_unit,
        }
    }

    /// Requests are late when the forecast errs, and by chance at any load. Each has log-odds of its own, and the
    /// two sources of doubt add as variances do.
    pub fn late_share(&self, units: u32) -> f64 {
        let share = |(knee, steepness): (Work, f64)| {
            let by_forecast = (knee.0.sqrt() - self.load.median_root) / self.load.spread() * LOG_ODDS_PER_SPREAD;
            let by_chance = steepness * (knee / self.load.median()).ln();
            let log_odds = (by_forecast.powi(-2) + by_chance.powi(-2)).sqrt().recip().copysign(by_forecast);
            (1.0 + log_odds.exp()).recip()
        };
        self.supply.knees(units).map(share).fold(0.0, f64::max)
    }

    fn is_enough(&self, units: u32, price: f64) -> bool {
        let share = self.late_share(units);
        share < 0.5 && price * self.weight * (share - self.late_share(units + 1)) < 1.0
    }
}

/// The size to go to from `size`. A running unit is kept at a higher price than a new one is ordered at, since to be
/// wrong about it costs a start-up.
pub(super) fn choose(to_order: &Risk, to_keep: &Risk, size: u32, price: f64, lead_time: LeadTime) -> u32 {
    if size < to_order.least || !to_order.is_enough(size, price) {
        return first_from(to_order.least.max(size + 1), |units| to_order.is_enough(units, price));
    }
    // One that is let go is still paid for while it finishes, which counts where requests are long.
    let drain = if to_keep.supply.has_long_requests() { to_keep.supply.service_seconds } else { 0.0 };
    let keeping_price = price * (1.0 + (lead_time.startup.as_secs_f64() + drain) / tuning::STARTUP_WORTH);
    if size <= to_keep.least || !to_keep.is_enough(size - 1, keeping_price) {
        return size;
    }
    let kept = first_from(to_keep.least, |units| to_keep.is_enough(units, keeping_price));
    first_from(kept, |units| to_order.is_enough(units, price)).min(size)
}
