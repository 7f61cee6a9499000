//! The forecast term: the fleet that minimises replicas plus a price on expected lateness.
//!
//! One price for every hour spends the error budget where it saves the most. A sharp forecast is covered
//! to a high quantile, since that is cheap, and a vague one to a lower quantile.

use super::{Demand, Service, whole_replicas};

/// The log-odds that demand exceeds its P50, P90, P95 and P99.
const LOG_ODDS: [f64; 4] = [0.0, -2.197, -2.944, -4.595];

/// A fleet starts to run late a little short of its capacity, by an exponentially distributed share.
/// These are Gauss-Laguerre's points and weights for that distribution.
const SHORTFALLS: [(f64, f64); 4] = [(0.3225, 0.6032), (1.7458, 0.3574), (4.5366, 0.0389), (9.3951, 0.0005)];

/// Expected lateness at each size worth considering, in replicas' worth of late requests.
#[derive(Clone, Debug)]
pub(super) struct Risks(Vec<(u32, f32)>);

impl Risks {
    pub fn new(demand: Demand, service: &Service) -> Self {
        let tail = Tail::new(demand);
        let least = whole_replicas(demand.p50 / service.requests_per_second).clamp(1, crate::spec::MOST_REPLICAS);
        let mut risks = Vec::new();
        let mut replicas = least;
        while risks.len() < 64 {
            let size = f64::from(replicas);
            let steepness = service.steepness(size);
            let risk = SHORTFALLS.iter().map(|(shortfall, weight)| {
                let load = size * (-shortfall / steepness).exp();
                weight * load * tail.exceeds(load * service.requests_per_second)
            });
            let risk: f64 = risk.sum();
            risks.push((replicas, risk as f32));
            if risk < 1e-5 {
                break;
            }
            replicas += 1 + (replicas - least) / 8;
        }
        Self(risks)
    }

    /// `price` is how many replicas it is worth to spare one replica's load of requests from being late.
    pub fn best(&self, price: f64) -> u32 {
        let cost = |&(replicas, risk): &(u32, f32)| f64::from(replicas) + price * f64::from(risk);
        self.0.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).map_or(1, |best| best.0)
    }
}

/// The chance of exceeding a rate, with log-odds linear in its square root between the quantiles.
struct Tail([f64; 4]);

impl Tail {
    fn new(demand: Demand) -> Self {
        let mut roots = [demand.p50, demand.p90, demand.p95, demand.p99].map(|rate| rate.max(0.0).sqrt());
        for index in 1..roots.len() {
            roots[index] = roots[index].max(roots[index - 1] * 1.001 + 1e-9);
        }
        Self(roots)
    }

    fn exceeds(&self, rate: f64) -> f64 {
        let root = rate.sqrt();
        let upper = (1..3).find(|&index| root < self.0[index]).unwrap_or(3);
        let along = (root - self.0[upper - 1]) / (self.0[upper] - self.0[upper - 1]);
        let log_odds = LOG_ODDS[upper - 1] + along * (LOG_ODDS[upper] - LOG_ODDS[upper - 1]);
        (1.0 + (-log_odds).exp()).recip()
    }
}
