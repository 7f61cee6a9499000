//! What a released `serve` wrote must open whole. The fixture is never regenerated.

use foresail::internal::{
    cluster::ScalerObject,
    scaler::{Checkpoint, Scaler},
    spec::Settings,
};
use kube::api::DynamicObject;
use serde_json::{Value, json};

/// Whether `now` has everything that `stored` has. Later releases may add to it.
pub fn keeps(now: &Value, stored: &Value) -> bool {
    match stored {
        Value::Object(fields) => fields.iter().all(|(name, value)| keeps(&now[name], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| keeps(&now[index], item)),
        Value::Number(number) => now.as_f64() == number.as_f64(),
        other => now == other,
    }
}

#[test]
fn a_stored_scaler_and_its_status_open_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/scaler-v1alpha1.json");
    let stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let object = ScalerObject::from(serde_json::from_value::<DynamicObject>(stored.clone()).unwrap());
    assert!(keeps(&json!(object.status), &stored["status"]), "{:#}", json!(object.status));

    let checkpoint: Checkpoint = serde_json::from_str(&object.status.checkpoint.unwrap().0).unwrap();
    let mut scaler = Scaler::new(Settings::clone(&object.settings.unwrap()));
    scaler.restore(&checkpoint);
    let (old, new) = (&stored["status"]["checkpoint"], json!(scaler.checkpoint()));
    let (budget, replica) = (&old["budget"], &old["replica"]);
    let pool = json!({
        "cost": {"fullest": replica["fullest"], "saturated": replica["saturated"], "revision": replica["revision"], "pace": {"step": 13.282}},
        "startups": replica["startups"],
    });
    let migrated = json!({
        "version": 2,
        "time": old["time"],
        "desiredReplicas": old["desiredReplicas"],
        "holdUntil": old["holdUntil"],
        "price": old["price"],
        "bounds": {"queueWait": {"requests": budget["requests"], "misses": budget["late"], "seconds": budget["seconds"], "debt": budget["debt"]}},
        "pools": [pool, pool, pool],
        "allocator": {"at": old["allocator"]["at"], "loadShare": old["allocator"]["loadShare"], "pools": old["allocator"]["pools"]},
    });
    assert!(keeps(&new, &migrated), "{new:#}");
}
