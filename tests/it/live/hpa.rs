//! The HPA lands on the plan, and is Foresail's only where nobody else has one.

use std::time::Duration;

use serde_json::{Value, json};

use super::{annotate, known_replica, pin};
use crate::rig::{Cluster, Rig, stays, wait_until};

fn lands_on(cluster: &Cluster, plan: u64) {
    pin(cluster, "llama", plan);
    wait_until(
        &format!("{plan} replicas"),
        || (cluster.replicas("llama"), cluster.ready_pods("llama").len()),
        |it| *it == (plan, plan as usize),
    );
}

fn lands_exactly_and_does_not_ratchet(rig: &Rig) {
    let cluster = &rig.cluster;
    cluster.deploy("llama", 20);
    cluster.add_scaler("llama", &known_replica());
    // All but the last are inside the 10% band.
    for plan in [21, 22, 21, 20, 40, 20] {
        lands_on(cluster, plan);
    }
    cluster.wait_for_condition("llama", "Ready", "Scaling");
    stays("the plan", 3, || cluster.replicas("llama"), |replicas| *replicas == 20);

    cluster.kubelet.set_startup(Duration::from_hours(1));
    let rolling = json!({"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}});
    cluster.patch_deployment(
        "llama",
        &json!({"spec": {"strategy": rolling, "template": {"metadata": {"labels": {"v": "2"}}}}}),
    );
    let existing =
        || cluster.api.get("/apis/apps/v1/namespaces/serving/deployments/llama/scale")["status"]["replicas"].clone();
    wait_until("the surge", existing, |pods| *pods == 22);
    stays("no ratchet", 6, || cluster.replicas("llama"), |replicas| *replicas == 20);
}

#[test]
fn the_managed_hpa_is_exact_where_the_cluster_drops_tolerance() {
    let rig = Rig::with_feature_gates("HPAConfigurableTolerance=false");
    let _serve = rig.serve(&[]);
    lands_exactly_and_does_not_ratchet(&rig);
    let spec = &rig.cluster.hpas()[0]["spec"];
    assert_eq!(
        (&spec["minReplicas"], &spec["maxReplicas"]),
        (&json!(1), &json!(64)),
        "at rest the bounds are the user's"
    );
    assert_eq!(spec["behavior"]["scaleUp"]["tolerance"], Value::Null);
}

#[test]
fn the_managed_hpa_is_exact_and_unfenced_where_the_cluster_honours_tolerance() {
    let rig = Rig::with_feature_gates("HPAConfigurableTolerance=true");
    let _serve = rig.serve(&[]);
    lands_exactly_and_does_not_ratchet(&rig);
    let behavior = &rig.cluster.hpas()[0]["spec"]["behavior"];
    assert_eq!((&behavior["scaleUp"]["tolerance"], &behavior["scaleUp"]["selectPolicy"]), (&json!("0"), &json!("Max")));
}

#[test]
fn the_managed_hpa_is_exact_on_the_oldest_kubernetes_that_the_chart_accepts() {
    let rig = Rig::on(Cluster::start_oldest());
    let minor = rig.cluster.api.get("/version")["gitVersion"].as_str().unwrap().split('.').nth(1).unwrap().to_owned();
    let chart = include_str!("../../../deploy/chart/Chart.yaml");
    assert!(
        chart.contains(&format!("kubeVersion: \">=1.{minor}.0-0\"")),
        "this is 1.{minor}, and the chart says {chart}"
    );
    let _serve = rig.serve(&[]);
    lands_exactly_and_does_not_ratchet(&rig);
}

#[test]
fn an_hpa_that_overlapping_selectors_stop_shows_in_ready_and_in_doctor() {
    let rig = Rig::start();
    let (cluster, _serve) = (&rig.cluster, rig.serve(&[]));
    cluster.deploy("llama", 2);
    cluster.add_scaler("llama", &known_replica());
    cluster.wait_for_condition("llama", "Ready", "Scaling");

    let labels = json!({"app": "llama", "track": "canary"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "engine", "image": "engine"}]}});
    let canary = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "canary", "namespace": "serving"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    });
    cluster.apply(&canary.to_string());
    cluster.add_scaler("canary", &known_replica());
    let stopped = cluster.wait_for_condition("llama", "Ready", "HpaStopped");
    assert!(stopped["message"].as_str().unwrap().contains("AmbiguousSelector"), "{stopped}");
    let examined = cluster.foresail().args(["doctor", "llama", "-n", "serving"]).output().unwrap();
    let text = String::from_utf8(examined.stdout).unwrap();
    assert!(text.lines().any(|line| line.starts_with("FAULT") && line.contains("AmbiguousSelector")), "{text}");

    cluster.kubectl(&["delete", "pscaler", "canary", "-n", "serving"]);
    cluster.wait_for_condition("llama", "Ready", "Scaling");
}

