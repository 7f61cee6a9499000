//! What to ask of each workload on the way to the cheapest mix.

use super::{
    Offer, PoolFacts, Requirement, cheapest_mix,
    mix::{capacity, cheapest_first, replicas_for, worst_loss},
};

pub(super) struct Move<'a> {
    pub pools: &'a [PoolFacts<'a>],
    pub offers: &'a [Offer],
    pub wanted: &'a Requirement,
    pub settled: &'a [u32],
}

impl Move<'_> {
    /// When `maxReplicas` leaves no room for everything, what serves comes first, then the mix, its cover, and last the
    /// requests that stand with `unavailable` pools.
    pub fn order(&self, unavailable: impl Iterator<Item = usize>) -> Vec<u32> {
        let (ranking, mut order) = (cheapest_first(self.offers), vec![0; self.pools.len()]);
        let covered = self.with_cover(&ranking);
        for lasting in [&self.still_needed(&covered, &ranking), self.settled, &covered] {
            for &index in &ranking {
                self.raise(&mut order, index, lasting[index]);
            }
        }
        for index in unavailable {
            self.raise(&mut order, index, self.if_it_had_room(index));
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
            pool.throughput * f64::from(if pool.is_spot() { pool.staying() } else { *count })
        };
        let mut missing = self.wanted.after_interruption - self.pools.iter().zip(self.settled).map(sure).sum::<f64>();
        let mut counts = self.settled.to_vec();
        for &index in ranking.iter().filter(|index| !self.offers[**index].spot) {
            let Offer { capacity, limit, .. } = self.offers[index];
            let added = replicas_for(missing, capacity).min(limit.saturating_sub(counts[index]));
            counts[index] += added;
            missing -= f64::from(added) * capacity;
        }
        counts
    }

    /// Make before break: the ready replicas of `counts`, and as many others as stand in for those not yet ready.
    fn still_needed(&self, counts: &[u32], ranking: &[usize]) -> Vec<u32> {
        let mut ready: Vec<u32> =
            self.pools.iter().zip(counts).map(|(pool, count)| pool.staying().min(*count)).collect();
        if ready == counts {
            return ready;
        }
        for &index in ranking {
            let needed = self.wanted.capacity.max(self.wanted.after_interruption + worst_loss(self.offers, &ready));
            let missing = replicas_for(needed - capacity(self.offers, &ready), self.offers[index].capacity);
            ready[index] = ready[index].saturating_add(missing).min(self.pools[index].staying());
        }
        ready
    }

    /// A pending pod costs nothing, and is the only way to learn that a pool has room again.
    fn if_it_had_room(&self, index: usize) -> u32 {
        let mut hoped = self.offers.to_vec();
        hoped[index].limit = self.pools[index].room();
        cheapest_mix(&hoped, self.wanted)[index]
    }
}
