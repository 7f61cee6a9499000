//! Scalers that are wrong, and targets that are not plain Deployments.

use reqwest::Method;
use serde_json::{Value, json};

use super::{annotate, known_replica, pin};
use crate::{
    command::{failure, stdout},
    rig::{Cluster, Engine, Load, Rig, history, now, stays, wait_until},
};

fn refusal(cluster: &Cluster, extra: &Value) -> String {
    let mut spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "x"}, "maxReplicas": 4});
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    let scaler = json!({"apiVersion": "foresail.dev/v1alpha1", "kind": "PredictiveScaler", "metadata": {"name": "x"}, "spec": spec});
    let (status, reply) = cluster.api.call(
        Method::POST,
        "/apis/foresail.dev/v1alpha1/namespaces/serving/predictivescalers",
        Some(&scaler),
    );
    assert_eq!(status, 422, "{extra}: {reply}");
    reply["message"].as_str().unwrap().to_owned()
}

#[test]
fn an_invalid_scaler_is_refused_or_named_and_disturbs_no_other() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    let pool = |name, target| json!({"name": name, "capacityType": "Spot", "pricePerHour": "1", "scaleTargetRef": {"kind": "Deployment", "name": target}});
    for (extra, field) in [
        (json!({"minReplicas": 5}), "spec.minReplicas"),
        (json!({"maxReplicas": 0}), "spec.maxReplicas"),
        (json!({"mode": "Dry"}), "spec.mode"),
        (json!({"objective": {"attainment": 1}}), "spec.objective.attainment"),
        (json!({"forecast": {"horizon": "soon"}}), "spec.forecast.horizon"),
        (json!({"schedules": [{"name": "a", "minReplicas": 2}]}), "spec.schedules[0]"),
        (json!({"scaleTargetRef": null, "pools": [pool("a", "x"), pool("a", "y")]}), "spec.pools[1]"),
    ] {
        let message = refusal(cluster, &extra);
        assert!(message.contains(field), "{message}");
    }

    cluster.deploy("llama", 2);
    let _serve = rig.serve(&["--no-own-queries"]);
    cluster.add_scaler("llama", &known_replica());
    for (name, spec, reason, named) in [
        ("zone", json!({"forecast": {"timeZone": "Mars/Olympus"}}), "InvalidSpec", "spec.forecast.timeZone"),
        ("queries", json!({"metrics": {"queries": {"waiting": "up"}}}), "InvalidSpec", "spec.metrics.queries"),
        (
            "escape",
            json!({"scaleTargetRef": {"kind": "Deployment", "name": "../../other/deployments/x"}}),
            "InvalidSpec",
            "spec.scaleTargetRef.name",
        ),
        ("absent", json!({}), "TargetNotFound", "spec.scaleTargetRef"),
        ("kind", json!({"scaleTargetRef": {"kind": "DaemonSet", "name": "x"}}), "TargetNotFound", "no kind DaemonSet"),
    ] {
        cluster.add_scaler(name, &spec);
        let condition = cluster.wait_for_condition(name, "Ready", reason);
        assert!(condition["message"].as_str().unwrap().contains(named), "{condition}");
        assert_eq!(cluster.metric(&format!("scaler={name}")).0, 503);
    }
    let explained = stdout(cluster.foresail().args(["explain", "zone", "-n", "serving"]));
    assert!(explained.contains("has no decision") && explained.contains("Mars/Olympus"), "{explained}");
    assert!(failure(cluster.foresail().args(["explain", "nobody", "-n", "serving"]), 1).contains("serving/nobody"));

    pin(cluster, "llama", 3);
    wait_until("the sound scaler to work", || cluster.replicas("llama"), |replicas| *replicas == 3);
    annotate(cluster, "llama", "pinned-replicas", &json!("lots"));
    cluster.wait_for_condition("llama", "Ready", "InvalidSpec");
    stays("a hold", 2, || cluster.replicas("llama"), |replicas| *replicas == 3);

    pin(cluster, "llama", 3);
    let (_, answer) =
        wait_until("an answer", || cluster.metric("scaler+in+(llama),pool==default"), |(status, _)| *status == 200);
    assert_eq!(answer["items"].as_array().unwrap().len(), 1);
    for (selector, status) in [
        ("", 400),
        ("scaler", 400),
        ("scaler+in+(llama,zone)", 400),
        ("scaler=nobody", 404),
        ("scaler=llama,pool=x", 404),
    ] {
        assert_eq!(cluster.metric(selector).0, status, "{selector}");
    }
}

