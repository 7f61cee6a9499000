//! A scaler with no `replica`, against the request-level fleet, which knows the truth.

use foresail::internal::{
    measure::ReplicaReading,
    scaler::{ReplicaEstimate, Scaler, Source},
    simulate::{Blueprint, Foresail, Load, MeanLength, Overrides, Rule, SimulatedFleet, Simulation},
    spec::DeclaredReplica,
};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::story::{history, settings, start};

type Run = Simulation<Foresail>;

fn simulation(model: &Blueprint, mut extra: Value, rate: f64, ready: u32) -> Run {
    extra["replica"] = json!({});
    let mut scaler = Scaler::new(settings(&extra));
    scaler.merge_history(&history(120, |_| rate).into());
    Simulation { fleet: SimulatedFleet::new(model, start(), &[ready]), rule: Foresail::new(scaler, model) }
}

/// Returns the share of requests that were late.
fn run(simulation: &mut Run, minutes: u32, rate: impl Into<Load> + Copy) -> f64 {
    let before = simulation.fleet.totals();
    for _ in 0..minutes * 4 {
        simulation.tick(rate);
    }
    simulation.fleet.totals().since(before).late_share()
}

fn estimate(simulation: &Run) -> ReplicaEstimate {
    simulation.rule.decision().unwrap().pools[0].replica
}

#[track_caller]
fn assert_within_a_tenth(simulation: &Run, truth: f64) {
    let estimate = estimate(simulation);
    assert!((estimate.max_requests_per_second.unwrap().value / truth - 1.0).abs() < 0.1, "{estimate:?}, not {truth}");
}

#[test]
fn capacity_is_found_from_a_fleet_that_was_far_too_large() {
    for (concurrency, max_requests_per_second) in [(4, 0.5), (16, 1.6), (64, 3.0)] {
        let replica = DeclaredReplica {
            concurrency: Some(concurrency),
            max_requests_per_second: Some(max_requests_per_second),
            startup_time: None,
        };
        let model = Blueprint::new(&settings(&json!({})), &Overrides { replica, ..Overrides::default() });
        let rate = 8.0 * max_requests_per_second;
        let mut simulation = simulation(&model, json!({}), rate, 30);
        run(&mut simulation, 5, rate);
        let first = estimate(&simulation).max_requests_per_second.unwrap();
        assert!(first.source == Source::Cautious && first.value < max_requests_per_second, "{first:?}");

        let late = run(&mut simulation, 240, rate);
        if concurrency < 64 {
            assert_within_a_tenth(&simulation, model.capacity());
        } else {
            // So large a batch never fills at this load, and the figure stays on the safe side.
            let last = estimate(&simulation).max_requests_per_second.unwrap();
            assert!(
                last.source == Source::Cautious && (0.85..1.0).contains(&(last.value / max_requests_per_second)),
                "{last:?}"
            );
        }
        // Finding the limit means meeting it, which costs some of the next days' budget.
        assert!(late < 0.02 && simulation.fleet.asked() <= 12, "{late} late on {}", simulation.fleet.asked());
    }
}

#[test]
fn the_objective_holds_again_after_outputs_double_in_length() {
    let model = Blueprint::described_by(&settings(&json!({})));
    let mut simulation = simulation(&model, json!({}), 16.0, 8);
    run(&mut simulation, 40, 16.0);
    assert_within_a_tenth(&simulation, model.capacity());
    let measured = estimate(&simulation);
    assert_eq!(measured.max_requests_per_second.unwrap().source, Source::Measured);
    assert!((measured.concurrency.unwrap().value - 16.0).abs() < 1.0, "{measured:?}");
    let startup = measured.startup_time;
    assert!(startup.source == Source::Measured && (4..=7).contains(&startup.value.as_mins()), "{startup:?}");
    assert!(measured.startup_phases.unwrap().load > SignedDuration::ZERO);

    let usual = model.lengths.mean();
    let longer = Load { rate: 16.0, length: Some(MeanLength { output: 2.0 * usual.output, ..usual }) };
    let bare = model.replicas_filled_by(longer);
    run(&mut simulation, 15, longer);
    assert_within_a_tenth(&simulation, 16.0 / bare);
    let late = run(&mut simulation, 120, longer);
    assert!(late < 0.01 && f64::from(simulation.fleet.asked()) < 1.3 * bare, "{late} on {}", simulation.fleet.asked());
}

fn caps_the_concurrency_that_counts(field: &str, read: fn(ReplicaReading) -> Option<f64>) {
    let model = Blueprint::described_by(&settings(&json!({})));
    let latency = |simulation: &mut Run| {
        let readings = (0..120).flat_map(|_| simulation.tick(16.0).observation.pools.remove(0).replicas);
        let seconds: Vec<f64> = readings.filter_map(read).collect();
        seconds.iter().sum::<f64>() / seconds.len() as f64
    };
    let mut free = simulation(&model, json!({}), 16.0, 11);
    run(&mut free, 20, 16.0);
    let objective = 0.85 * latency(&mut free);

    let spec = json!({"objective": {field: format!("{:.1}ms", 1000.0 * objective)}});
    let mut capped = simulation(&model, spec, 16.0, 11);
    run(&mut capped, 60, 16.0);
    let achieved = latency(&mut capped);
    assert!((0.8 * objective..objective).contains(&achieved), "{achieved} for {objective}");
    let concurrency = estimate(&capped).concurrency.unwrap();
    assert!(concurrency.source == Source::LatencyObjective && concurrency.value < 13.0, "{concurrency:?}");
}

#[test]
fn an_inter_token_objective_caps_the_concurrency_that_counts() {
    caps_the_concurrency_that_counts("interTokenLatency", |reading| reading.inter_token_seconds);
}

#[test]
fn a_first_token_objective_caps_the_concurrency_that_counts() {
    caps_the_concurrency_that_counts("timeToFirstToken", |reading| reading.first_token_seconds);
}
