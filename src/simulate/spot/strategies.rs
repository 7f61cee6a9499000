//! Ways to split one planned total. Workloads and counts come in the order reserved, on-demand, then each zone's spot.

use jiff::{SignedDuration, Timestamp};

use super::{Planned, SpotStudy, cloud::Workload};
use crate::{
    allocate::{Allocator, Need, PoolFacts},
    spec::CapacityType,
};

pub(super) const RESERVED: usize = 0;
pub(super) const ON_DEMAND: usize = 1;
pub(super) const FIRST_ZONE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// The real allocator, with a pool for each zone.
    Foresail,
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

pub(super) struct Splitter<'a> {
    study: &'a SpotStudy<'a>,
    strategy: Strategy,
    allocator: Allocator,
    /// The peers' view: zones that have not failed them lately.
    active: Vec<bool>,
}

impl<'a> Splitter<'a> {
    pub fn new(study: &'a SpotStudy, strategy: Strategy) -> Self {
        Self { study, strategy, allocator: Allocator::default(), active: vec![true; study.spot_prices.len()] }
    }

    pub fn split(&mut self, second: u32, plan: Planned, workloads: &[Workload]) -> Vec<u32> {
        let reserved = plan.replicas.min(self.study.reserved);
        let (rest, zones) = (plan.replicas - reserved, &workloads[FIRST_ZONE..]);
        let (on_demand, spot) = match self.strategy {
            Strategy::Foresail => return self.allocate(second, plan, workloads),
            Strategy::AllOnDemand => (rest, vec![0; zones.len()]),
            Strategy::HalfSpot => (rest - rest / 2, self.place(rest / 2, zones, Placement::Even)),
            Strategy::SpotHedge { spare, placement } => {
                let wanted = (plan.replicas + spare).saturating_sub(self.study.reserved);
                let ready: u32 = zones.iter().map(|zone| zone.ready() - zone.under_notice()).sum();
                (rest.min(wanted.saturating_sub(ready)), self.place(wanted, zones, placement))
            }
        };
        let idle_reserved_as_spare = match self.strategy {
            Strategy::SpotHedge { spare, .. } => spare.min(self.study.reserved - reserved),
            _ => 0,
        };
        [reserved + idle_reserved_as_spare, on_demand].into_iter().chain(spot).collect()
    }

    /// SkyServe's placer. It is also told of each notice, so that no peer loses for want of that.
    fn place(&mut self, wanted: u32, zones: &[Workload], placement: Placement) -> Vec<u32> {
        for (active, zone) in self.active.iter_mut().zip(zones) {
            *active &= zone.interrupted == 0 && zone.failed_launches() == 0;
        }
        let just_failed = |zone: usize| zones[zone].interrupted > 0 || zones[zone].failed_launches() > 0;
        if self.active.iter().filter(|active| **active).count() < 2 {
            self.active.fill(true);
        }
        let lasting = |zone: &Workload| zone.asked() - zone.under_notice() - zone.failed_launches();
        let mut counts: Vec<u32> = zones.iter().map(lasting).collect();
        while counts.iter().sum::<u32>() < wanted {
            let load = |zone: usize| if placement == Placement::Even { counts[zone] } else { counts[zone].min(1) };
            let rank = |zone: &usize| (just_failed(*zone), load(*zone), self.study.spot_prices[*zone].to_bits());
            let best = (0..zones.len()).filter(|zone| self.active[*zone]).min_by_key(rank);
            counts[best.unwrap_or(0)] += 1;
        }
        while counts.iter().sum::<u32>() > wanted {
            let has_unready = |zone: usize| counts[zone] + zones[zone].under_notice() > zones[zone].ready();
            let fullest = (0..zones.len()).max_by_key(|zone| (has_unready(*zone), counts[*zone]));
            counts[fullest.unwrap_or(0)] -= 1;
        }
        counts.iter().zip(zones).map(|(count, zone)| count + zone.under_notice()).collect()
    }

    fn allocate(&mut self, second: u32, plan: Planned, workloads: &[Workload]) -> Vec<u32> {
        let SpotStudy { settings, fleet, market, .. } = self.study;
        let facts = |(index, workload): (usize, &Workload)| {
            let (name, capacity_type) = match index {
                RESERVED => ("reserved", CapacityType::Reserved),
                ON_DEMAND => ("on-demand", CapacityType::OnDemand),
                zone => (market.zones[zone - FIRST_ZONE].as_str(), CapacityType::Spot),
            };
            PoolFacts {
                name,
                capacity_type,
                max_replicas: if index == RESERVED { self.study.reserved } else { settings.max_replicas },
                price_per_hour: self.study.price(index),
                energy_per_hour: 0.0,
                throughput: 1.0,
                startup: fleet.startup_time,
                ready: workload.ready(),
                starting: workload.asked() - workload.ready(),
                stuck: workload.without_node(),
                under_notice: workload.under_notice(),
                interrupted: workload.interrupted,
                lost_to_health: 0.0,
            }
        };
        let need = Need {
            at: Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second.into()),
            capacity: plan.replicas.into(),
            load: plan.load,
            min_replicas: settings.min_replicas,
            max_replicas: settings.max_replicas,
            attainment: settings.objective.attainment,
            spot: settings.spot,
        };
        let pools: Vec<_> = workloads.iter().enumerate().map(facts).collect();
        self.allocator.allocate(&need, &pools).pools.iter().map(|pool| pool.replicas).collect()
    }
}
