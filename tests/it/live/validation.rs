//! A manifest in a file gets the answer that it would get from the cluster.

use foresail::internal::{
    cluster::ScalerObject,
    files::{read_budget, read_scaler},
};
use kube::api::DynamicObject;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::Cluster;

fn manifest(extra: &Value) -> Value {
    let mut spec = json!({"maxReplicas": 4});
    if extra.get("pools").is_none() && extra.get("roles").is_none() {
        spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "llama"});
    }
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": "llama"}, "spec": spec})
}

/// The scaler as `serve` would read it, or `None` if the API server refuses it.
fn stored(cluster: &Cluster, manifest: &Value) -> Option<ScalerObject> {
    let path = "/apis/foresail.dev/v1alpha1/namespaces/serving/predictivescalers?dryRun=All&fieldValidation=Strict";
    let (status, reply) = cluster.api.call(Method::POST, path, Some(manifest));
    assert!([201, 400, 422].contains(&status), "{reply}");
    (status == 201).then(|| serde_json::from_value::<DynamicObject>(reply).unwrap().into())
}

fn durations() -> Vec<Value> {
    let texts =
        ["15m", "0.5h", "1h30m", "900000ms", "15 minutes", "PT15M", "15M", "1h 5m", "+15m", "00:15:00", "15", ""];
    let in_each_field = |text: &str| {
        [
            json!({"objective": {"queueWait": text}}),
            json!({"objective": {"timeToFirstToken": text}}),
            json!({"objective": {"interTokenLatency": text}}),
            json!({"forecast": {"horizon": text}}),
            json!({"replica": {"startupTime": text}}),
            json!({"queueRule": {"type": "Tiered", "tiered": {"keepFor": text}}}),
            json!({"schedules": [{"name": "a", "minReplicas": 2, "cron": "0 9 * * *", "duration": text}]}),
        ]
    };
    texts.into_iter().flat_map(in_each_field).collect()
}

fn times() -> Vec<Value> {
    let texts = [
        "2026-01-05T09:00:00Z",
        "2026-01-05T09:00:00.5+02:00",
        "2026-01-05 09:00:00Z",
        "2026-01-05T09:00Z",
        "20260105T090000Z",
        "2026-01-05T09:00:00+02",
        "2026-01-05T09:00:00+01:00[Europe/Berlin]",
        "2026-01-05T09:00:00",
        "2026-02-30T09:00:00Z",
    ];
    let end = "2027-01-01T00:00:00Z";
    let in_each_field = |start: &str| {
        [
            json!({"forecast": {"exclusions": [{"start": start, "end": end}]}}),
            json!({"forecast": {"events": [{"start": start, "end": end, "factor": "2"}]}}),
            json!({"schedules": [{"name": "a", "minReplicas": 2, "start": start, "end": end}]}),
        ]
    };
    texts.into_iter().flat_map(in_each_field).collect()
}

fn prices() -> Vec<Value> {
    let pool = |price: &str| {
        let target = json!({"kind": "Deployment", "name": "llama"});
        json!({"pools": [{"name": "a", "capacityType": "Spot", "pricePerHour": price, "scaleTargetRef": target}]})
    };
    ["2.10", "0", ".5", "1e2", " 2", "+2"].map(pool).to_vec()
}

fn roles() -> Vec<Value> {
    let target = |name: String| json!({"kind": "Deployment", "name": name});
    let role = |(index, kind): (usize, &&str)| json!({"name": format!("r{index}"), "type": kind, "scaleTargetRef": target(format!("d{index}"))});
    let of_kinds = |kinds: &[&str]| kinds.iter().enumerate().map(role).collect::<Value>();
    let lists: [&[&str]; 7] =
        [&["Prefill", "Decode"], &["Decode"], &["Prefill", "Stage"], &["Stage"; 8], &["Stage"; 9], &["stage"], &[]];
    let beside_target = json!({"roles": of_kinds(&["Stage"]), "scaleTargetRef": target("llama".into())});
    lists.into_iter().map(|kinds| json!({"roles": of_kinds(kinds)})).chain([beside_target]).collect()
}

