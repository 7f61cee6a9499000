//! What to ask of each workload on the way to the cheapest mix.

use super::{
    Offer, PoolFacts, Requirement,
    mix::{ROUNDING, capacity, cheapest_first, replicas_for},
};

pub(super) struct Move<'a> {
    pub pools: &'a [PoolFacts<'a>],
    pub offers: &'a [Offer],
    pub wanted: &'a Requirement,
    pub load: f64,
    pub settled: &'a [u32],
}

impl<'a> Move<'a> {
    /// When `maxReplicas` leaves no room for everything, what serves comes first, then the mix, its cover, and last the
    /// orders that are `standing` with unavailable pools. But a fleet that is full of replicas too slow for the plan
    /// would stay so for ever, and then the mix comes first.
    pub fn order(&self, standing: &[u32]) -> Vec<u32> {
        let ranking = cheapest_first(self.offers);
        let covered = self.with_cover(&ranking);
        let [serving, placed] =
            [PoolFacts::staying, PoolFacts::placed].map(|it| self.still_needed(it, &covered, &ranking));
        let unbroken = self.in_turn([&serving, self.settled, &placed, &covered, standing], &ranking);
        let lacking = self.wanted.capacity.min(capacity(self.offers, self.settled)) - capacity(self.offers, &unbroken);
        if lacking > ROUNDING {
            self.in_turn([self.settled, &serving, &placed, &covered, standing], &ranking)
        } else {
            unbroken
        }
    }

    fn in_turn(&self, claims: [&[u32]; 5], ranking: &[usize]) -> Vec<u32> {
        let mut order = vec![0; self.pools.len()];
        for lasting in claims {
            for &index in ranking {
                self.raise(&mut order, index, lasting[index]);
            }
        }
        order
    }

    /// A workload replaces a pod only once it is gone, so counting those under notice on top orders their replacements.
    fn raise(&self, order: &mut [u32], index: usize, lasting: u32) {
        let pool = &self.pools[index];
        let slots = self.wanted.max_replicas.saturating_sub(order.iter().sum());
        order[index] += (lasting + pool.under_notice).min(pool.max_replicas).saturating_sub(order[index]).min(slots);
    }

    /// Spot that has been asked for may never come, so the present traffic is not left waiting on it.
    fn with_cover(&self, ranking: &[usize]) -> Vec<u32> {
        let sure = |(pool, count): (&PoolFacts, &u32)| {
            pool.throughput.0 * f64::from(if pool.is_spot() { pool.staying() } else { *count })
        };
        let mut missing = self.load - self.pools.iter().zip(self.settled).map(sure).sum::<f64>();
        let mut counts = self.settled.to_vec();
        for &index in ranking.iter().filter(|index| !self.offers[**index].spot) {
            let Offer { capacity, limit, .. } = self.offers[index];
            let added = replicas_for(missing, capacity).min(limit.saturating_sub(counts[index]));
            counts[index] += added;
            missing -= f64::from(added) * capacity;
        }
        counts
    }

    /// Make before break: the replicas of `counts` that have come this far, and as many others as stand in for the rest.
    fn still_needed(&self, this_far: impl Fn(&PoolFacts<'a>) -> u32, counts: &[u32], ranking: &[usize]) -> Vec<u32> {
        let mut kept: Vec<u32> =
            self.pools.iter().zip(counts).map(|(pool, count)| this_far(pool).min(*count)).collect();
        if kept == counts {
            return kept;
        }
        for &index in ranking {
            let missing = replicas_for(
                capacity(self.offers, self.settled) - capacity(self.offers, &kept),
                self.offers[index].capacity,
            );
            kept[index] = kept[index].saturating_add(missing).min(this_far(&self.pools[index]));
        }
        kept
    }
}