#[test]
fn an_idle_service_reaches_its_minimum_unless_a_reading_is_partial_or_on_call_forbids_it() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    let names = ["idle", "partial", "forbidden", "young"];
    let quiet_hours =
        names[..3].iter().flat_map(|name| history(name, now() - 7200..now() - Engine::WARM_SECONDS, |_| 0.0));
    rig.prometheus.write(&quiet_hours.collect::<Vec<_>>());
    let _engines = names.map(|name| {
        cluster.deploy(name, 3);
        let engine =
            Engine::start(&rig, &[name], Load { silent_pods: usize::from(name == "partial"), ..Load::default() });
        let mut spec = known_replica();
        spec["minReplicas"] = json!(2);
        cluster.add_scaler(name, &spec);
        engine
    });
    annotate(cluster, "forbidden", "no-scale-down", &json!("true"));
    let _serve = rig.serve(&[]);
    let is_excused = |examined: &String| examined.contains("ok    queries      only 2 of 3");
    wait_until("a new pod's silence to be no fault", || super::status::doctor(&rig, "partial"), is_excused);

    let condition = cluster.wait_for_condition("young", "ForecastReady", "LittleHistory");
    assert!(condition["message"].as_str().unwrap().contains("reacting to the queue"), "{condition}");
    wait_until("the minimum", || cluster.replicas("idle"), |replicas| *replicas == 2);
    wait_until(
        "on call's hold",
        || cluster.status("forbidden")["decision"]["reason"].clone(),
        |reason| reason == "NoScaleDown",
    );
    cluster.wait_for_condition("partial", "MetricsAvailable", "Partial");
    let examined = super::status::doctor(&rig, "partial");
    assert!(examined.contains("FAULT queries      only 2 of 3"), "{examined}");
    stays(
        "no other to shrink",
        3,
        || [cluster.replicas("partial"), cluster.replicas("forbidden")],
        |sizes| *sizes == [3, 3],
    );
}

/// The parts of a LeaderWorkerSet that an autoscaler sees. The test plays its controller.
fn group_kind() -> Value {
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "leaderworkersets.leaderworkerset.x-k8s.io"},
        "spec": {
            "group": "leaderworkerset.x-k8s.io", "scope": "Namespaced",
            "names": {"kind": "LeaderWorkerSet", "plural": "leaderworkersets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"scale": scale}, "schema": schema}],
        },
    })
}

#[test]
fn a_replica_that_is_a_group_of_pods_is_ready_when_all_are_and_says_when_gpus_are_short() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.apply(&group_kind().to_string());
    let sets = "/apis/leaderworkerset.x-k8s.io/v1/namespaces/serving/leaderworkersets";
    wait_until("the kind", || cluster.api.get(sets), Value::is_object);
    let label = |name: &str| format!("leaderworkerset.sigs.k8s.io/{name}");
    let selector = format!("{}=big,{}=0", label("name"), label("worker-index"));
    let set = json!({
        "apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "metadata": {"name": "big"},
        "spec": {"replicas": 3}, "status": {"replicas": 3, "selector": selector},
    });
    cluster.api.write(Method::POST, sets, &set);
    for (group, worker) in (0..3).flat_map(|group| [(group, 0), (group, 1)]) {
        let name = if worker == 0 { format!("big-{group}") } else { format!("big-{group}-{worker}") };
        let labels = json!({
            label("name"): "big", label("group-index"): group.to_string(), label("worker-index"): worker.to_string(),
            "app": if worker == 0 && group < 2 { "leader" } else { "other" },
        });
        let node_selector = if (group, worker) == (2, 1) { json!({"gpu": "none-left"}) } else { json!({}) };
        let pod = json!({
            "metadata": {"name": name, "labels": labels, "annotations": {label("size"): "2"}},
            "spec": {"containers": [{"name": "engine", "image": "engine"}], "nodeSelector": node_selector},
        });
        cluster.api.write(Method::POST, "/api/v1/namespaces/serving/pods", &pod);
    }
    wait_until("the leaders", || cluster.ready_pods("leader").len(), |ready| *ready == 2);
    let _engine = Engine::start(&rig, &["leader"], Load { per_second: 9.0, waiting: 50.0, ..Load::default() });
    let _serve = rig.serve(&[]);
    let target = json!({"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "name": "big"});
    cluster.add_scaler(
        "big",
        &json!({"scaleTargetRef": target, "replica": {"concurrency": 16, "maxRequestsPerSecond": 1.6}}),
    );

    cluster.wait_for_condition("big", "MetricsAvailable", "Fresh");
    let size = || cluster.api.get(&format!("{sets}/big"))["spec"]["replicas"].as_u64().unwrap();
    wait_until("the HPA to add groups", size, |groups| *groups >= 6);
    cluster.wait_for_condition("big", "CapacityAvailable", "NoGpus");
    assert_eq!(cluster.status("big")["readyReplicas"], 2);
}
