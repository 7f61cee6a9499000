//! From the capacity that the plan needs to a count for each pool.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Availability, Offer, PoolFacts, Requirement, Weight, cheapest_mix,
    mix::{capacity, cheapest_first},
    pool::{PoolMemory, hours},
    spare::{Debt, Hedge},
    transition::Move,
};
use crate::spec::{CapacityType, SpotLimits};

/// A move costs a start-up, so the pool that has the fleet looks this much cheaper.
const INCUMBENT_DISCOUNT: f64 = 0.05;
/// The load jitters from tick to tick, and a spare that followed it would never finish starting.
const LOAD_FORGOTTEN_PER_HOUR: f64 = 0.3;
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
    /// For spot, the share of the pool whose sudden loss would leave enough for the present traffic.
    pub share_at_risk: f64,
}

/// Its whole state is its checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocator {
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    /// The recent peak of the load, as a share of the plan.
    load_share: f64,
    debt: Debt,
    pools: Vec<PoolMemory>,
}

impl Allocator {
    /// The answer's pools are in the order given.
    pub fn allocate(&mut self, need: &Need, pools: &[PoolFacts]) -> Allocation {
        let interval = self.observe(need, pools);
        let mut shares = self.appraise(pools);
        let (offers, wanted) = (offers(pools, &shares), requirement(need, pools));
        let load = wanted.capacity - need.capacity * (1.0 - self.load_share);
        let exposures: Vec<_> = self.pools.iter().zip(pools).map(|(memory, pool)| memory.exposure(pool)).collect();
        let hedge =
            Hedge { exposures: &exposures, wanted: &wanted, load, attainment: need.attainment, debt: self.debt };

        let mut bare = cheapest_mix(&offers, &wanted);
        raise_to_minimum(&mut bare, &offers, need.min_replicas.min(need.max_replicas));
        let unhedged = capacity(&offers, &bare);
        let settled = hedge.protect(&offers, bare);
        self.debt = hedge.steered(&offers, &settled, interval);

        let standing = standing_orders(pools, &shares, &offers, &hedge);
        let order = Move { pools, offers: &offers, wanted: &wanted, load, settled: &settled }.order(&standing);
        let bought = capacity(&offers, &settled);
        for (index, share) in shares.iter_mut().enumerate() {
            (share.replicas, share.settled) = (order[index], settled[index]);
            if offers[index].spot && settled[index] > 0 {
                let size = offers[index].capacity * f64::from(settled[index]);
                share.share_at_risk = ((bought - load) / size).clamp(0.0, 1.0);
            }
        }
        let shortfall = Some(wanted.capacity - bought).filter(|it| *it > 1e-6).unwrap_or(0.0);
        Allocation { pools: shares, spare: (bought - unhedged).max(0.0), shortfall }
    }

    /// False for a checkpoint that was edited into nonsense.
    pub fn is_sound(&self) -> bool {
        (0.0..=1.0).contains(&self.load_share) && self.debt.is_sound() && self.pools.iter().all(PoolMemory::is_sound)
    }

    /// Returns the hours since the last call.
    fn observe(&mut self, need: &Need, pools: &[PoolFacts]) -> f64 {
        let at = need.at;
        let interval = self.at.replace(at).map_or(SignedDuration::ZERO, |last| at.duration_since(last));
        let interval = hours(interval.clamp(SignedDuration::ZERO, LONGEST_INTERVAL));
        let load_share = if need.capacity > 0.0 { (need.load / need.capacity).min(1.0) } else { 0.0 };
        self.load_share = load_share.max(self.load_share - LOAD_FORGOTTEN_PER_HOUR * interval);
        let mut known = std::mem::take(&mut self.pools);
        for pool in pools {
            let found = known.iter().position(|memory| memory.name == pool.name);
            let mut memory = found.map_or_else(|| PoolMemory::new(pool.name), |index| known.swap_remove(index));
            memory.observe(at, interval, pool);
            self.pools.push(memory);
        }
        interval
    }

    fn appraise(&self, pools: &[PoolFacts]) -> Vec<PoolAllocation> {
        let on_demand = pools.iter().filter(|pool| pool.capacity_type == CapacityType::OnDemand);
        let cover_price = on_demand.map(|pool| pool.price_per_hour / pool.throughput).reduce(f64::min).unwrap_or(0.0);
        let appraise = |(pool, memory): (&PoolFacts, &PoolMemory)| PoolAllocation {
            replicas: 0,
            settled: 0,
            weight: memory.weight(pool, cover_price),
            availability: memory.availability(),
            share_at_risk: 0.0,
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
        }
    };
    pools.iter().zip(shares).map(offer).collect()
}

/// What each unavailable pool would be given if it had room. A pending pod costs nothing, and is the only way to learn
/// that it has.
fn standing_orders(pools: &[PoolFacts], shares: &[PoolAllocation], offers: &[Offer], hedge: &Hedge) -> Vec<u32> {
    let order = |index: usize| {
        if shares[index].availability != Availability::Unavailable {
            return 0;
        }
        let mut hoped = offers.to_vec();
        hoped[index].limit = pools[index].room();
        let bare = cheapest_mix(&hoped, hedge.wanted);
        // A pool that the plan alone has no use for may still be the cheapest spare.
        if bare[index] > pools[index].placed() { bare[index] } else { hedge.protect(&hoped, bare)[index] }
    };
    (0..pools.len()).map(order).collect()
}

/// What sick GPUs fail to do is added to the need. Scaling it by their health would assume new replicas sick too.
fn requirement(need: &Need, pools: &[PoolFacts]) -> Requirement {
    let lost = |pool: &PoolFacts| pool.lost_to_health * pool.throughput;
    let all_lost: f64 = pools.iter().map(lost).sum();
    let firm_lost: f64 = pools.iter().filter(|pool| !pool.is_spot()).map(lost).sum();
    let plus = |capacity: f64, lost: f64| if capacity > 0.0 { capacity + lost } else { 0.0 };
    Requirement {
        capacity: plus(need.capacity, all_lost),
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
