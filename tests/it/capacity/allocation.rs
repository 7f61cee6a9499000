//! The allocator over time, as stories.

use foresail::internal::{
    allocate::{Allocation, Allocator, Availability, Need, PoolFacts},
    spec::{CapacityType, SpotLimits},
    units::{Money, Work},
};
use jiff::{SignedDuration, Timestamp};

const RESERVED: usize = 0;
const SPOT: usize = 1;
const ON_DEMAND: usize = 2;

struct Service {
    allocator: Allocator,
    need: Need,
    pools: Vec<PoolFacts<'static>>,
}

impl Service {
    /// Four reserved replicas, spot at a third of on-demand, and a plan of ten with seven in use.
    fn new() -> Self {
        let pool = |name, capacity_type, max_replicas, price_per_hour| PoolFacts {
            name,
            capacity_type,
            max_replicas,
            price_per_hour: Money(price_per_hour),
            throughput: Work(1.0),
            startup: SignedDuration::from_mins(5),
            ..PoolFacts::default()
        };
        let mut service = Self {
            allocator: Allocator::default(),
            need: Need {
                at: Timestamp::UNIX_EPOCH,
                capacity: Work(10.0),
                load: Work(7.0),
                min_replicas: 1,
                max_replicas: 40,
                price_of_lateness: Work(100.0),
                spot: SpotLimits { most: 1.0, protected: 0.0 },
            },
            pools: vec![
                pool("reserved", CapacityType::Reserved, 4, 2.0),
                pool("spot", CapacityType::Spot, 40, 1.0),
                pool("on-demand", CapacityType::OnDemand, 40, 3.0),
            ],
        };
        service.settle();
        service
    }

    fn allocate(&mut self) -> Allocation {
        self.need.at += SignedDuration::from_secs(15);
        let allocation = self.allocator.allocate(&self.need, &self.pools);
        self.pools.iter_mut().for_each(|pool| pool.interrupted = 0);
        allocation
    }

    fn tick(&mut self) -> Vec<u32> {
        self.allocate().pools.iter().map(|pool| pool.replicas).collect()
    }

    fn after_minutes(&mut self, minutes: u32) -> Vec<u32> {
        (0..minutes * 4).map(|_| self.tick()).last().unwrap()
    }

    /// Lets every order become ready, until nothing moves.
    fn settle(&mut self) -> Vec<u32> {
        for _ in 0..4 {
            for (count, pool) in self.tick().into_iter().zip(&mut self.pools) {
                (pool.ready, pool.starting, pool.stuck, pool.under_notice) = (count, 0, 0, 0);
            }
        }
        self.tick()
    }
}

#[test]
fn reserved_fills_first_whatever_it_cost_and_unneeded_pools_go_to_zero() {
    let mut service = Service::new();
    assert_eq!(service.tick(), [4, 6, 0]);
    (service.need.capacity, service.need.load) = (Work(3.0), Work(2.0));
    assert_eq!(service.tick(), [3, 0, 0]);
}

#[test]
fn spot_is_bounded_by_its_share_and_by_the_protected_demand() {
    let mut service = Service::new();
    service.need.spot = SpotLimits { most: 0.5, protected: 0.0 };
    assert_eq!(service.settle(), [4, 5, 1]);
    service.need.spot = SpotLimits { most: 0.5, protected: 0.7 };
    assert_eq!(service.settle(), [4, 3, 3]);
}

#[test]
fn spot_that_is_dearer_than_on_demand_is_not_used() {
    let mut service = Service::new();
    service.pools[SPOT].price_per_hour = Money(3.3);
    assert_eq!(service.settle(), [4, 0, 6]);
}

#[test]
fn a_faster_gpu_wins_though_it_costs_more_and_the_old_replicas_wait_for_it() {
    let mut service = Service::new();
    service.pools[ON_DEMAND].throughput = Work(6.0);
    assert_eq!(service.tick(), [4, 6, 1]);
    assert_eq!(service.settle(), [4, 0, 1]);
}

#[test]
fn a_throttled_gpu_raises_its_pools_weight_and_the_count() {
    let mut service = Service::new();
    let before = service.allocate().pools[SPOT].weight.per_thousand_requests();
    service.pools[SPOT].lost_to_health = 1.5;
    let after = service.allocate().pools[SPOT];
    assert_eq!(after.replicas, 8);
    assert!((after.weight.per_thousand_requests() * 0.75 / before - 1.0).abs() < 0.01);
}

#[test]
fn a_pool_left_for_its_health_is_not_refilled_as_soon_as_it_is_empty() {
    let mut service = Service::new();
    service.pools[SPOT].lost_to_health = 6.0;
    assert_eq!(service.allocate().pools[SPOT].settled, 0);
    (service.pools[SPOT].ready, service.pools[SPOT].lost_to_health, service.pools[ON_DEMAND].ready) = (0, 0.0, 6);
    assert_eq!(service.after_minutes(15), [4, 0, 6]);
    assert_eq!(service.after_minutes(60), [4, 6, 6]);
}

#[test]
fn a_notice_orders_replacements_at_once_with_cover_until_they_have_nodes() {
    let mut service = Service::new();
    (service.pools[SPOT].under_notice, service.pools[SPOT].interrupted) = (5, 5);
    assert_eq!(service.tick(), [4, 11, 5]);
    service.pools[SPOT].starting = 5;
    assert_eq!(service.tick(), [4, 11, 2], "the live traffic stays covered until they are ready");
}