fn own_hpa(metric: &Value) -> String {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "llama"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 64, "metrics": [metric]});
    let metadata = json!({"name": "mine", "namespace": "serving"});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec})
        .to_string()
}

#[test]
fn a_service_moves_from_its_own_hpa_to_foresail_and_back_without_losing_a_replica() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    let names =
        || cluster.hpas().iter().map(|hpa| hpa["metadata"]["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    cluster.deploy("llama", 22);
    let on_cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}});
    cluster.apply(&own_hpa(&on_cpu));
    let _serve = rig.serve(&[]);

    cluster.add_scaler("llama", &json!({"mode": "Shadow"}));
    pin(cluster, "llama", 24);
    cluster.wait_for_condition("llama", "Ready", "Shadow");
    wait_until("a plan", || cluster.status("llama")["desiredReplicas"].clone(), |plan| *plan == 24);
    let (status, refusal) = cluster.metric("scaler=llama");
    assert!(status == 503 && refusal["message"].as_str().unwrap().contains("Shadow"), "{refusal}");

    cluster.patch_scaler("llama", &json!({"spec": {"mode": "Active"}}));
    let rival = cluster.wait_for_condition("llama", "Ready", "RivalHpa");
    assert!(rival["message"].as_str().unwrap().contains("HPA mine"), "{rival}");
    stays(
        "the workload left alone",
        3,
        || (names(), cluster.replicas("llama")),
        |seen| *seen == (vec!["mine".into()], 22),
    );

    // 24 is inside the band around 22, so the metric has to go past it.
    cluster.patch_scaler("llama", &json!({"spec": {"hpa": "None"}}));
    let metric = json!({"name": "foresail-desired-replicas", "selector": {"matchLabels": {"scaler": "llama"}}});
    cluster.apply(&own_hpa(&json!({"type": "External", "external": {"metric": metric, "target": {"type": "AverageValue", "averageValue": "1"}}})));
    wait_until("the user's HPA to pass the plan", || cluster.replicas("llama"), |replicas| *replicas >= 24);
    stays("at most 12% over", 4, || cluster.replicas("llama"), |replicas| *replicas == 25);

    cluster.kubectl(&["delete", "hpa", "mine", "-n", "serving"]);
    cluster.patch_scaler("llama", &json!({"spec": {"hpa": "Managed"}}));
    wait_until(
        "Foresail's HPA to land",
        || (names(), cluster.replicas("llama")),
        |seen| *seen == (vec!["foresail-llama".into()], 24),
    );

    cluster.add_scaler("second", &json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}}));
    cluster.wait_for_condition("second", "Ready", "RivalScaler");
    cluster.kubectl(&["delete", "pscaler", "second", "-n", "serving"]);

    annotate(cluster, "llama", "paused", &json!("true"));
    annotate(cluster, "llama", "pinned-replicas", &Value::Null);
    cluster.patch_scaler("llama", &json!({"spec": {"minReplicas": 30}}));
    wait_until("the pause", || cluster.status("llama")["decision"]["reason"].clone(), |reason| reason == "Paused");
    stays("the size at pausing", 3, || cluster.replicas("llama"), |replicas| *replicas == 24);
    // No reading has ever arrived, and the minimum must be met all the same.
    annotate(cluster, "llama", "paused", &Value::Null);
    wait_until("the minimum", || cluster.replicas("llama"), |replicas| *replicas == 30);

    cluster.kubectl(&["delete", "pscaler", "llama", "-n", "serving"]);
    wait_until("the HPA to go with its scaler", names, Vec::is_empty);
    assert_eq!(cluster.replicas("llama"), 30);
}

#[test]
fn beside_another_adapter_it_makes_no_hpa_and_says_what_to_do() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("llama", 2);
    let _serve = crate::rig::Serve::start_as(&cluster.kubeconfig(), &rig.prometheus.url(), &[]);
    cluster.add_scaler("llama", &known_replica());
    cluster.wait_for_condition("llama", "Ready", "MetricsApiMissing");

    let discovery = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "external.metrics.k8s.io/v1beta1", "resources": []});
    let routes = axum::Router::new()
        .route("/apis/external.metrics.k8s.io/v1beta1", axum::routing::get(async move || axum::Json(discovery)));
    cluster.register_adapter("keda", super::serve_tls(&cluster.authority, &["keda.foresail.svc", "localhost"], routes));
    let path = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.external.metrics.k8s.io";
    let registered = cluster.api.get(path)["spec"].clone();

    let condition = cluster.wait_for_condition("llama", "Ready", "MetricsApiTaken");
    assert!(condition["message"].as_str().unwrap().contains("KEDA trigger"), "{condition}");
    // Longer than the period at which `serve` looks after its own caBundle.
    stays(
        "the APIService untouched, and no HPA",
        12,
        || (cluster.api.get(path)["spec"].clone(), cluster.hpas().len()),
        |seen| *seen == (registered.clone(), 0),
    );
}
