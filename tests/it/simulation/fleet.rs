//! The fleet model against queueing theory, and against what it says of itself.

use foresail::internal::{
    admission::ByClass,
    simulate::{Constant, Fleet, FleetModel, Length, Lengths, Simulation, Tick},
};
use jiff::{SignedDuration, Timestamp};

use super::assert_near;

fn steady(model: &FleetModel, replicas: u32) -> Simulation<Constant> {
    Simulation::new(model, Constant(replicas), Timestamp::UNIX_EPOCH, replicas)
}

fn run(simulation: &mut Simulation<Constant>, minutes: usize, rate: f64) -> Vec<Tick> {
    (0..4 * minutes).map(|_| simulation.tick(rate)).collect()
}

/// The chance that a request waits at all, with `servers` and `load` erlangs offered.
fn erlang_c(servers: u32, load: f64) -> f64 {
    let blocking = (1..=servers).fold(1.0, |blocking, n| load * blocking / (f64::from(n) + load * blocking));
    blocking / (1.0 - load / f64::from(servers) * (1.0 - blocking))
}

#[test]
fn with_exponential_service_and_no_slowdown_it_waits_as_erlang_c_says() {
    assert_near("the textbook's two servers", erlang_c(2, 1.0), 1.0 / 3.0, 1e-12);
    let quantile = |rank: u32| -10_000.0 * (1.0 - (f64::from(rank) + 0.5) / 20_000.0).ln();
    let lengths = Lengths::new((0..20_000).map(|rank| Length { input: 0, output: quantile(rank) as u32 }).collect());
    for (replicas, concurrency, utilisation, wait) in [(1, 1, 0.5, 1.0), (2, 4, 0.75, 0.25), (4, 8, 0.8, 0.0)] {
        // A request takes a second, so the rate is the load.
        let model = FleetModel {
            concurrency,
            max_requests_per_second: concurrency.into(),
            full_batch_slowdown: 1.0,
            lengths: lengths.clone().unwrap(),
            late_after: SignedDuration::from_secs_f64(wait),
            patience: SignedDuration::from_hours(1),
            ..FleetModel::default()
        };
        let servers = replicas * concurrency;
        let load = utilisation * f64::from(servers);
        let mut fleet = Fleet::new(&model, replicas);
        while fleet.totals().arrived < 1_000_000 {
            fleet.run_second(load);
        }
        let expected = erlang_c(servers, load) * (-(f64::from(servers) - load) * wait).exp();
        assert_near("late share", fleet.totals().late as f64 / fleet.totals().arrived as f64, expected, 0.04);
    }
}

#[test]
fn a_saturated_replica_completes_its_capacity_and_half_as_much_once_outputs_double() {
    let model = FleetModel::default();
    let mut simulation = steady(&model, 4);
    let completed = |simulation: &mut Simulation<Constant>| {
        let ticks = run(simulation, 120, 20.0);
        let rates = ticks[20..].iter().flat_map(|tick| &tick.observation.pools[0].replicas);
        rates.map(|reading| reading.completed_per_second.unwrap()).sum::<f64>() / (4 * (ticks.len() - 20)) as f64
    };
    assert_near("completions", completed(&mut simulation), 1.6, 0.02);
    simulation.fleet.set_lengths(model.lengths.with_outputs_times(2.0));
    assert_near("capacity", simulation.fleet.capacity(), 0.83, 0.02);
    assert_near("completions", completed(&mut simulation), simulation.fleet.capacity(), 0.03);
}

#[test]
fn decoding_slows_as_the_batch_fills() {
    let token_seconds = |rate| {
        let ticks = run(&mut steady(&FleetModel::default(), 1), 60, rate);
        let readings = ticks.iter().rev().flat_map(|tick| &tick.observation.pools[0].replicas);
        readings.filter_map(|reading| reading.inter_token_seconds).take(100).sum::<f64>()
    };
    assert_near("slowdown", token_seconds(5.0) / token_seconds(0.03), 2.0, 0.03);
}

