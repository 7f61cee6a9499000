//! The dashboard and the alerts against the real Prometheus.

use serde_json::{Value, json};

use super::pools::{pooled_service, pools};
use crate::rig::{Engine, Load, Prometheus, Rig, Serve, free_port, get, history, now, wait_until};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart/files");

pub fn scrape_with_alerts(prometheus: &Prometheus, serve: &Serve) {
    let target = json!({"targets": [format!("127.0.0.1:{}", serve.metrics_port)]});
    prometheus.configure(&json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [format!("{FILES}/alerts.yaml")],
        "scrape_configs": [{"job_name": "foresail", "static_configs": [target]}],
    }));
}

#[test]
fn every_dashboard_query_and_alert_works_on_what_serve_exports() {
    let rig = Rig::start();
    let (cluster, prometheus) = (&rig.cluster, &rig.prometheus);
    prometheus.write(&history("llama-reserved", now() - 86_400..now() - Engine::WARM_SECONDS, |_| 4.0));
    let _engine = pooled_service(&rig, Load::steady(4.0));
    let page = format!("127.0.0.1:{}", free_port());
    let serve = rig.serve(&["--status-listen", &page]);
    let mut spec = pools();
    spec["metrics"] = json!({"queries": {"latePerSecond": "vector(1)"}});
    cluster.add_scaler("llama", &spec);
    cluster.add_scaler("absent", &json!({}));
    cluster.try_budget("h100", &json!({"gpus": 64, "members": [{"namespace": "serving", "scaler": "llama"}]})).unwrap();
    scrape_with_alerts(prometheus, &serve);

    let dashboard: Value =
        serde_json::from_str(&std::fs::read_to_string(format!("{FILES}/dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect();
    for query in &queries {
        let query = query.replace("$namespace", "serving").replace("$scaler", "llama");
        // A score takes a whole horizon of real time to appear.
        let scored = query.contains("_loss") || query.contains("_coverage");
        wait_until(&query, || prometheus.query(&query), |values| scored || !values.is_empty());
    }
    for alert in ["ForesailScalerNotReady", "ForesailObjectiveBurning", "ForesailObjectiveMissed"] {
        wait_until(alert, || prometheus.query(&format!("ALERTS{{alertname='{alert}'}}")), |pending| pending.len() == 1);
    }
    assert_eq!(prometheus.query("ALERTS{alertname=~'ForesailNotDeciding|ForesailWritesFailing'}"), [0.0; 0]);

    let rules: Value = serde_json::from_str(&get(&format!("{}/api/v1/rules", prometheus.url())).1).unwrap();
    let runbook = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbook.md")).unwrap();
    for rule in rules["data"]["groups"][0]["rules"].as_array().unwrap() {
        assert_eq!(rule["health"], "ok", "{rule}");
        assert!(runbook.contains(rule["name"].as_str().unwrap()), "the runbook lacks {}", rule["name"]);
        queries.push(rule["query"].as_str().unwrap().to_owned());
    }
    // A query on a misspelt metric is valid, and empty for ever.
    let exported = get(&serve.url("/metrics")).1;
    for name in
        regex::Regex::new("foresail_[a-z0-9_]+").unwrap().find_iter(&queries.join(" ")).map(|name| name.as_str())
    {
        let declared = format!("# TYPE {} ", name.trim_end_matches("_total"));
        let is_a_proxys = name.starts_with("foresail_sidecar_") || name.starts_with("foresail_gateway_");
        assert!(is_a_proxys || exported.contains(&declared), "{name} is not exported");
    }

    let (overview, detail) =
        (get(&format!("http://{page}/")).1, get(&format!("http://{page}/scalers/serving/llama")).1);
    assert!(overview.contains("Ready: TargetNotFound") && detail.contains("Cost per 1,000"), "{overview}{detail}");
    drop(serve);
    wait_until(
        "the alert on a dead Foresail",
        || prometheus.query("ALERTS{alertname='ForesailNotDeciding'}"),
        |it| it.len() == 1,
    );
}