fn sizes() -> Vec<Value> {
    let schedule = |name: String| json!({"name": name, "minReplicas": 2, "cron": "0 9 * * *", "duration": "1h"});
    let schedules = |count: u32| (0..count).map(|index| schedule(format!("s{index}"))).collect::<Value>();
    let labels = |count: u32| (0..count).map(|index| (format!("l{index}"), "x")).collect::<Value>();
    vec![
        json!({}),
        json!({"schedules": schedules(64)}),
        json!({"schedules": schedules(65)}),
        json!({"schedules": [schedule(String::new())]}),
        json!({"schedules": [schedule("é".repeat(63))]}),
        json!({"schedules": [schedule("a".repeat(64))]}),
        json!({"metrics": {"matchLabels": labels(8)}}),
        json!({"metrics": {"matchLabels": labels(9)}}),
        json!({"metrics": {"queries": {"waiting": ""}}}),
        json!({"metrics": {"queries": {"waiting": "1".repeat(4097)}}}),
        json!({"pools": [], "scaleTargetRef": {"kind": "Deployment", "name": "llama"}}),
        json!({"forecast": {"model": {"configMapKeyRef": {"name": "a", "key": ""}}}}),
        json!({"objective": {"attainment": 0.49}}),
        json!({"replica": {"concurrency": 1_000_001}}),
        json!({"forecast": {"horizn": "5m"}}),
    ]
}

#[test]
fn a_file_is_refused_or_read_exactly_as_the_cluster_would() {
    let cluster = Cluster::start("");
    cluster.install_crd();
    let file = cluster.folder().join("scaler.yaml");
    let mut accepted = 0;
    for extra in [durations(), times(), prices(), roles(), sizes()].concat() {
        let manifest = manifest(&extra);
        std::fs::write(&file, manifest.to_string()).unwrap();
        let in_cluster = stored(&cluster, &manifest).and_then(|scaler| scaler.settings.ok());
        let from_file = read_scaler(&file).map(|scaler| scaler.settings);
        assert!(in_cluster.as_deref() == from_file.as_ref().ok(), "{extra}: the file gives {from_file:?}");
        accepted += u32::from(in_cluster.is_some());
    }
    assert!(accepted > 30, "only {accepted} were valid");
}

#[test]
fn the_wait_is_bounded_by_default_only_where_the_first_token_is_not() {
    let cluster = Cluster::start("");
    cluster.install_crd();
    let wait = |objective: Value| {
        let scaler = stored(&cluster, &manifest(&json!({"objective": objective}))).unwrap();
        scaler.settings.unwrap().objective.bounds.queue_wait.map(|wait| wait.as_secs())
    };
    assert_eq!(wait(json!({})), Some(5));
    assert_eq!(wait(json!({"interTokenLatency": "50ms"})), Some(5));
    assert_eq!(wait(json!({"timeToFirstToken": "20s"})), None);
    assert_eq!(wait(json!({"timeToFirstToken": "20s", "queueWait": "5s"})), Some(5));
}

#[test]
fn the_examples_of_roles_and_of_a_budget_are_accepted() {
    let cluster = Cluster::start("");
    cluster.install_crd();
    let example = |name: &str| format!("{}/deploy/examples/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    for stack in ["llm-d", "dynamo", "kserve"] {
        let text = std::fs::read_to_string(example(&format!("roles-{stack}"))).unwrap();
        let scaler: Value = serde_saphyr::from_str(text.split("\n---\n").next().unwrap()).unwrap();
        assert_eq!(stored(&cluster, &scaler).unwrap().settings.unwrap().roles.len(), 2, "{stack}");
    }
    cluster.kubectl(&["apply", "-f", &example("budget"), "-f", &example("scale-to-zero")]);
    for (metrics, has_roles) in [
        (json!({}), false),
        (json!({"router": {"type": "istio"}}), false),
        (json!({"router": {"type": "dynamo"}}), true),
    ] {
        let target = json!({"kind": "Deployment", "name": "a"});
        let mut spec = json!({"minReplicas": 0, "maxReplicas": 1, "metrics": metrics});
        if has_roles {
            spec["roles"] = json!([{"name": "a", "type": "Stage", "scaleTargetRef": target}]);
        } else {
            spec["scaleTargetRef"] = target;
        }
        let scaler = json!({"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": "a"}, "spec": spec});
        assert!(cluster.try_apply(&scaler.to_string()).unwrap_err().contains("metrics.router"), "{spec}");
    }
    assert_eq!(read_budget(example("budget").as_ref()).unwrap().members.len(), 2);
}
