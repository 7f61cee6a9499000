//! The simulated pods and their monitoring.

use foresail::internal::{
    admission::ByClass,
    measure::Startup,
    simulate::{Blueprint, Constant, SimulatedFleet, Simulation, SpotSupply, StartupTimes},
};
use jiff::{SignedDuration, Timestamp};

use super::{assert_near, blueprint, run, steady};

/// Ten replicas are on offer for ten minutes, and then six.
fn on_spot(notice_seconds: i64) -> Blueprint {
    let mut blueprint = blueprint();
    let offers = vec![(0, 10), (600, 6), (86_400, 6)];
    blueprint.pools[0].spot = Some(SpotSupply { offers, notice: SignedDuration::from_secs(notice_seconds) });
    blueprint
}

#[test]
fn start_ups_vary_around_their_mean_and_those_that_launch_a_node_are_unschedulable_meanwhile() {
    let mut blueprint = blueprint();
    blueprint.pools[0].startup =
        StartupTimes::with_node_launch(SignedDuration::from_mins(5), SignedDuration::from_mins(4)).unwrap();
    let mut simulation = steady(&blueprint, 1);
    simulation.rule = Constant(401);
    let ticks = run(&mut simulation, 10, 0.0);
    let startups: Vec<Startup> = ticks.iter().flat_map(|tick| tick.observation.pools[0].startups.clone()).collect();
    let seconds = startups.iter().map(|startup| (startup.scheduling + startup.image + startup.load).as_secs_f64());
    assert_eq!(startups.len(), 400);
    assert_near("mean", seconds.sum::<f64>() / 400.0, 300.0, 0.05);

    let new_nodes = startups.iter().filter(|startup| startup.new_node).count() as u32;
    assert_near("new nodes", new_nodes.into(), 100.0, 0.25);
    let unschedulable = |minute: usize| ticks[4 * minute].observation.pools[0].unschedulable;
    assert_eq!((unschedulable(3), unschedulable(5)), (new_nodes, 0));
    assert_eq!(simulation.fleet.totals().replica_seconds, 401 * 10 * 60, "starting is paid for");
}

#[test]
fn a_replica_without_a_gpu_is_not_paid_for_and_starts_once_there_is_one() {
    let mut simulation = steady(&blueprint(), 2);
    simulation.fleet.pools[0].gpus_available = false;
    simulation.rule = Constant(5);
    let last = run(&mut simulation, 20, 1.0).pop().unwrap();
    assert_eq!((last.observation.pools[0].unschedulable, last.totals.replica_seconds), (3, 2 * 15));
    simulation.fleet.pools[0].gpus_available = true;
    run(&mut simulation, 8, 1.0);
    assert_eq!(simulation.fleet.ready(), 5);
}

#[test]
fn a_replica_that_is_let_go_finishes_its_requests_first() {
    let mut simulation = steady(&blueprint(), 10);
    run(&mut simulation, 5, 10.0);
    simulation.rule = Constant(1);
    assert!(simulation.tick(0.0).totals.replica_seconds > 5 * 15);
    assert_eq!(run(&mut simulation, 5, 0.0).pop().unwrap().totals.replica_seconds, 15);
    assert_eq!((simulation.fleet.running(), simulation.fleet.totals().misses.queue_wait), (0, 0));
}

#[test]
fn a_rise_is_seen_only_after_the_scrape_delay() {
    for (delay, unaware) in [(0, 1), (15, 2), (40, 3)] {
        let mut simulation = steady(&Blueprint { scrape_delay: SignedDuration::from_secs(delay), ..blueprint() }, 10);
        run(&mut simulation, 5, 0.0);
        let ticks = run(&mut simulation, 2, 10.0);
        let seen = ticks.iter().position(|tick| tick.observation.traffic.arrivals_per_second > Some(0.0));
        assert_eq!(seen, Some(unaware), "at {delay}s");
    }
}

#[test]
fn a_new_replica_is_silent_for_its_first_scrapes_and_the_reading_is_then_partial() {
    let mut simulation = steady(&blueprint(), 2);
    run(&mut simulation, 2, 2.0);
    simulation.rule = Constant(3);
    let ticks = run(&mut simulation, 10, 2.0);
    let partial: Vec<_> =
        ticks.iter().filter(|tick| tick.observation.partial).map(|tick| &tick.observation.pools[0]).collect();
    assert_eq!(partial.len(), 2);
    assert!(partial.iter().all(|pool| pool.ready == Some(3) && pool.replicas.len() == 2));
    assert_eq!(ticks.last().unwrap().observation.pools[0].replicas.len(), 3);
}

#[test]
fn a_replica_serves_under_notice_and_its_replacement_waits_for_room() {
    let mut simulation = steady(&on_spot(120), 10);
    let ticks = run(&mut simulation, 20, 5.0);
    let pool = |tick: usize| &ticks[tick].observation.pools[0];
    assert_eq!((pool(41).ready, pool(41).under_notice, pool(41).interrupted), (Some(10), 4, 4));
    assert_eq!((pool(42).under_notice, pool(42).interrupted), (4, 0));
    assert_eq!((pool(79).ready, pool(79).unschedulable, ticks[79].totals.replica_seconds), (Some(6), 4, 6 * 15));
    assert_eq!(simulation.fleet.totals().interruptions, 4);
}

#[test]
fn a_node_that_goes_without_notice_drops_its_requests_and_they_are_late() {
    for sidecar in [None, Some(ByClass { interactive: 0.0, standard: 1.0, batch: 0.0 })] {
        let mut simulation = steady(&Blueprint { sidecar, ..on_spot(0) }, 10);
        run(&mut simulation, 10, 10.0);
        let in_flight = simulation.fleet.running() as f64;
        assert_eq!(simulation.fleet.totals().misses.queue_wait, 0);
        assert_near("dropped", simulation.tick(0.0).totals.misses.queue_wait as f64, 0.4 * in_flight, 0.2);
    }
}

#[test]
fn a_least_loaded_balancer_gives_a_faster_pool_more() {
    let mut blueprint = blueprint();
    blueprint.pools.push(blueprint.pools[0].clone());
    blueprint.pools[1].engine = blueprint.engine().times_as_fast(3.0);
    let fleet = SimulatedFleet::new(&blueprint, Timestamp::UNIX_EPOCH, &[4, 4]);
    let mut simulation = Simulation { fleet, rule: Constant(4) };
    run(&mut simulation, 60, 0.85 * 4.0 * (1.6 + 4.8));
    let arrived = |pool: usize| simulation.fleet.pools[pool].totals().arrived as f64;
    assert_near("its share", arrived(1) / arrived(0), 3.0, 0.1);
    assert!(simulation.fleet.totals().late_share() < 0.01);
}