#[test]
fn clients_give_up_so_the_queue_is_bounded_and_they_count_as_late() {
    let mut simulation = steady(&FleetModel::default(), 1);
    run(&mut simulation, 60, 50.0);
    assert_near("queue", simulation.fleet.waiting() as f64, 50.0 * 60.0, 0.1);
    assert_near("late", simulation.fleet.totals().late as f64, 50.0 * 60.0 * 59.0, 0.02);
}

#[test]
fn start_ups_vary_around_their_mean_and_each_is_reported_once() {
    let mut simulation = steady(&FleetModel::default(), 1);
    simulation.rule = Constant(401);
    let ticks = run(&mut simulation, 8, 0.0);
    let startups: Vec<_> = ticks.iter().flat_map(|tick| &tick.observation.pools[0].startups).collect();
    let mean = |new_node: Option<bool>| {
        let chosen = startups.iter().filter(|it| new_node.is_none_or(|wanted| it.new_node == wanted));
        let seconds: Vec<f64> = chosen.map(|it| (it.scheduling + it.image + it.load).as_secs_f64()).collect();
        seconds.iter().sum::<f64>() / seconds.len() as f64
    };
    assert_eq!(startups.len(), 400);
    assert_near("mean", mean(None), 300.0, 0.03);
    assert!(mean(Some(true)) > 1.3 * mean(Some(false)));
    assert_eq!(simulation.fleet.totals().replica_seconds, 401 * 8 * 60, "loading is paid for");
}

#[test]
fn a_replica_without_a_gpu_is_not_paid_for_and_starts_once_there_is_one() {
    let mut simulation = steady(&FleetModel::default(), 2);
    simulation.fleet.set_gpus_available(false);
    simulation.rule = Constant(5);
    let last = run(&mut simulation, 20, 1.0).pop().unwrap();
    assert_eq!((last.observation.pools[0].unschedulable, last.totals.replica_seconds), (3, 2 * 15));
    simulation.fleet.set_gpus_available(true);
    run(&mut simulation, 8, 1.0);
    assert_eq!(simulation.fleet.ready(), 5);
}

#[test]
fn a_replica_that_is_let_go_finishes_its_requests_first() {
    let mut simulation = steady(&FleetModel::default(), 10);
    run(&mut simulation, 5, 12.0);
    simulation.rule = Constant(1);
    assert!(simulation.tick(0.0).totals.replica_seconds > 5 * 15);
    assert_eq!(run(&mut simulation, 5, 0.0).pop().unwrap().totals.replica_seconds, 15);
    assert_eq!(simulation.fleet.running(), 0);
}

#[test]
fn a_rise_is_seen_only_after_the_scrape_delay() {
    for (delay, unaware) in [(0, 1), (15, 2), (40, 3)] {
        let model = FleetModel { scrape_delay: SignedDuration::from_secs(delay), ..FleetModel::default() };
        let mut simulation = steady(&model, 10);
        run(&mut simulation, 5, 0.0);
        let seen = run(&mut simulation, 2, 10.0)
            .iter()
            .position(|tick| tick.observation.traffic.arrivals_per_second > Some(0.0));
        assert_eq!(seen, Some(unaware), "at {delay}s");
    }
}

#[test]
fn behind_sidecars_an_overload_falls_on_batch_and_spares_interactive() {
    let mix = ByClass { interactive: 4.0, standard: 3.0, batch: 3.0 };
    let mut simulation = steady(&FleetModel { sidecar: Some(mix), ..FleetModel::default() }, 4);
    run(&mut simulation, 60, 1.25 * 4.0 * 1.6);
    run(&mut simulation, 10, 0.0);
    let ByClass { interactive, standard, batch } = simulation.fleet.admissions().unwrap();
    let totals = [interactive, standard, batch].map(|class| class.on_time + class.delayed + class.refused);
    assert_eq!(totals.iter().sum::<u64>(), simulation.fleet.totals().arrived);
    assert!(interactive.on_time * 100 > totals[0] * 95, "{interactive:?}");
    assert!(batch.refused * 100 > totals[2] * 40, "{batch:?}");
}
