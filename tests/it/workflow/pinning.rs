//! From Prometheus to a model in production, and back out.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::live::Llama;
use crate::{
    command::{failure, stdout},
    rig::{Cluster, NAMESPACE, now, wait_until},
};

const CRON_JOB: &str = include_str!("../../../deploy/examples/retrain-cronjob.yaml");

/// `foresail` as the administrator, with these space-separated arguments and this Prometheus.
fn foresail(llama: &Llama, arguments: &str) -> Command {
    let mut command = llama.rig.cluster.foresail();
    command.args(arguments.split_whitespace()).args(["-n", NAMESPACE, "--prometheus-url", &llama.rig.prometheus.url()]);
    command
}

fn kubeconfig_of_the_job(cluster: &Cluster) -> PathBuf {
    let token = cluster.kubectl(&["create", "token", "llama-retrain", "-n", NAMESPACE]);
    let mut config: Value = serde_json::from_str(&cluster.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
    config["users"][0]["user"] = json!({"token": token.trim()});
    let path = cluster.folder().join("kubeconfig-job");
    fs::write(&path, config.to_string()).unwrap();
    path
}

/// The example's own command with its service account's rights, for a model that is quick to train.
fn cron_job(llama: &Llama, config_map: &str) -> Command {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(CRON_JOB).unwrap();
    let arguments = &documents[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"];
    let arguments = arguments.as_array().unwrap().iter().map(|argument| match argument.as_str().unwrap() {
        "--model=lstm" => "--model=regression".to_owned(),
        url if url.starts_with("--prometheus-url") => format!("--prometheus-url={}", llama.rig.prometheus.url()),
        other => other.replace("llama-candidate", config_map),
    });
    let mut command = llama.rig.cluster.foresail();
    command.env("KUBECONFIG", kubeconfig_of_the_job(&llama.rig.cluster)).args(arguments);
    command
}

#[test]
fn a_candidate_is_scored_and_a_pin_takes_effect_and_rolls_back() {
    let llama = Llama::start(&json!({}));
    let cluster = &llama.rig.cluster;
    let _serve = llama.rig.serve(&[]);
    llama.wait_for_model("blend");

    cluster.apply(CRON_JOB);
    wait_until(
        "the role to take effect",
        || cron_job(&llama, "llama-candidate").output().unwrap(),
        |run| run.status.success(),
    );
    stdout(&mut cron_job(&llama, "llama-candidate"));
    assert!(failure(&mut cron_job(&llama, "llama-production"), 1).contains("forbidden"));
    // A score takes three real minutes, so a second scaler earns one while the first is pinned. Over
    // so short a horizon, every step is checked.
    let candidate = json!({"configMapKeyRef": {"name": "llama-candidate", "key": "model"}});
    let trial = json!({
        "scaleTargetRef": {"kind": "Deployment", "name": "llama"},
        "mode": "Shadow",
        "replica": {"startupTime": "10s"},
        "forecast": {"horizon": "3m", "candidate": candidate},
    });
    cluster.add_scaler("trial", &trial);
    cluster.wait_for_condition("trial", "ModelsLoaded", "Loaded");
    let earliest_score = now() + 120;

    cluster.apply(&stdout(&mut foresail(&llama, "train llama --model network --config-map first --output configmap")));
    llama.pin(Some("first"));
    let is_pinned = |status: &Value| status["model"].as_str().is_some_and(|model| model.starts_with("network (pinned"));
    let first = wait_until("the pin", || llama.forecast_status(), is_pinned);
    assert!(
        failure(&mut foresail(&llama, "train llama --config-map first --apply"), 1).contains("is the pinned model")
    );

    let trained: Value =
        serde_json::from_str(&stdout(&mut foresail(&llama, "train --all --apply --output json"))).unwrap();
    assert_eq!(trained["models"][1]["name"], "trial");
    let second = &trained["models"][0];
    llama.pin(second["configMap"].as_str());
    llama.wait_for_model(&format!("blend (pinned {:.8})", second["checksum"].as_str().unwrap()));
    llama.pin(Some("first"));
    llama.wait_for_model(first["model"].as_str().unwrap());

    let metadata = json!({"name": "damaged", "namespace": NAMESPACE});
    let damaged =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"model": "AAAA"}});
    cluster.apply(&damaged.to_string());
    llama.pin(Some("damaged"));
    let condition = cluster.wait_for_condition("llama", "ModelsLoaded", "BadModel");
    assert!(condition["message"].as_str().unwrap().contains("ConfigMap damaged"), "{condition}");
    llama.wait_for_model("blend");
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    let events = cluster.kubectl(&["get", "events", "-n", NAMESPACE, "--field-selector=involvedObject.name=llama"]);
    assert!(events.contains("ModelPinned") && events.contains("ModelUnpinned"), "{events}");

    let of_trial = &trained["models"][1]["configMap"];
    llama.pin(of_trial.as_str());
    llama
        .rig
        .cluster
        .patch_scaler("llama", &json!({"spec": {"forecast": {"horizon": "3m"}, "replica": {"startupTime": "10s"}}}));
    cluster.wait_for_condition("llama", "ModelsLoaded", "OtherService");
    let (scaler, demand) = (cluster.folder().join("scaler.yaml"), cluster.folder().join("demand.csv"));
    fs::write(&scaler, cluster.kubectl(&["get", "pscaler", "llama", "-n", NAMESPACE, "-o", "yaml"])).unwrap();
    fs::write(&demand, stdout(&mut foresail(&llama, "history llama"))).unwrap();
    assert!(stdout(cluster.foresail().arg("forecast").arg(demand).arg("--scaler").arg(scaler)).contains("(pinned"));
    llama.pin(None);
    let has_fault = || cluster.status("llama")["conditions"].to_string().contains("BadModel");
    wait_until("the condition to clear", has_fault, |has_fault| !has_fault);

    wait_until("the first forecasts to come due", now, |now| *now >= earliest_score);
    let is_scored = |status: &Value| status["candidate"]["forecasts"].as_u64() > Some(0);
    let scored = wait_until("a live score", || cluster.status("trial")["forecast"].clone(), is_scored);
    assert_eq!((&scored["model"], &scored["live"]["forecasts"]), (&json!("blend"), &scored["candidate"]["forecasts"]));
}
