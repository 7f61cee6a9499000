//! The fleet model, the HPA model, and the commands `demo`, `simulate` and `report`.

mod commands;
mod demo;
mod engines;
mod fleet;
mod gateway;
mod live_report;
mod peers;
mod real_hpa;

use foresail::internal::{
    simulate::{Blueprint, Constant, Load, SimulatedFleet, Simulation, Tick},
    spec::Settings,
};
use jiff::Timestamp;
use serde_json::{Value, json};

/// The six-line scaler, with this objective.
fn settings(objective: &Value) -> Settings {
    let target = json!({"kind": "Deployment", "name": "llama"});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 60, "objective": objective});
    Settings::from_json(&spec).unwrap()
}

/// A queue wait of 5 s, on replicas that run 16 requests at once and complete 1.6 a second.
fn blueprint() -> Blueprint {
    Blueprint::described_by(&settings(&json!({})))
}

fn steady(blueprint: &Blueprint, replicas: u32) -> Simulation<Constant> {
    Simulation { fleet: SimulatedFleet::new(blueprint, Timestamp::UNIX_EPOCH, &[replicas]), rule: Constant(replicas) }
}

fn run(simulation: &mut Simulation<Constant>, minutes: usize, load: impl Into<Load>) -> Vec<Tick> {
    let load = load.into();
    (0..4 * minutes).map(|_| simulation.tick(load)).collect()
}

#[track_caller]
fn assert_near(what: &str, actual: f64, expected: f64, share: f64) {
    assert!((actual / expected - 1.0).abs() <= share, "{what}: {actual}, expected {expected}");
}
