//! The fleet model, the HPA model, and the commands `demo`, `simulate` and `report`.

mod commands;
mod fleet;
mod live_report;
mod peers;
mod real_hpa;

use foresail::internal::spec::Settings;
use serde_json::json;

fn settings(max_replicas: u32) -> Settings {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": max_replicas});
    Settings::from_json(&spec).unwrap()
}

#[track_caller]
fn assert_near(what: &str, actual: f64, expected: f64, share: f64) {
    assert!((actual / expected - 1.0).abs() <= share, "{what}: {actual}, expected {expected}");
}
