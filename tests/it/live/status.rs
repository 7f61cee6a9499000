//! What an operator is told: the status, `explain`, `doctor`, the gauges and the page.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::known_replica;
use crate::{
    command::stdout,
    rig::{Cluster, Engine, Load, Rig, free_port, get, wait_until},
};

fn explain(cluster: &Cluster, name: &str) -> String {
    stdout(cluster.foresail().args(["explain", name, "-n", "serving"]))
}

pub fn doctor(rig: &Rig, name: &str) -> String {
    let arguments = ["doctor", name, "-n", "serving", "--prometheus-url", &rig.prometheus.url()];
    String::from_utf8(rig.cluster.foresail().args(arguments).output().unwrap().stdout).unwrap()
}

fn warnings(cluster: &Cluster, name: &str) -> String {
    let selector =
        format!("--field-selector=type=Warning,involvedObject.kind=PredictiveScaler,involvedObject.name={name}");
    cluster.kubectl(&["get", "events", "-n", "serving", &selector])
}

fn with_queries(queries: &Value) -> Value {
    let mut spec = known_replica();
    spec["metrics"] = json!({"queries": queries});
    spec
}

#[test]
fn every_surface_gives_one_figure_for_lateness_or_says_that_it_is_unknown() {
    let rig = Rig::start();
    let (cluster, page) = (&rig.cluster, format!("127.0.0.1:{}", free_port()));
    let serve = rig.serve(&["--status-listen", &page]);
    let mut queries = json!({"arrivalsPerSecond": "vector(4)", "waiting": "vector(0)", "running": "vector(40)"});
    for name in ["blind", "late"] {
        cluster.deploy(name, 4);
        cluster.add_scaler(name, &with_queries(&queries));
        queries["latePerSecond"] = json!("vector(1)");
    }
    let gauge = |name: &str, scaler: &str, more: &str| {
        serve.own_metric(&format!(r#"foresail_{name}{{scaler_namespace="serving",scaler="{scaler}"{more}}}"#))
    };
    let by_bound = r#",bound="queueWait""#;

    let decision = wait_until(
        "a figure",
        || cluster.status("late")["decision"].take(),
        |decision| decision["latePercent"] == 25.0,
    );
    assert_eq!(decision["lateBound"], "queueWait");
    wait_until("the gauge", || gauge("late_share", "late", by_bound), |share| *share == Some(0.25));
    assert_eq!([gauge("late_per_second", "late", ""), gauge("misses_per_second", "late", by_bound)], [Some(1.0); 2]);
    assert!(
        gauge("late_share_age_seconds", "late", "").is_some()
            && gauge("late_share_window_seconds", "late", "").is_some()
    );
    for text in [explain(cluster, "late"), doctor(&rig, "late")] {
        assert!(text.contains("25.00% of requests missed queueWait in about"), "{text}");
    }
    let (overview, detail) = (get(&format!("http://{page}/")).1, get(&format!("http://{page}/scalers/serving/late")).1);
    assert!(overview.contains(r#""Late">25.00%</td>"#) && overview.contains("Objective missed"), "{overview}");
    assert!(detail.contains("<b>25.00%</b>") && detail.contains("missed queueWait"), "{detail}");

    cluster.wait_for_condition("blind", "MetricsAvailable", "Fresh");
    assert_eq!(cluster.status("blind")["decision"]["latePercent"], Value::Null);
    let gauges = [("late_share", by_bound), ("late_per_second", ""), ("misses_per_second", by_bound)];
    assert_eq!(gauges.map(|(name, more)| gauge(name, "blind", more)), [None; 3]);
    assert!(explain(cluster, "blind").contains("Late      unknown"));
    let examined = doctor(&rig, "blind");
    assert!(examined.contains("warn  misses       unknown for queueWait"), "{examined}");
}

#[test]
fn a_surge_shows_in_the_status_at_once_though_the_count_stays() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("llama", 2);
    let engine = Engine::start(&rig, &["llama"], Load::steady(0.3));
    let _serve = rig.serve(&[]);
    cluster.add_scaler("llama", &known_replica());
    super::pin(cluster, "llama", 2);
    cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");

    // Each step is the only news, so nothing else can have caused its write.
    for waiting in [40.0, 120.0, 300.0] {
        engine.set(Load { per_second: 3.2, waiting, ..Load::default() });
        let began = Instant::now();
        let shown = || cluster.status("llama")["decision"]["queue"]["waiting"].as_f64();
        wait_until("the queue to show", shown, |shown| *shown >= Some(0.79 * waiting));
        assert!(began.elapsed() < Duration::from_mins(2), "it waited for the refresh");
    }
    assert_eq!(cluster.status("llama")["desiredReplicas"], 2);
}

#[test]
fn a_first_pod_that_is_loading_is_no_fault_and_a_missing_query_is_named() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("own", 1);
    cluster.kubelet.set_startup(Duration::from_hours(1));
    cluster.create_deployment("llama", 1, &json!({}));
    let _serve = rig.serve(&[]);
    cluster.add_scaler("own", &with_queries(&json!({"waiting": "vector(0)", "running": "vector(3)"})));
    let condition = cluster.wait_for_condition("own", "MetricsAvailable", "Missing");
    for text in [condition["message"].to_string(), doctor(&rig, "own")] {
        assert!(text.contains("spec.metrics.queries.arrivalsPerSecond"), "{text}");
    }
    wait_until("a Warning", || warnings(cluster, "own"), |events| events.contains("Missing"));

    cluster.add_scaler("llama", &json!({}));
    cluster.wait_for_condition("llama", "MetricsAvailable", "WaitingForFirstPod");
    let is_waiting = || {
        for text in [explain(cluster, "llama"), doctor(&rig, "llama")] {
            assert!(text.contains("waiting for the first pod") && !text.contains("FAULT"), "{text}");
        }
    };
    is_waiting();
    cluster.kubelet.set_startup(Duration::ZERO);
    wait_until("the pod", || cluster.status("llama")["readyReplicas"].take(), |ready| *ready == 1);
    is_waiting();

    let _engine = Engine::start(&rig, &["llama"], Load::steady(0.1));
    cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");
    let events = || cluster.kubectl(&["get", "events", "-n", "serving", "--field-selector=reason=Fresh"]);
    wait_until("its Event", events, |events| events.contains("predictivescaler/llama"));
    assert_eq!(warnings(cluster, "llama"), "");
}

#[test]
fn traffic_that_reaches_no_new_replica_is_named_by_a_condition_an_event_and_an_alert() {
    let rig = Rig::start();
    let (cluster, serve) = (&rig.cluster, rig.serve(&[]));
    super::monitoring::scrape_with_alerts(&rig.prometheus, &serve);
    cluster.deploy("llama", 1);
    // However many replicas are ready, one replica's worth runs and the queue stays.
    let queries = json!({"arrivalsPerSecond": "vector(3)", "waiting": "vector(200)", "running": "vector(16)"});
    cluster.add_scaler("llama", &with_queries(&queries));
    wait_until("more replicas", || cluster.ready_pods("llama").len(), |ready| *ready >= 3);

    let condition = cluster.wait_for_condition("llama", "ScalingEffective", "TrafficUnbalanced");
    assert!(
        condition["status"] == "False" && explain(cluster, "llama").contains("traffic reaches only 1 of"),
        "{condition}"
    );
    wait_until("a Warning", || warnings(cluster, "llama"), |events| events.contains("TrafficUnbalanced"));
    let alert = "ALERTS{alertname='ForesailScalingIneffective', reason='TrafficUnbalanced'}";
    wait_until("the alert", || rig.prometheus.query(alert), |pending| pending.len() == 1);
    assert!(cluster.replicas("llama") < 10, "it went on ordering: {}", cluster.status("llama"));
}

#[test]
fn the_debug_log_times_each_tick_scaler_and_fit() {
    let rig = Rig::start();
    rig.cluster.deploy("llama", 1);
    rig.cluster.add_scaler("llama", &with_queries(&json!({"arrivalsPerSecond": "vector(1)"})));
    let mut serve = rig.serve(&["--log-format=json"]);
    serve.process.restart_with("RUST_LOG", "foresail=debug");
    let timed_spans = || {
        let log = serve.process.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["time.busy"].is_string()).map(|line| line["span"].clone()).collect::<Vec<_>>()
    };
    let of_llama = |name: &str| json!({"name": name, "scaler": "serving/llama"});
    let wanted = [json!({"name": "tick"}), of_llama("scaler"), of_llama("fit")];
    wait_until("the spans", timed_spans, |spans| wanted.iter().all(|span| spans.contains(span)));
}
