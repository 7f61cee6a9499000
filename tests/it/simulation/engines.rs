//! The simulated engines and balancers, against queueing theory and against their stated costs.

use foresail::internal::{
    admission::ByClass,
    measure::ReplicaReading,
    simulate::{Balancer, Blueprint, Engine, Length, Lengths, Load, MeanLength, Tick},
};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{assert_near, blueprint, run, settings, steady};

const LARGE: Engine = Engine {
    per_pass: 0.013,
    per_prompt_token: 50e-6,
    per_request: 30e-6,
    per_cached_token: 40e-9,
    cache_tokens: Some(300_000),
    max_requests: 256,
    prefill_tokens: 8192,
};

fn fleet_of(engine: Engine, sample: Vec<Length>, objective: &Value) -> Blueprint {
    let mut blueprint = Blueprint::described_by(&settings(objective));
    blueprint.pools[0].engine = engine;
    Blueprint { lengths: Lengths::new(sample).unwrap(), ..blueprint }
}

fn mean(ticks: &[Tick], figure: fn(&ReplicaReading) -> Option<f64>) -> f64 {
    let values: Vec<f64> =
        ticks.iter().flat_map(|tick| &tick.observation.pools[0].replicas).filter_map(figure).collect();
    values.iter().sum::<f64>() / values.len() as f64
}

/// The chance that a request waits at all, with `servers` and `load` erlangs offered.
fn erlang_c(servers: u32, load: f64) -> f64 {
    let blocking = (1..=servers).fold(1.0, |blocking, n| load * blocking / (f64::from(n) + load * blocking));
    blocking / (1.0 - load / f64::from(servers) * (1.0 - blocking))
}

#[test]
fn behind_a_random_balancer_each_replica_waits_as_erlang_c_says() {
    assert_near("the textbook's two servers", erlang_c(2, 1.0), 1.0 / 3.0, 1e-12);
    // Exponential service with a mean of a second, so that the rate is the load.
    let quantile = |rank: u32| -10_000.0 * (1.0 - (f64::from(rank) + 0.5) / 20_000.0).ln();
    let sample: Vec<_> = (0..20_000).map(|rank| Length { input: 0, output: quantile(rank) as u32 }).collect();
    for (replicas, slots, utilisation, wait) in [(1, 1, 0.5, 1.0), (3, 4, 0.75, 0.25), (2, 32, 0.8, 0.01)] {
        let objective = json!({"queueWait": format!("{wait}s")});
        let blueprint = Blueprint {
            balancer: Balancer::Random,
            patience: SignedDuration::from_hours(1),
            ..fleet_of(Engine::flat(1e-4, slots), sample.clone(), &objective)
        };
        let load = utilisation * f64::from(slots);
        let mut fleet = steady(&blueprint, replicas).fleet;
        while fleet.totals().arrived < 1_000_000 {
            fleet.run_second((load * f64::from(replicas)).into());
        }
        let expected = erlang_c(slots, load) * (-(f64::from(slots) - load) * wait).exp();
        assert_near("late share", fleet.totals().late_share(), expected, 0.04);
    }
}

#[test]
fn a_least_loaded_balancer_is_far_less_late_than_a_random_one_and_favours_no_replica() {
    let run_behind = |balancer| {
        let mut simulation = steady(&Blueprint { balancer, ..blueprint() }, 10);
        let ticks = run(&mut simulation, 120, 14.0);
        (simulation.fleet.totals().late_share(), ticks)
    };
    let (random, _) = run_behind(Balancer::Random);
    let (least_loaded, ticks) = run_behind(Balancer::LeastLoaded);
    assert!(random > 0.03 && least_loaded < random / 10.0, "{random} and {least_loaded}");
    for replica in [0, 9] {
        let rates =
            ticks[8..].iter().map(|tick| tick.observation.pools[0].replicas[replica].completed_per_second.unwrap());
        assert_near("its share", rates.sum::<f64>() / (ticks.len() - 8) as f64, 1.4, 0.03);
    }
}

#[test]
fn a_saturated_replica_completes_its_capacity_at_any_length_and_speed() {
    let blueprint = blueprint();
    let mut simulation = steady(&blueprint, 4);
    let completed = |ticks: Vec<Tick>| mean(&ticks[20..], |reading| reading.completed_per_second);
    assert_near("completions", completed(run(&mut simulation, 120, 20.0)), 1.6, 0.02);

    let usual = blueprint.lengths.mean();
    let longer = Load { rate: 20.0, length: Some(MeanLength { output: 2.0 * usual.output, ..usual }) };
    assert_near("with answers twice as long", completed(run(&mut simulation, 120, longer)), 0.83, 0.03);

    simulation.fleet.pools[0].engine = blueprint.engine().times_as_fast(2.0);
    assert_near("twice as fast", completed(run(&mut simulation, 120, 20.0)), 3.2, 0.02);
}

