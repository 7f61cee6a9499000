//! The whole core with `spec.pools`, on a fleet that follows at once.

use foresail::internal::{
    measure::{Observation, PoolObservation, ReplicaReading},
    scaler::{Decision, Offline, Scaler, Shortage},
    spec::Settings,
};
use jiff::SignedDuration;
use serde_json::{Value, json};

struct Service {
    core: Offline,
    seen: Observation,
}

fn spec() -> Value {
    let pool = |name: &str, kind: &str, price: &str| {
        let target = json!({"kind": "Deployment", "name": name});
        json!({"name": name, "capacityType": kind, "scaleTargetRef": target, "pricePerHour": price})
    };
    let mut pools = [pool("reserved", "Reserved", "2"), pool("spot", "Spot", "1"), pool("on-demand", "OnDemand", "3")];
    pools[0]["maxReplicas"] = json!(4);
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "2m"});
    json!({"minReplicas": 10, "maxReplicas": 40, "replica": replica, "pools": pools})
}

impl Service {
    /// The floor sets the plan at ten, of which the traffic needs about half.
    fn new(spec: &Value) -> Self {
        let pool = PoolObservation { ready: Some(0), starting: Some(0), ..PoolObservation::default() };
        let seen = Observation {
            at: "2026-01-05T09:00:00Z".parse().unwrap(),
            traffic: foresail::internal::measure::Traffic {
                arrivals_per_second: Some(8.0),
                waiting: Some(0.0),
                running: Some(80.0),
                ..Default::default()
            },
            pools: vec![pool; 3],
            ..Observation::default()
        };
        let mut service = Self { core: Offline::new(Scaler::new(Settings::from_json(spec).unwrap())), seen };
        service.settle();
        service
    }

    fn step(&mut self) -> Decision {
        self.seen.at += SignedDuration::from_secs(15);
        self.core.step(&self.seen)
    }

    fn settle(&mut self) -> Vec<u32> {
        for _ in 0..4 {
            for (count, pool) in counts(&self.step()).into_iter().zip(&mut self.seen.pools) {
                pool.ready = Some(count);
            }
        }
        counts(&self.step())
    }

    fn change(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.core.scaler().settings().clone();
        change(&mut settings);
        self.core.scaler_mut().configure(settings);
    }

    fn strand(&mut self, pool: usize, replicas: u32) -> Decision {
        let pool = &mut self.seen.pools[pool];
        (pool.ready, pool.starting, pool.unschedulable) = (Some(0), Some(replicas), replicas);
        (0..10).map(|_| self.step()).last().unwrap()
    }
}

fn counts(decision: &Decision) -> Vec<u32> {
    decision.pools.iter().map(|pool| pool.desired_replicas.0).collect()
}

#[test]
fn a_pool_of_faster_gpus_needs_fewer_replicas_and_shows_its_weight() {
    let mut spec = spec();
    spec["minReplicas"] = json!(1);
    spec["pools"][2]["replica"] = json!({"maxRequestsPerSecond": 9.6});
    let mut service = Service::new(&spec);
    service.seen.traffic.arrivals_per_second = Some(21.0);
    let settled = service.settle();
    assert!(settled[2] >= 1 && settled.iter().sum::<u32>() < 10, "{settled:?}");
    let weight = service.step().pools[2].allocation.unwrap().weight;
    assert!((weight.per_thousand_requests() - 3.0 / 9.6 / 3.6).abs() < 1e-9);
}

#[test]
fn measured_interactive_traffic_is_kept_off_spot() {
    let mut service = Service::new(&spec());
    assert_eq!(service.settle(), [4, 6, 0]);
    service.seen.traffic.interactive_per_second = Some(6.0);
    assert_eq!(service.settle(), [4, 2, 4]);
}

#[test]
fn a_shortage_is_told_only_when_no_pool_can_cover() {
    let mut service = Service::new(&spec());
    let covered = service.strand(1, 6);
    assert_eq!((counts(&covered), covered.shortage), (vec![4, 6, 6], None));
    assert!(matches!(service.strand(2, 6).shortage, Some(Shortage::Unschedulable(_))));
}

#[test]
fn a_monitoring_outage_does_not_heal_a_gpu() {
    let mut service = Service::new(&spec());
    service.seen.pools[0].lost_to_health = 1.0;
    assert_eq!(service.settle(), [4, 7, 0]);
    service.seen.pools[0].lost_to_health = 0.0;
    let reading = service.seen.traffic.arrivals_per_second.take();
    assert_eq!(service.settle(), [4, 7, 0]);
    service.seen.traffic.arrivals_per_second = reading;
    assert_eq!(service.settle(), [4, 6, 0]);
}