#[test]
fn a_brief_shortage_is_waited_out_and_a_long_one_spills_and_returns() {
    let mut service = Service::new();
    service.need.capacity = Work(13.0);
    (service.pools[SPOT].starting, service.pools[SPOT].stuck) = (3, 3);
    assert_eq!(service.after_minutes(2), [4, 9, 0]);
    assert_eq!(service.after_minutes(1), [4, 9, 3]);

    (service.pools[ON_DEMAND].ready, service.pools[SPOT].stuck) = (3, 0);
    assert_eq!(service.after_minutes(4), [4, 9, 3], "the cover stays while spot starts");
    (service.pools[SPOT].ready, service.pools[SPOT].starting) = (9, 0);
    assert_eq!(service.tick(), [4, 9, 0]);
}

#[test]
fn a_full_reserved_pool_spills_too() {
    let mut service = Service::new();
    let reserved = &mut service.pools[RESERVED];
    (reserved.ready, reserved.starting, reserved.stuck) = (2, 2, 2);
    assert_eq!(service.after_minutes(3), [4, 8, 0]);
}

#[test]
fn five_preemptions_in_twenty_minutes_rest_the_pool_for_a_while() {
    let mut service = Service::new();
    for _ in 0..5 {
        service.pools[SPOT].interrupted = 1;
        service.after_minutes(4);
    }
    service.pools[SPOT].ready = 1;
    let resting = service.allocate();
    assert_eq!(resting.pools[SPOT].availability, Availability::Resting);
    assert_eq!((resting.pools[SPOT].replicas, resting.pools[ON_DEMAND].replicas), (1, 5));
    service.after_minutes(30);
    assert_ne!(service.allocate().pools[SPOT].availability, Availability::Resting);
}

/// Two days in which half of the first spot pool goes every hour, and is soon back.
fn after_hourly_losses(mut service: Service) -> Service {
    service.need.load = Work(10.0);
    for _ in 0..48 {
        service.pools[SPOT].ready = 6;
        service.after_minutes(59);
        (service.pools[SPOT].ready, service.pools[SPOT].interrupted) = (3, 3);
        service.after_minutes(1);
    }
    service.pools[SPOT].ready = 6;
    service.after_minutes(40);
    service
}

#[test]
fn a_learned_risk_buys_a_spare_that_follows_the_price_of_lateness_and_survives_a_checkpoint() {
    let mut service = after_hourly_losses(Service::new());
    service.allocator = serde_json::from_str(&serde_json::to_string(&service.allocator).unwrap()).unwrap();
    let learned = service.allocate();
    assert!((learned.pools[SPOT].weight.interruptions_per_replica_hour - 0.5).abs() < 0.03);
    assert!(learned.pools.iter().map(|pool| pool.settled).sum::<u32>() >= 13, "{learned:?}");

    service.need.price_of_lateness = Work(1.0);
    assert_eq!(service.settle(), [4, 6, 0]);
}

#[test]
fn the_spare_for_a_failing_zone_goes_to_a_steady_one_and_not_to_on_demand() {
    let mut service = Service::new();
    service.pools.push(PoolFacts {
        name: "steady",
        price_per_hour: Money(1.3),
        ready: 0,
        ..service.pools[SPOT].clone()
    });
    assert_eq!(service.settle(), [4, 6, 0, 0]);
    let settled = after_hourly_losses(service).settle();
    assert_eq!(settled, [4, 6, 0, 3]);
}

#[test]
fn zones_that_fail_together_are_not_each_other_s_spare() {
    const OTHER_ZONE: usize = 3;
    let settled = |minutes_between_zones| {
        let mut service = Service::new();
        service.pools.push(PoolFacts { name: "other zone", ..service.pools[SPOT].clone() });
        service.need.load = Work(10.0);
        for _ in 0..24 {
            for (zone, calm) in [(SPOT, minutes_between_zones), (OTHER_ZONE, 120 - minutes_between_zones)] {
                (service.pools[zone].ready, service.pools[zone].interrupted) = (0, 3);
                service.tick();
                service.pools[zone].ready = 3;
                service.after_minutes(calm);
            }
        }
        service.allocator = serde_json::from_str(&serde_json::to_string(&service.allocator).unwrap()).unwrap();
        service.need.price_of_lateness = Work(1000.0);
        service.settle()
    };
    let (apart, together) = (settled(60), settled(1));
    assert!(together[ON_DEMAND] > apart[ON_DEMAND], "{apart:?} and {together:?}");
}

#[test]
fn max_replicas_bounds_the_whole_order_and_the_shortfall_is_told() {
    let mut service = Service::new();
    service.need.max_replicas = 8;
    service.pools[SPOT].under_notice = 2;
    let allocation = service.allocate();
    assert_eq!(allocation.pools.iter().map(|pool| pool.replicas).sum::<u32>(), 8);
    assert!((allocation.shortfall.0 - 2.0).abs() < 1e-6);
}

#[test]
fn a_move_at_max_replicas_goes_one_free_slot_at_a_time() {
    let mut service = Service::new();
    (service.need.max_replicas, service.pools[ON_DEMAND].price_per_hour) = (12, Money(0.1));
    assert_eq!(service.tick(), [4, 6, 2]);
    service.pools[ON_DEMAND].ready = 2;
    assert_eq!(service.tick(), [4, 4, 4]);
}