#[test]
fn long_requests_fill_the_cache_before_the_batch() {
    let length = Length { input: 9500, output: 500 };
    let blueprint = fleet_of(LARGE, vec![length], &json!({}));
    let ticks = run(&mut steady(&blueprint, 1), 60, 5.0);
    assert_near("running", mean(&ticks[20..], |reading| reading.running), 30.0, 0.03);
    assert_near("cache", mean(&ticks[20..], |reading| reading.cache_usage), 1.0, 0.03);
    assert_near("completions", mean(&ticks[20..], |reading| reading.completed_per_second), blueprint.capacity(), 0.05);
}

#[test]
fn an_idle_replica_takes_what_its_costs_say_and_misses_only_the_bound_below_that() {
    // The prompt takes two passes and half a second. Each later token takes a pass, with the prompt in the cache.
    let (first_token, inter_token) = (2.0 * 0.013 + 0.5, 0.013 + 10_000.0 * 40e-9);
    let objective = json!({"queueWait": "5s", "timeToFirstToken": "500ms", "interTokenLatency": "200ms"});
    let blueprint = fleet_of(LARGE, vec![Length { input: 10_000, output: 100 }], &objective);
    let mut simulation = steady(&blueprint, 20);
    let ticks = run(&mut simulation, 30, 0.5);
    assert_near("first token", mean(&ticks, |reading| reading.first_token_seconds), first_token, 0.005);
    assert_near("later tokens", mean(&ticks, |reading| reading.inter_token_seconds), inter_token, 0.005);
    assert_near("service", mean(&ticks, |reading| reading.service_seconds), first_token + 99.0 * inter_token, 0.005);
    assert_near("tokens in", mean(&ticks, |reading| reading.input_tokens_per_second), 5000.0 / 20.0, 0.1);
    assert_near("tokens out", mean(&ticks, |reading| reading.output_tokens_per_second), 50.0 / 20.0, 0.1);

    run(&mut simulation, 1, 0.0);
    let totals = simulation.fleet.totals();
    let misses = totals.misses;
    assert_eq!((misses.queue_wait, misses.time_to_first_token, misses.inter_token_latency), (0, totals.arrived, 0));
}

#[test]
fn streams_slow_down_before_anything_waits() {
    let objective = json!({"interTokenLatency": "25ms"});
    let blueprint = fleet_of(LARGE, vec![Length { input: 1000, output: 200 }], &objective);
    let totals_at = |utilisation: f64| {
        let mut simulation = steady(&blueprint, 1);
        run(&mut simulation, 30, utilisation * blueprint.capacity());
        simulation.fleet.totals()
    };
    let (light, busy) = (totals_at(0.2), totals_at(0.7));
    assert!(light.late_share() < 0.001, "{light:?}");
    assert!(busy.late_share() > 0.9 && busy.misses.queue_wait == 0, "{busy:?}");
}

#[test]
fn clients_give_up_so_the_queue_is_bounded_and_monitoring_counts_them_as_arrived_and_late() {
    let blueprint = Blueprint::described_by(&settings(&json!({"timeToFirstToken": "2s"})));
    let mut simulation = steady(&blueprint, 1);
    let traffic = run(&mut simulation, 60, 50.0).pop().unwrap().observation.traffic;
    assert_near("queue", traffic.waiting.unwrap(), 50.0 * 60.0, 0.1);
    assert_near("arrivals", traffic.arrivals_per_second.unwrap(), 50.0, 0.1);
    assert_near("long waits", traffic.misses_per_second.queue_wait.unwrap(), 50.0, 0.1);
    assert_near("slow first tokens", traffic.misses_per_second.time_to_first_token.unwrap(), 50.0, 0.1);
    assert_eq!(traffic.misses_per_second.inter_token_latency, None);
    assert_near("late", simulation.fleet.totals().late_share(), 59.0 / 60.0, 0.005);
}

#[test]
fn behind_sidecars_an_overload_falls_on_batch_and_spares_interactive() {
    let mix = ByClass { interactive: 4.0, standard: 3.0, batch: 3.0 };
    let mut simulation = steady(&Blueprint { sidecar: Some(mix), ..blueprint() }, 4);
    run(&mut simulation, 60, 1.25 * 4.0 * 1.6);
    run(&mut simulation, 10, 0.0);
    let ByClass { interactive, standard, batch } = simulation.fleet.admissions().unwrap();
    let totals = [interactive, standard, batch].map(|class| class.on_time + class.delayed + class.refused);
    assert_eq!(totals.iter().sum::<u64>(), simulation.fleet.totals().arrived);
    assert!(interactive.on_time * 100 > totals[0] * 95, "{interactive:?}");
    assert!(batch.refused * 100 > totals[2] * 40, "{batch:?}");
}
