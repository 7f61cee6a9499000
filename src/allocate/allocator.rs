//! From the capacity that the plan needs to a count for each pool.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Availability, Offer, PoolFacts, Requirement, Weight, cheapest_mix,
    interruptions::CommonShocks,
    mix::{capacity, replicas_for},
    pool::{PoolMemory, hours},
    spare::Hedge,
    transition::Move,
};
use crate::{
    spec::{CapacityType, SpotLimits},
    units::Work,
};

/// A move costs a start-up, so the pool that has the fleet looks this much cheaper.
const INCUMBENT_DISCOUNT: f64 = 0.05;
/// The load jitters from tick to tick, and a spare that followed it would never finish starting.
const LOAD_FORGOTTEN_PER_HOUR: f64 = 0.3;
/// Among free replicas, fewer are better.
const LEAST_COST: f64 = 1e-6;
/// Nothing was watched during a longer gap between allocations.
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub at: Timestamp,
    /// What the plan asks for, its margin included.
    pub capacity: Work,
    /// What the traffic takes right now. The rest of `capacity` doubles as spare.
    pub load: Work,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// The capacity that it is worth buying to lower the share of late requests by 1. The error budget sets it.
    pub price_of_lateness: Work,
    pub spot: SpotLimits,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub pools: Vec<PoolAllocation>,
    /// The share of requests that interruptions are expected to make late, with this mix.
    pub late_share: f64,
    /// Planned capacity that no pool can give.
    pub shortfall: Work,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PoolAllocation {
    /// What to ask of the pool's workload.
    pub replicas: u32,
    /// Its part of the cheapest mix. The rest of `replicas` is there for a transition.
    pub settled: u32,
    pub weight: Weight,
    pub availability: Availability,
}

/// Its whole state is its checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocator {
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    /// The recent peak of the load, as a share of the plan.
    load_share: f64,
    pools: Vec<PoolMemory>,
    #[serde(skip_serializing_if = "CommonShocks::is_empty")]
    common_shocks: CommonShocks,
}

impl Allocator {
    /// The answer's pools are in the order given.
    pub fn allocate(&mut self, need: &Need, pools: &[PoolFacts]) -> Allocation {
        self.observe(need, pools);
        let mut shares = self.appraise(pools);
        let (offers, wanted) = (offers(pools, &shares), requirement(need, pools));
        let load = wanted.capacity - need.capacity.0 * (1.0 - self.load_share);
        let exposures: Vec<_> = self.pools.iter().zip(pools).map(|(memory, pool)| memory.exposure(pool)).collect();
        let hedge = Hedge {
            exposures: &exposures,
            common_share: self.common_shocks.share(),
            wanted: &wanted,
            load,
            price_of_lateness: need.price_of_lateness,
        };

        let least = need.min_replicas.min(need.max_replicas);
        let settled = hedge.protect(&offers, bare_mix(&offers, &wanted, least));

        let standing = standing_orders(pools, &shares, &offers, &hedge, least);
        let order = Move { pools, offers: &offers, wanted: &wanted, load, settled: &settled }.order(&standing);
        for (index, share) in shares.iter_mut().enumerate() {
            (share.replicas, share.settled) = (order[index], settled[index]);
        }
        let lacking = wanted.capacity - capacity(&offers, &settled);
        let shortfall = if lacking > 1e-6 { Work(lacking) } else { Work::ZERO };
        Allocation { pools: shares, late_share: hedge.late_share(&offers, &settled), shortfall }
    }

    /// False for a checkpoint that was edited into nonsense.
    pub fn is_sound(&self) -> bool {
        (0.0..=1.0).contains(&self.load_share)
            && self.pools.iter().all(PoolMemory::is_sound)
            && self.common_shocks.is_sound()
    }

    fn observe(&mut self, need: &Need, pools: &[PoolFacts]) {
        let at = need.at;
        let interval = self.at.replace(at).map_or(SignedDuration::ZERO, |last| at.duration_since(last));
        let interval = hours(interval.clamp(SignedDuration::ZERO, LONGEST_INTERVAL));
        let load_share = if need.capacity > Work::ZERO { (need.load / need.capacity).min(1.0) } else { 0.0 };
        self.load_share = load_share.max(self.load_share - LOAD_FORGOTTEN_PER_HOUR * interval);
        let mut known = std::mem::take(&mut self.pools);
        for pool in pools {
            let found = known.iter().position(|memory| memory.name == pool.name);
            self.pools.push(found.map_or_else(|| PoolMemory::new(pool.name), |index| known.swap_remove(index)));
        }
        self.common_shocks.fade(interval);
        for (index, pool) in pools.iter().enumerate() {
            let was_in_a_burst = self.pools[index].is_in_a_burst();
            self.pools[index].observe(at, interval, pool);
            if !was_in_a_burst && self.pools[index].is_in_a_burst() {
                self.record_burst(index);
            }
        }
    }

