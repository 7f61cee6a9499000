//! The spare that rides out interruptions.
//!
//! A spare is cheap while another zone has spot and dear when it must be on-demand, and it is worth most just after an
//! interruption. So the error budget is not spent evenly. Replicas are added or moved while the lateness that they are
//! expected to prevent is worth more than they cost, at the same price of lateness as the plan's own margin.

use super::{Offer, Requirement, interruptions::Risk, mix::capacity};
use crate::{tuning, units::Work};

/// A replica that is yet to start must be worth this much more than one that is there, or the spare would flap.
const STARTUP_PREMIUM: f64 = 0.5;
/// A large fleet changes by several replicas at a time, so that about this many changes rebuild all of it.
const STEPS: u32 = 24;

pub(super) struct Exposure {
    pub risk: Risk,
    pub startup_hours: f64,
    pub placed: u32,
}

pub(super) struct Hedge<'a> {
    pub exposures: &'a [Exposure],
    /// The share of bursts that take from every spot pool.
    pub common_share: f64,
    pub wanted: &'a Requirement,
    pub load: f64,
    pub price_of_lateness: Work,
}

impl Hedge<'_> {
    /// Takes the best single change for as long as one pays. The score is convex, so that ends near its least.
    pub fn protect(&self, offers: &[Offer], mut mix: Vec<u32>) -> Vec<u32> {
        // The plan's margin is bought in the dearest pool in use, which turns its price into money.
        let in_use = offers.iter().zip(&mix).filter(|(_, count)| **count > 0);
        let dearest = in_use.map(|(offer, _)| offer.cost / offer.capacity).fold(0.0, f64::max);
        let price = self.price_of_lateness.0 * dearest;
        let score = |mix: &[u32]| self.cost(offers, mix) + price * self.late_share(offers, mix);
        let step = mix.iter().sum::<u32>().div_ceil(STEPS);
        let mut least = score(&mix);
        while self.late_share(offers, &mix) > 0.0 {
            let mut best = None;
            for to in (0..mix.len()).filter(|to| offers[*to].limit > 0) {
                for from in (0..mix.len()).filter(|from| offers[*from].spot && *from != to).map(Some).chain([None]) {
                    let count = step.min(offers[to].limit - mix[to]).min(from.map_or(step, |from| mix[from]));
                    if count == 0 {
                        continue;
                    }
                    shift(&mut mix, from, Some(to), count);
                    if let Some(score) =
                        self.is_allowed(offers, &mix).then(|| score(&mix)).filter(|it| *it < least - 1e-9)
                    {
                        (least, best) = (score, Some((from, to, count)));
                    }
                    shift(&mut mix, Some(to), from, count);
                }
            }
            let Some((from, to, count)) = best else { break };
            shift(&mut mix, from, Some(to), count);
        }
        mix
    }

    fn cost(&self, offers: &[Offer], mix: &[u32]) -> f64 {
        let cost = |((offer, exposure), count): ((&Offer, &Exposure), &u32)| {
            offer.cost * (f64::from(*count) + STARTUP_PREMIUM * f64::from(count.saturating_sub(exposure.placed)))
        };
        offers.iter().zip(self.exposures).zip(mix).map(cost).sum()
    }

    /// The expected share of late requests.
    pub fn late_share(&self, offers: &[Offer], mix: &[u32]) -> f64 {
        let spot = spot_capacity(offers, mix);
        if self.load <= 0.0 || spot <= 0.0 {
            return 0.0;
        }
        let headroom = (capacity(offers, mix) - self.load).max(0.0);
        let unserved = |((offer, exposure), count): ((&Offer, &Exposure), &u32)| {
            let own = offer.capacity * f64::from(*count);
            let alone = exposure.risk.lost_beyond(own, headroom);
            // A common shock is one burst, so each pool answers for its part of it.
            let with_the_others = exposure.risk.lost_beyond(spot, headroom) * own / spot;
            exposure.startup_hours * (alone + self.common_share * (with_the_others - alone))
        };
        let unserved: f64 = offers.iter().zip(self.exposures).zip(mix).map(unserved).sum();
        unserved / (self.load * tuning::OVERLOAD_FOR_A_STARTUP)
    }

    fn is_allowed(&self, offers: &[Offer], mix: &[u32]) -> bool {
        let (spot, all) = (spot_capacity(offers, mix), capacity(offers, mix));
        all >= self.wanted.capacity - 1e-9
            && spot <= all * self.wanted.spot_share + 1e-9
            && mix.iter().sum::<u32>() <= self.wanted.max_replicas
    }
}

fn spot_capacity(offers: &[Offer], mix: &[u32]) -> f64 {
    let spot = offers.iter().zip(mix).filter(|(offer, _)| offer.spot);
    spot.map(|(offer, count)| offer.capacity * f64::from(*count)).sum()
}

fn shift(mix: &mut [u32], from: Option<usize>, to: Option<usize>, count: u32) {
    if let Some(from) = from {
        mix[from] -= count;
    }
    if let Some(to) = to {
        mix[to] += count;
    }
}
