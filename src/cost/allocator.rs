//! From the capacity that the plan needs to a count for each pool.
//!
//! The cheapest mix is where the fleet is heading. On the way there, more is on order: replacements for replicas under
//! notice, cover for spot that is not ready, and old replicas whose successors are still starting.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Availability, Offer, PoolFacts, Requirement, Weight, cheapest_mix,
    mix::replicas_for,
    pool::{PoolMemory, hours},
};
use crate::spec::{CapacityType, SpotLimits};

/// The part of the error budget that interruptions may spend. The rest is for the forecast's errors.
const BUDGET_FOR_INTERRUPTIONS: f64 = 0.5;
/// A move costs a start-up, so the pool that has the fleet looks this much cheaper.
const INCUMBENT_DISCOUNT: f64 = 0.05;
/// Among free replicas, fewer are better.
const LEAST_COST: f64 = 1e-6;
/// Nothing was watched during a longer gap between allocations.
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

/// Capacities are in the unit of [`PoolFacts::throughput`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub at: Timestamp,
    /// What the plan asks for, its margin included.
    pub capacity: f64,
    /// What the traffic takes right now. The rest of `capacity` doubles as spare.
    pub load: f64,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub attainment: f64,
    pub spot: SpotLimits,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub pools: Vec<PoolAllocation>,
    /// Capacity held beyond the plan to ride out an interruption.
    pub spare: f64,
    /// Planned capacity that no pool can give.
    pub shortfall: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PoolAllocation {
    /// What to ask of the pool's workload.
    pub replicas: u32,
    /// Its part of the cheapest mix. The rest of `replicas` is there for a transition.
    pub settled: u32,
    pub weight: Weight,
    pub availability: Availability,
    /// The share of the pool whose sudden loss the fleet is sized to survive.
    pub share_at_risk: f64,
}

/// Its whole state is its checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocator {
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    pools: Vec<PoolMemory>,
}

impl Allocator {
    /// The answer's pools are in the order given.
    pub fn allocate(&mut self, need: &Need, pools: &[PoolFacts]) -> Allocation {
        self.observe(need.at, pools);
        let mut shares = self.appraise(need, pools);
        let (offers, wanted) = (offers(pools, &shares), requirement(need, pools));

        let mut settled = cheapest_mix(&offers, &wanted);
        raise_to_minimum(&mut settled, &offers, need.min_replicas.min(need.max_replicas));
        let mut order = Order { counts: settled.clone(), pools, max_replicas: need.max_replicas };
        order.add_replicas_under_notice();
        order.cover_unready_spot(&offers, &wanted, &settled);
        order.keep_until_successors_are_ready(&offers, &wanted);
        for (index, _) in shares.iter().enumerate().filter(|(_, it)| it.availability == Availability::Unavailable) {
            order.keep_asking(index, &offers, &wanted);
        }

        for ((share, replicas), settled) in shares.iter_mut().zip(order.counts).zip(&settled) {
            (share.replicas, share.settled) = (replicas, *settled);
        }
        let bought = capacity(&offers, &settled);
        let spare = (wanted.after_interruption + worst_loss(&offers, &settled)).min(bought) - wanted.capacity;
        let shortfall = wanted.capacity - bought;
        Allocation { pools: shares, spare: spare.max(0.0), shortfall: if shortfall > 1e-6 { shortfall } else { 0.0 } }
    }

    fn observe(&mut self, at: Timestamp, pools: &[PoolFacts]) {
        let interval = self.at.replace(at).map_or(SignedDuration::ZERO, |last| at.duration_since(last));
        let interval = hours(interval.clamp(SignedDuration::ZERO, LONGEST_INTERVAL));
        let mut known = std::mem::take(&mut self.pools);
        for pool in pools {
            let found = known.iter().position(|memory| memory.name == pool.name);
            let mut memory = found.map_or_else(|| PoolMemory::new(pool.name), |index| known.swap_remove(index));
            memory.observe(at, interval, pool);
            self.pools.push(memory);
        }
    }

    fn appraise(&self, need: &Need, pools: &[PoolFacts]) -> Vec<PoolAllocation> {
        let on_demand = pools.iter().filter(|pool| pool.capacity_type == CapacityType::OnDemand);
        let cover_price = on_demand.map(|pool| pool.price_per_hour / pool.throughput).reduce(f64::min).unwrap_or(0.0);
        let spot_pools = pools.iter().filter(|pool| pool.is_spot() && pool.placed() > 0).count().max(1);
        let late_share = (1.0 - need.attainment) * BUDGET_FOR_INTERRUPTIONS / spot_pools as f64;
        let appraise = |(pool, memory): (&PoolFacts, &PoolMemory)| PoolAllocation {
            replicas: 0,
            settled: 0,
            weight: memory.weight(pool, cover_price),
            availability: memory.availability(),
            share_at_risk: memory.share_at_risk(pool, late_share),
        };
        pools.iter().zip(&self.pools).map(appraise).collect()
    }
}

fn offers(pools: &[PoolFacts], shares: &[PoolAllocation]) -> Vec<Offer> {
    let fleet = pools.iter().map(PoolFacts::placed).sum::<u32>().max(1);
    let offer = |(pool, share): (&PoolFacts, &PoolAllocation)| {
        let discount = INCUMBENT_DISCOUNT * f64::from(pool.placed()) / f64::from(fleet);
        Offer {
            capacity: pool.throughput,
            cost: share.weight.per_healthy_replica_hour().max(LEAST_COST) * (1.0 - discount),
            limit: if share.availability == Availability::Available {
                pool.room()
            } else {
                pool.placed().min(pool.room())
            },
            spot: pool.is_spot(),
            at_risk: share.share_at_risk,
        }
    };
    pools.iter().zip(shares).map(offer).collect()
}

