//! What to ask of each workload on the way to the cheapest mix.

use super::{
    Offer, PoolFacts, Requirement,
    mix::{capacity, cheapest_first, replicas_for},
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
    /// orders that are `standing` with unavailable pools.
    pub fn order(&self, standing: &[u32]) -> Vec<u32> {
        let (ranking, mut order) = (cheapest_first(self.offers), vec![0; self.pools.len()]);
        let covered = self.with_cover(&ranking);
        let [serving, placed] =
            [PoolFacts::staying, PoolFacts::placed].map(|it| self.still_needed(it, &covered, &ranking));
        for lasting in [&serving, self.settled, &placed, &covered, standing] {
            for &index in &ranking {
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