#[test]
fn the_pause_holds_every_pool_and_the_pin_sets_the_sum() {
    let mut service = Service::new(&spec());
    service.change(|settings| (settings.controls.paused, settings.spot.most) = (true, 0.0));
    assert_eq!(service.settle(), [4, 6, 0]);
    service.change(|settings| settings.controls.pinned_replicas = Some(50));
    assert_eq!(service.settle().iter().sum::<u32>(), 50);
}

#[test]
fn a_new_holder_knows_that_spot_is_unavailable() {
    let mut service = Service::new(&spec());
    let before = counts(&service.strand(1, 6));
    let saved = serde_json::to_string(&service.core.scaler().checkpoint()).unwrap();
    service.core = Offline::new(Scaler::new(service.core.scaler().settings().clone()));
    service.core.scaler_mut().restore(&serde_json::from_str(&saved).unwrap());
    assert_eq!(counts(&service.step()), before);
}

#[test]
fn the_order_of_unlike_pools_means_nothing_and_limits_count_real_replicas() {
    let settled = |slow_price: &str, rate: f64, limits: (u32, u32), is_reversed: bool| {
        let mut spec = spec();
        (spec["minReplicas"], spec["maxReplicas"]) = (json!(limits.0), json!(limits.1));
        let pools = spec["pools"].as_array_mut().unwrap();
        pools[0]["maxReplicas"] = json!(0);
        (pools[1]["capacityType"], pools[1]["pricePerHour"]) = (json!("OnDemand"), json!(slow_price));
        (pools[2]["replica"], pools[2]["pricePerHour"]) = (json!({"maxRequestsPerSecond": 9.6}), json!("6"));
        if is_reversed {
            pools.reverse();
        }
        let mut service = Service::new(&spec);
        (service.seen.traffic.arrivals_per_second, service.seen.traffic.running) = (Some(rate), None);
        service.core = Offline::new(Scaler::new(Settings::from_json(&spec).unwrap()));
        service.seen.pools.iter_mut().for_each(|pool| pool.ready = Some(0));
        let mut counts = service.settle();
        if is_reversed {
            counts.reverse();
        }
        counts
    };
    for is_reversed in [false, true] {
        let busy = settled("2", 40.0, (1, 10), is_reversed);
        assert!(busy[2] >= 5 && busy.iter().sum::<u32>() <= 10, "{busy:?}");
        assert_eq!(busy, settled("2", 40.0, (1, 10), false));
        assert_eq!(settled("0.5", 0.5, (4, 64), is_reversed), [0, 4, 0]);
    }
}

#[test]
fn behind_a_balancer_that_ignores_load_no_replica_is_worth_more_than_the_slowest() {
    let mut spec = spec();
    spec["minReplicas"] = json!(1);
    spec["pools"][1]["maxReplicas"] = json!(0);
    spec["pools"][2]["replica"] = json!({"maxRequestsPerSecond": 9.6});
    let mut service = Service::new(&spec);
    service.seen.traffic.arrivals_per_second = Some(20.0);
    assert!(service.settle().iter().sum::<u32>() < 10);

    for (pool, waiting) in service.seen.pools.iter_mut().zip([3.0, 0.0, 0.0]) {
        let reading = ReplicaReading { waiting: Some(waiting), ..ReplicaReading::default() };
        pool.replicas = vec![reading; pool.ready.unwrap() as usize];
    }
    let last = (0..16).map(|_| service.step()).last().unwrap();
    assert!(f64::from(last.desired_replicas) * 1.6 >= 20.0, "{last:?}");
}

#[test]
fn what_was_measured_of_each_pool_survives_a_restart() {
    let mut spec = spec();
    spec["replica"] = json!({});
    let mut service = Service::new(&spec);
    for (pool, completed) in service.seen.pools.iter_mut().zip([1.0, 4.0, 0.0]) {
        let reading = ReplicaReading {
            waiting: Some(4.0),
            running: Some(8.0),
            completed_per_second: Some(completed),
            ..ReplicaReading::default()
        };
        pool.replicas = vec![reading; pool.ready.unwrap() as usize];
    }
    let capacities = |decision: Decision| {
        [0, 1].map(|pool| decision.pools[pool].replica.max_requests_per_second.unwrap().value.round())
    };
    assert_eq!(capacities((0..12).map(|_| service.step()).last().unwrap()).map(|rate| rate as u32), [1, 4]);

    let saved = serde_json::to_string(&service.core.scaler().checkpoint()).unwrap();
    service.core = Offline::new(Scaler::new(service.core.scaler().settings().clone()));
    service.core.scaler_mut().restore(&serde_json::from_str(&saved).unwrap());
    service.seen.pools.iter_mut().for_each(|pool| pool.replicas.clear());
    assert_eq!(capacities(service.step()).map(|rate| rate as u32), [1, 4]);
}