/// What sick GPUs fail to do is added to the need. Scaling it by their health would assume new replicas sick too.
fn requirement(need: &Need, pools: &[PoolFacts]) -> Requirement {
    let lost = |pool: &PoolFacts| pool.lost_to_health * pool.throughput;
    let all_lost: f64 = pools.iter().map(lost).sum();
    let firm_lost: f64 = pools.iter().filter(|pool| !pool.is_spot()).map(lost).sum();
    let plus = |capacity: f64, lost: f64| if capacity > 0.0 { capacity + lost } else { 0.0 };
    Requirement {
        capacity: plus(need.capacity, all_lost),
        after_interruption: plus(need.load.min(need.capacity), all_lost),
        firm: plus(need.capacity * need.spot.protected, firm_lost),
        spot_share: need.spot.most,
        max_replicas: need.max_replicas,
    }
}

/// Fast GPUs can meet the plan with fewer replicas than a floor asks for.
fn raise_to_minimum(counts: &mut [u32], offers: &[Offer], least: u32) {
    for index in cheapest_first(offers).into_iter().filter(|index| !offers[*index].spot) {
        let missing = least.saturating_sub(counts.iter().sum());
        counts[index] = (counts[index] + missing).min(offers[index].limit);
    }
}

fn cheapest_first(offers: &[Offer]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..offers.len()).collect();
    order.sort_by(|a, b| (offers[*a].cost / offers[*a].capacity).total_cmp(&(offers[*b].cost / offers[*b].capacity)));
    order
}

fn capacity(offers: &[Offer], counts: &[u32]) -> f64 {
    offers.iter().zip(counts).map(|(offer, count)| offer.capacity * f64::from(*count)).sum()
}

fn worst_loss(offers: &[Offer], counts: &[u32]) -> f64 {
    let loss = |(offer, count): (&Offer, &u32)| offer.at_risk * offer.capacity * f64::from(*count);
    offers.iter().zip(counts).map(loss).fold(0.0, f64::max)
}

/// The counts to ask for. Each step only adds, and the earlier ones come first when `max_replicas` binds.
struct Order<'a> {
    counts: Vec<u32>,
    pools: &'a [PoolFacts<'a>],
    max_replicas: u32,
}

impl Order<'_> {
    /// Makes the pool's count `lasting` replicas besides those under notice, as far as the limits allow.
    fn raise(&mut self, index: usize, lasting: u32) {
        let pool = &self.pools[index];
        let slots = self.max_replicas.saturating_sub(self.counts.iter().sum());
        let wanted = (lasting + pool.under_notice).min(pool.max_replicas);
        self.counts[index] += wanted.saturating_sub(self.counts[index]).min(slots);
    }

    fn lasting(&self, index: usize) -> u32 {
        self.counts[index].saturating_sub(self.pools[index].under_notice)
    }

    /// A workload replaces a pod only once it is gone. Counting it on top orders the replacement now.
    fn add_replicas_under_notice(&mut self) {
        for index in 0..self.pools.len() {
            self.raise(index, self.counts[index]);
        }
    }

    /// Spot that has been asked for may never come, so today's traffic is not left waiting on it.
    fn cover_unready_spot(&mut self, offers: &[Offer], wanted: &Requirement, settled: &[u32]) {
        let sure = |(pool, count): (&PoolFacts, &u32)| {
            pool.throughput * f64::from(if pool.is_spot() { pool.staying() } else { *count })
        };
        let mut missing = wanted.after_interruption - self.pools.iter().zip(settled).map(sure).sum::<f64>();
        for index in cheapest_first(offers).into_iter().filter(|index| !offers[*index].spot) {
            let Offer { capacity, limit, .. } = offers[index];
            let added = replicas_for(missing, capacity).min(limit.saturating_sub(settled[index]));
            self.raise(index, settled[index] + added);
            missing -= f64::from(added) * capacity;
        }
    }

    /// Make before break: a ready replica goes only when the ready ones that remain meet the requirement.
    fn keep_until_successors_are_ready(&mut self, offers: &[Offer], wanted: &Requirement) {
        let ready = |index: usize| self.lasting(index).min(self.pools[index].staying());
        let mut ready: Vec<u32> = (0..offers.len()).map(ready).collect();
        if (0..offers.len()).all(|index| ready[index] == self.lasting(index)) {
            return;
        }
        for index in cheapest_first(offers) {
            let needed = wanted.capacity.max(wanted.after_interruption + worst_loss(offers, &ready));
            let missing = replicas_for(needed - capacity(offers, &ready), offers[index].capacity);
            ready[index] = (ready[index] + missing).min(self.pools[index].staying());
            self.raise(index, ready[index]);
        }
    }

    /// A pending pod costs nothing, and is the only way to learn that a pool has room again.
    fn keep_asking(&mut self, index: usize, offers: &[Offer], wanted: &Requirement) {
        let mut hoped = offers.to_vec();
        hoped[index].limit = self.pools[index].room();
        self.raise(index, cheapest_mix(&hoped, wanted)[index]);
    }
}
