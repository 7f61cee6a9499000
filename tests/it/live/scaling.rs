//! The main job: the real HPA follows the decision through the real aggregation layer.

use serde_json::{Value, json};

use super::{known_replica, pin};
use crate::{
    command::stdout,
    rig::{Cluster, Engine, Load, Rig, Samples, history, now, stays, wait_until},
};

const DAY: i64 = 86_400;

#[test]
fn a_six_line_scaler_has_replicas_ordered_before_a_daily_step() {
    orders_before_a_daily_step(&Rig::start());
}

#[test]
fn a_six_line_scaler_does_the_same_on_the_oldest_kubernetes() {
    orders_before_a_daily_step(&Rig::on(Cluster::start_oldest()));
}

fn orders_before_a_daily_step(rig: &Rig) {
    let (cluster, start) = (&rig.cluster, now());
    let step = (start + 660) / 60 * 60;
    let rate = |time: i64| if (time - step).rem_euclid(DAY) < 2 * 3600 { 32.0 } else { 4.0 };
    let week = start - 7 * DAY..start - Engine::WARM_SECONDS;
    rig.prometheus.write(&[history("llama", week.clone(), rate), history("llama-canary", week, |_| 500.0)].concat());
    cluster.deploy("llama", 4);
    let _engine = Engine::start(rig, &["llama"], Load::steady(4.0));
    let _serve = rig.serve(&[]);

    cluster.apply(
        "apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama, namespace: serving}
spec:
  scaleTargetRef: {kind: Deployment, name: llama}
  maxReplicas: 64",
    );

    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    // 32 requests a second at 10 s each need 20 replicas of 16 slots.
    wait_until("the HPA to scale up", || cluster.replicas("llama"), |replicas| *replicas >= 20);
    assert!(now() < step - 300, "the replicas were ordered too late to start in time");
    let status = wait_until(
        "a settled plan",
        || cluster.status("llama"),
        |it| it["readyReplicas"] == it["desiredReplicas"] && it["decision"]["reason"] == "Forecast",
    );
    let decision = &status["decision"];
    assert!(decision["queue"]["arrivalsPerSecond"].as_f64().unwrap() < 6.0, "present load is still flat: {status}");
    assert!((28.0..36.0).contains(&decision["forecast"]["expectedPerSecond"].as_f64().unwrap()), "{status}");
    assert_eq!(cluster.metric("scaler=llama").1["items"][0]["value"], status["desiredReplicas"].to_string());

    let explained = stdout(cluster.foresail().args(["explain", "llama", "-n", "serving"]));
    assert!(explained.starts_with("serving/llama wants") && explained.contains("with the margin"), "{explained}");
    let columns = cluster.kubectl(&["get", "pscaler", "-n", "serving"]);
    assert!(columns.contains("Forecast") && columns.contains("Scaling"), "{columns}");
    let events =
        cluster.kubectl(&["get", "events", "-n", "serving", "--field-selector=involvedObject.name=foresail-llama"]);
    assert!(events.contains("external metric foresail-desired-replicas"), "{events}");
}

#[test]
fn a_queue_surge_that_no_forecast_expected_scales_up() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    rig.prometheus.write(&history("llama", now() - 7 * DAY..now() - Engine::WARM_SECONDS, |_| 4.0));
    cluster.deploy("llama", 4);
    let engine = Engine::start(&rig, &["llama"], Load::steady(4.0));
    let _serve = rig.serve(&[]);
    cluster.add_scaler("llama", &known_replica());
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    stays("a small fleet", 3, || cluster.replicas("llama"), |replicas| *replicas <= 5);

    // Completions stay at what four replicas can do, and the rest piles up.
    engine.set(Load { per_second: 6.4, waiting: 900.0, ..Load::default() });
    wait_until("the queue to decide", || cluster.status("llama"), |status| status["decision"]["reason"] == "Queue");
    wait_until("the HPA to scale up", || cluster.replicas("llama"), |replicas| *replicas >= 12);
    let events = || cluster.kubectl(&["get", "events", "-n", "serving", "--field-selector=reason=PlanRaised"]);
    wait_until("an Event", events, |events| events.contains("predictivescaler/llama"));
}

#[test]
fn the_fleet_holds_while_prometheus_is_stopped_and_the_forecast_can_still_raise_it() {
    let mut rig = Rig::start();
    let step = (now() + 40 * 60) / 60 * 60;
    let rate = |time: i64| if (time - step).rem_euclid(DAY) < 2 * 3600 { 48.0 } else { 4.0 };
    rig.prometheus.write(&history("llama", now() - 7 * DAY..now() - Engine::WARM_SECONDS, rate));
    rig.cluster.deploy("llama", 12);
    let _engine = Engine::start(&rig, &["llama"], Load::steady(4.0));
    let _serve = rig.serve(&[]);
    rig.cluster.add_scaler("llama", &known_replica());
    rig.cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");

    rig.prometheus.process.kill();
    let cluster = &rig.cluster;
    let condition = cluster.wait_for_condition("llama", "MetricsAvailable", "Missing");
    assert!(condition["message"].as_str().unwrap().contains("cannot reach Prometheus"), "{condition}");
    let held = cluster.status("llama")["desiredReplicas"].as_u64().unwrap();
    assert!(held > 6, "the load needs 3 replicas, so only a larger fleet shows a hold");
    let seen = || (cluster.replicas("llama"), cluster.metric("scaler=llama").1["items"][0]["value"].clone());
    stays("a fresh decision to hold", 8, seen, |(replicas, metric)| {
        *replicas >= held && metric.as_str() == Some(&held.to_string())
    });
    assert_eq!(cluster.status("llama")["decision"]["reason"], "NoData");
    assert_ne!(cluster.api.get("/apis/external.metrics.k8s.io/v1beta1"), Value::Null, "discovery must answer");

    // A longer horizon brings the step into view without waiting for it.
    cluster.patch_scaler("llama", &json!({"spec": {"forecast": {"horizon": "45m"}}}));
    wait_until("the forecast to raise the fleet", || cluster.replicas("llama"), |replicas| *replicas >= 24);

    rig.prometheus.process.start();
    rig.cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");
}

#[test]
fn a_scale_down_takes_the_failing_gpu_and_then_the_pods_with_the_least_work() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("llama", 10);
    let _engine = Engine::start(&rig, &["llama"], Load::steady(4.0));
    let mut pods = cluster.ready_pods("llama");
    pods.sort();
    let lately = |value: f64| (now() - 15..now() + 240).step_by(5).map(move |second| (second, value));
    let second_engine = |pod: &String| {
        Samples::new(
            "vllm:num_requests_running",
            &[("namespace", "serving"), ("pod", pod), ("engine", "1")],
            lately(4.0),
        )
    };
    let mut series: Vec<_> = pods[..5].iter().map(second_engine).collect();
    series.push(Samples::new("foresail_gpu_health", &[("namespace", "serving"), ("pod", &pods[4])], lately(0.25)));
    rig.prometheus.write(&series);
    cluster.add_scaler("llama", &known_replica());
    pin(cluster, "llama", 10);
    let _serve = rig.serve(&["--steer-scale-down"]);
    cluster.wait_for_condition("llama", "MetricsAvailable", "Fresh");
    cluster.wait_for_condition("llama", "Ready", "Scaling");
    assert!(!cluster.kubectl(&["get", "pods", "-n", "serving", "-o", "json"]).contains("pod-deletion-cost"));

    pin(cluster, "llama", 4);
    let mut left = wait_until("four pods", || cluster.ready_pods("llama"), |left| left.len() == 4);
    left.sort();
    assert_eq!(left, pods[..4]);
}
