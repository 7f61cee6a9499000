//! Peers that are given a total for each tick, and differ only in how they buy it.
//!
//! The fleet's pools are in the order reserved, on-demand, then each zone's spot.

use super::{Rule, is_tick};
use crate::{
    measure::{Observation, PoolObservation},
    simulate::{SimulatedFleet, SimulatedPool, TICK_SECONDS},
};

/// A launch shows that it has failed after the start-up divided by this.
const LAUNCH_FAILS_WITHIN: i32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpotStrategy {
    AllOnDemand,
    /// Half of what the reserved pool does not hold is spot, whether or not it can be had.
    HalfSpot,
    /// SkyServe's policy: all spot and `spare` more, with an on-demand replica for each that is not ready.
    SpotHedge {
        spare: u32,
        placement: Placement,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The cheapest active zone not yet in use, or else the cheapest.
    Cheapest,
    /// The active zone with the fewest replicas.
    Even,
}

/// One zone's spot pool, as a peer sees it. It is told of each notice, so that no peer loses for want of that.
#[derive(Clone, Copy, Debug)]
struct Zone {
    /// Ready, and not under notice.
    staying: u32,
    under_notice: u32,
    /// Staying, or starting with some hope.
    lasting: u32,
    has_just_failed: bool,
}

impl Zone {
    fn new(pool: &SimulatedPool, seen: &PoolObservation) -> Self {
        let failed_launches = pool.refused_for(pool.startup.mean() / LAUNCH_FAILS_WITHIN);
        Self {
            staying: pool.ready() - seen.under_notice,
            under_notice: seen.under_notice,
            lasting: pool.asked() - seen.under_notice - failed_launches,
            has_just_failed: seen.interrupted > 0 || failed_launches > 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SpotPeer<'a> {
    strategy: SpotStrategy,
    plan_by_tick: &'a [u32],
    reserved: u32,
    spot_prices: &'a [f64],
    /// The zones that have not failed it lately.
    active: Vec<bool>,
}

impl<'a> SpotPeer<'a> {
    pub const RESERVED: usize = 0;
    pub const ON_DEMAND: usize = 1;
    pub const FIRST_ZONE: usize = 2;

    pub fn new(strategy: SpotStrategy, plan_by_tick: &'a [u32], reserved: u32, spot_prices: &'a [f64]) -> Self {
        Self { strategy, plan_by_tick, reserved, spot_prices, active: vec![true; spot_prices.len()] }
    }

    /// SkyServe's placer.
    fn place(&mut self, wanted: u32, zones: &[Zone], placement: Placement) -> Vec<u32> {
        for (active, zone) in self.active.iter_mut().zip(zones) {
            *active &= !zone.has_just_failed;
        }
        if self.active.iter().filter(|active| **active).count() < 2 {
            self.active.fill(true);
        }
        let mut counts: Vec<u32> = zones.iter().map(|zone| zone.lasting).collect();
        while counts.iter().sum::<u32>() < wanted {
            let load = |zone: usize| if placement == Placement::Even { counts[zone] } else { counts[zone].min(1) };
            let rank = |zone: &usize| (zones[*zone].has_just_failed, load(*zone), self.spot_prices[*zone].to_bits());
            let best = (0..zones.len()).filter(|zone| self.active[*zone]).min_by_key(rank);
            counts[best.unwrap_or(0)] += 1;
        }
        while counts.iter().sum::<u32>() > wanted {
            let has_unready = |zone: usize| counts[zone] > zones[zone].staying;
            let fullest = (0..zones.len()).max_by_key(|zone| (has_unready(*zone), counts[*zone]));
            counts[fullest.unwrap_or(0)] -= 1;
        }
        counts.iter().zip(zones).map(|(count, zone)| count + zone.under_notice).collect()
    }
}

impl Rule for SpotPeer<'_> {
    fn act(&mut self, scraped: &Observation, fleet: &mut SimulatedFleet) {
        if !is_tick(fleet) {
            return;
        }
        let plan = self.plan_by_tick[(fleet.second() / TICK_SECONDS) as usize];
        let spot_pools = fleet.pools.iter().zip(&scraped.pools).skip(Self::FIRST_ZONE);
        let zones: Vec<Zone> = spot_pools.map(|(pool, seen)| Zone::new(pool, seen)).collect();
        let unreserved = plan.saturating_sub(self.reserved);
        let (total, on_demand, spot) = match self.strategy {
            SpotStrategy::AllOnDemand => (plan, unreserved, vec![0; zones.len()]),
            SpotStrategy::HalfSpot => {
                (plan, unreserved.div_ceil(2), self.place(unreserved / 2, &zones, Placement::Even))
            }
            SpotStrategy::SpotHedge { spare, placement } => {
                let wanted = (plan + spare).saturating_sub(self.reserved);
                let missing = wanted.saturating_sub(zones.iter().map(|zone| zone.staying).sum());
                (plan + spare, unreserved.min(missing), self.place(wanted, &zones, placement))
            }
        };
        fleet.pools[Self::RESERVED].scale_to(total.min(self.reserved));
        fleet.pools[Self::ON_DEMAND].scale_to(on_demand);
        for (pool, replicas) in fleet.pools[Self::FIRST_ZONE..].iter_mut().zip(spot) {
            pool.scale_to(replicas);
        }
    }
}