    fn record_burst(&mut self, pool: usize) {
        let others = || self.pools[..pool].iter().chain(&self.pools[pool + 1..]);
        if others().any(PoolMemory::is_in_a_burst) {
            self.common_shocks.record_joining_burst();
        } else if others().any(PoolMemory::has_spot_replicas) {
            self.common_shocks.record_lone_burst();
        }
    }

    fn appraise(&self, pools: &[PoolFacts]) -> Vec<PoolAllocation> {
        let on_demand = pools.iter().filter(|pool| pool.capacity_type == CapacityType::OnDemand);
        let cover_price =
            on_demand.map(|pool| pool.price_per_hour.0 / pool.throughput.0).reduce(f64::min).unwrap_or(0.0);
        let appraise = |(pool, memory): (&PoolFacts, &PoolMemory)| PoolAllocation {
            replicas: 0,
            settled: 0,
            weight: memory.weight(pool, cover_price),
            availability: memory.availability(),
        };
        pools.iter().zip(&self.pools).map(appraise).collect()
    }
}

fn offers(pools: &[PoolFacts], shares: &[PoolAllocation]) -> Vec<Offer> {
    let fleet = pools.iter().map(PoolFacts::placed).sum::<u32>().max(1);
    let offer = |(pool, share): (&PoolFacts, &PoolAllocation)| {
        let discount = INCUMBENT_DISCOUNT * f64::from(pool.placed()) / f64::from(fleet);
        Offer {
            capacity: pool.throughput.0,
            cost: share.weight.per_healthy_replica_hour().max(LEAST_COST) * (1.0 - discount),
            limit: if share.availability == Availability::Available {
                pool.room()
            } else {
                pool.placed().min(pool.room())
            },
            spot: pool.is_spot(),
        }
    };
    pools.iter().zip(shares).map(offer).collect()
}

/// What each unavailable pool would be given if it had room. A pending pod costs nothing, and is the only way to learn
/// that it has.
fn standing_orders(
    pools: &[PoolFacts],
    shares: &[PoolAllocation],
    offers: &[Offer],
    hedge: &Hedge,
    least: u32,
) -> Vec<u32> {
    let order = |index: usize| {
        if shares[index].availability != Availability::Unavailable {
            return 0;
        }
        let mut hoped = offers.to_vec();
        hoped[index].limit = pools[index].room();
        let bare = bare_mix(&hoped, hedge.wanted, least);
        // A pool that the plan alone has no use for may still be the cheapest spare.
        if bare[index] > pools[index].placed() { bare[index] } else { hedge.protect(&hoped, bare)[index] }
    };
    (0..pools.len()).map(order).collect()
}

/// What sick GPUs fail to do is added to the need. Scaling it by their health would assume new replicas sick too.
fn requirement(need: &Need, pools: &[PoolFacts]) -> Requirement {
    let lost = |pool: &PoolFacts| pool.lost_to_health * pool.throughput.0;
    let all_lost: f64 = pools.iter().map(lost).sum();
    let firm_lost: f64 = pools.iter().filter(|pool| !pool.is_spot()).map(lost).sum();
    let plus = |capacity: f64, lost: f64| if capacity > 0.0 { capacity + lost } else { 0.0 };
    Requirement {
        capacity: plus(need.capacity.0, all_lost),
        firm: plus(need.capacity.0 * need.spot.protected, firm_lost),
        spot_share: need.spot.most,
        max_replicas: need.max_replicas,
    }
}

/// The cheapest mix, with no spare. Fast GPUs can meet the plan with fewer replicas than the `least` allowed.
fn bare_mix(offers: &[Offer], wanted: &Requirement, least: u32) -> Vec<u32> {
    let mut counts = cheapest_mix(offers, wanted);
    let mut by_price: Vec<usize> = (0..offers.len()).collect();
    by_price.sort_by(|a, b| offers[*a].spot.cmp(&offers[*b].spot).then(offers[*a].cost.total_cmp(&offers[*b].cost)));
    for index in by_price {
        let missing = least.saturating_sub(counts.iter().sum());
        counts[index] = (counts[index] + missing).min(offers[index].limit);
    }
    counts
}

/// How many replicas this capacity comes to at list prices, were every pool sound and to be had. What does not fit in
/// the pools or in `most` is counted in the fastest replicas.
pub fn replicas_to_hold(wanted: Work, pools: &[PoolFacts], most: u32) -> u32 {
    let offer = |pool: &PoolFacts| Offer {
        capacity: pool.throughput.0,
        cost: pool.marginal_price().0.max(LEAST_COST),
        limit: pool.max_replicas,
        spot: false,
    };
    let offers: Vec<Offer> = pools.iter().map(offer).collect();
    let mix =
        cheapest_mix(&offers, &Requirement { capacity: wanted.0, firm: 0.0, spot_share: 1.0, max_replicas: most });
    let fastest = offers.iter().map(|offer| offer.capacity).fold(0.0, f64::max);
    mix.iter().sum::<u32>() + replicas_for(wanted.0 - capacity(&offers, &mix), fastest)
}
