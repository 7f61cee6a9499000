//! The forecast term: the fleet that minimises replicas plus a price on expected lateness.
//!
//! One price for every hour spends the error budget where it saves the most. A sharp forecast is covered
//! to a high quantile, since that is cheap, and a vague one to a lower quantile.

use super::{Demand, Service, whole_replicas};
use crate::spec::MOST_REPLICAS;

/// A replica is kept at this many times the price at which it would be ordered, or it would come and go.
const KEEP_FACTOR: f64 = 3.5;

/// Errors are taken as logistic, and these are the log-odds of exceeding the P90. The forecaster's own
/// P95 and P99 rest on too few misses: sizing by them cost more.
const LOG_ODDS_PER_SPREAD: f64 = 2.197;

/// A fleet starts to run late a little short of its capacity, by an exponentially distributed share.
/// These are Gauss-Laguerre's points and weights for that distribution.
const SHORTFALLS: [(f64, f64); 4] = [(0.3225, 0.6032), (1.7458, 0.3574), (4.5366, 0.0389), (9.3951, 0.0005)];

/// A minute slightly over capacity is absorbed by the wait that the objective allows. Errors last about
/// this long, so the wait is spread over it.
const OVERLOAD_SECONDS: f64 = 250.0;

/// Lateness counts with this power of the load. At 1, quiet hours would be given up to pay for busy ones.
const LOAD_WEIGHT: f64 = 2.0 / 3.0;

/// Expected lateness at each size worth considering. None is below the median demand.
#[derive(Clone, Debug)]
pub(super) struct Risks(Vec<(u32, f32)>);

impl Risks {
    pub fn new(demand: Demand, service: &Service) -> Self {
        let least = whole_replicas(demand.expected_rate() / service.requests_per_second).clamp(1, MOST_REPLICAS);
        let absorbed = (service.wait_seconds / OVERLOAD_SECONDS).min(0.1);
        let mut risks = Vec::new();
        let mut replicas = least;
        loop {
            let size = f64::from(replicas);
            let steepness = service.steepness(size);
            let risk = SHORTFALLS.iter().map(|(shortfall, weight)| {
                let load = size * (1.0 + absorbed) * (-shortfall / steepness).exp();
                let spreads = ((load * service.requests_per_second).sqrt() - demand.median) / demand.spread();
                weight * load.powf(LOAD_WEIGHT) / (1.0 + (spreads * LOG_ODDS_PER_SPREAD).exp())
            });
            let risk: f64 = risk.sum();
            risks.push((replicas, risk as f32));
            if risk < 1e-9 || replicas >= MOST_REPLICAS {
                return Self(risks);
            }
            replicas += 1 + (replicas - least) / 8;
        }
    }

    /// The size to go to from `size`.
    pub fn choose(&self, price: f64, size: u32) -> u32 {
        self.best(price).max(size.min(self.best(price * KEEP_FACTOR)))
    }

    fn best(&self, price: f64) -> u32 {
        let cost = |&(replicas, risk): &(u32, f32)| f64::from(replicas) + price * f64::from(risk);
        self.0.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).map_or(1, |best| best.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVICE: Service = Service { concurrency: 16.0, requests_per_second: 1.6, wait_seconds: 5.0 };

    #[test]
    fn a_sharp_forecast_is_covered_to_a_higher_quantile_than_a_vague_one() {
        let margin = |p90: f64| {
            let replicas = Risks::new(Demand::new(320.0, p90), &SERVICE).choose(40.0, 0);
            (f64::from(replicas) * 1.6 - 320.0) / (p90 - 320.0)
        };
        assert!(margin(340.0) > 1.0 && margin(340.0) > margin(480.0) + 0.3, "{} {}", margin(340.0), margin(480.0));
    }

    #[test]
    fn a_replica_that_would_not_be_ordered_may_still_be_kept() {
        let risks = Risks::new(Demand::new(32.0, 40.0), &SERVICE);
        let (ordered, kept) = (risks.choose(5.0, 0), risks.choose(5.0, 100));
        assert!(kept >= ordered + 2);
        assert_eq!(risks.choose(5.0, ordered + 1), ordered + 1);
    }

    #[test]
    fn at_no_price_does_the_fleet_fall_below_the_median() {
        assert_eq!(Risks::new(Demand::new(32.0, 90.0), &SERVICE).choose(0.0, 0), 20);
    }
}
