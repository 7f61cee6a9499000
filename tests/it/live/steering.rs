//! What a data team tells a scaler, on the real control plane.

use std::fmt::Write;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::known_replica;
use crate::rig::{Cluster, Engine, Load, NAMESPACE, Rig, Serve, free_port, get, history, now, stays, wait_until};

/// Four requests a second, which three replicas serve.
fn flat_service(rig: &Rig, flags: &[&str]) -> (Engine, Serve) {
    rig.prometheus.write(&history("llama", now() - 86_400..now() - Engine::WARM_SECONDS, |_| 4.0));
    rig.cluster.deploy("llama", 4);
    let running = (Engine::start(rig, &["llama"], Load::steady(4.0)), rig.serve(flags));
    rig.cluster.add_scaler("llama", &known_replica());
    rig.cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    assert!(rig.cluster.replicas("llama") <= 5);
    running
}

fn time(second: i64) -> String {
    Timestamp::from_second(second).unwrap().to_string()
}

fn tell(cluster: &Cluster, forecast: &Value) {
    cluster.patch_scaler("llama", &json!({"spec": {"forecast": forecast}}));
}

#[test]
fn an_event_scales_a_deployment_ahead_of_flat_traffic() {
    let rig = Rig::start();
    let address = format!("127.0.0.1:{}", free_port());
    let _running = flat_service(&rig, &[&format!("--status-listen={address}")]);
    let start = now() + 600;
    tell(
        &rig.cluster,
        &json!({"events": [{"name": "launch", "start": time(start), "end": time(start + 3600), "factor": "8"}]}),
    );
    wait_until("the HPA to scale up", || rig.cluster.replicas("llama"), |replicas| *replicas >= 20);
    assert!(now() < start - 300, "the replicas were ordered too late to start in time");
    let (_, page) = get(&format!("http://{address}/scalers/{NAMESPACE}/llama"));
    assert!(page.contains("What the forecast is made of") && page.contains("<th>events</th>"), "{page}");
}

#[test]
fn an_external_forecast_scales_ahead_and_a_stale_one_hands_back_with_no_scale_down() {
    let rig = Rig::start();
    let (cluster, _running) = (&rig.cluster, flat_service(&rig, &[]));
    let publish = |text: &str| {
        let metadata = json!({"name": "own", "namespace": NAMESPACE});
        cluster.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"forecast.csv": text}})
                .to_string(),
        );
    };
    let an_hour_from = |origin: i64| {
        let mut text = "origin,timestamp,p50,p90,p95\n".to_owned();
        for minute in 0..60 {
            let requests = if minute < 10 { 240 } else { 1920 };
            writeln!(
                text,
                "{},{},{requests},{},{}",
                time(origin),
                time(origin + 60 * minute),
                requests + 20,
                requests + 30
            )
            .unwrap();
        }
        text
    };
    let origin = now() / 60 * 60;
    publish(&an_hour_from(origin));
    tell(cluster, &json!({"external": {"configMapKeyRef": {"name": "own", "key": "forecast.csv"}}}));
    cluster.wait_for_condition("llama", "ExternalForecast", "InUse");
    wait_until("the HPA to scale up", || cluster.replicas("llama"), |replicas| *replicas >= 20);
    assert!(now() < origin + 300, "the replicas were ordered too late to start in time");

    let raised = cluster.replicas("llama");
    publish(&an_hour_from(origin - 3600));
    cluster.wait_for_condition("llama", "ExternalForecast", "Stale");
    // Until the new pods report, the fleet is held for that reason.
    let decision = wait_until(
        "the hand-back to be what holds the fleet",
        || cluster.status("llama")["decision"].clone(),
        |it| it["message"].as_str().unwrap().contains("external forecast has just gone out of use"),
    );
    assert!(decision["forecast"]["expectedPerSecond"].as_f64().unwrap() < 6.0, "{decision}");
    stays("the fleet", 5, || cluster.replicas("llama"), |replicas| *replicas >= raised);

    publish("origin,timestamp,p50\n");
    let condition = cluster.wait_for_condition("llama", "ExternalForecast", "Unreadable");
    assert!(condition["message"].as_str().unwrap().contains("forecast.csv"), "{condition}");
}
