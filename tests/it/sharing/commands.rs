//! `simulate --budget`, as a user runs it.

use std::{fmt::Write, fs, process::Command};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{failure, foresail};

const SERVICES: &str = "- {scaler: a.yaml, demand: a.csv}\n- {scaler: b.yaml, demand: b.csv}\n";

/// Two services that each fill 2.5 replicas at their peak, and take turns over nine hours.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, sign) in [("a", 1.0), ("b", -1.0)] {
        let mut demand = "timestamp,requests\n".to_owned();
        for minute in 0..540 {
            let time = Timestamp::constant(1_767_571_200, 0) + SignedDuration::from_mins(minute);
            let count = 130.0 + sign * 110.0 * (minute as f64 / 180.0 * std::f64::consts::PI).cos();
            writeln!(demand, "{time},{count:.0}").unwrap();
        }
        let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "2m", "gpus": 2});
        let spec =
            json!({"scaleTargetRef": {"kind": "Deployment", "name": name}, "maxReplicas": 9, "replica": replica});
        write(&folder, &format!("{name}.csv"), &demand);
        write(&folder, &format!("{name}.yaml"), &manifest("PredictiveScaler", name, &spec));
    }
    folder
}

fn manifest(kind: &str, name: &str, spec: &Value) -> String {
    json!({"apiVersion": "foresail.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

fn write(folder: &TempDir, name: &str, text: &str) {
    fs::write(folder.path().join(name), text).unwrap();
}

fn budget(gpus: u32) -> Value {
    json!({"gpus": gpus, "members": [{"namespace": "default"}, {"namespace": "default", "scaler": "a", "priority": 5}]})
}

fn simulate(folder: &TempDir, budget: &Value, services: &str) -> Command {
    write(folder, "budget.yaml", &manifest("GpuBudget", "h100", budget));
    write(folder, "services.yaml", services);
    let mut command = foresail();
    command.args(["simulate", "--budget"]).arg(folder.path().join("budget.yaml"));
    command.arg("--services").arg(folder.path().join("services.yaml"));
    command
}

#[test]
fn services_that_peak_in_turn_need_fewer_gpus_together_and_too_few_hurt_the_lower_priority() {
    let output = simulate(&folder(), &budget(8), SERVICES).args(["--output", "json"]).output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let late = |index: usize| summary["services"][index]["lateShare"].as_f64().unwrap();
    assert!(late(0) <= 0.013 && late(1) > 0.013 && !output.status.success(), "{summary}");

    let [own, fixed, reactive] = [0, 1, 2].map(|index| summary["needs"][index]["gpus"].as_f64().unwrap());
    assert!(8.0 < own && own < fixed && reactive <= fixed, "{summary}");
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let folder = folder();
    let overpromised = json!({"gpus": 4, "members": [{"namespace": "default", "guaranteedGpus": 5}]});
    for (budget, services, expected) in [
        (overpromised, SERVICES, "spec.members: their guaranteedGpus add up to 5"),
        (json!({"gpus": 4, "members": [{"namespace": "other"}]}), SERVICES, "matches default/a"),
        (json!({"gpu": 4}), SERVICES, "unknown field `gpu`"),
        (budget(8), "- {scaler: a.yaml, demand: a.csv, scael: 2}", "entry 1: unexpected argument '--scael'"),
        (budget(8), "- {scaler: a.yaml}", "both a scaler and its demand"),
        (budget(8), &SERVICES.replace("b.yaml", "a.yaml"), "entry 2: default/a is listed twice"),
        (budget(8), &SERVICES.replace("b.csv", "b.csv, from: 2026-01-05T05:00:00Z"), "give `from` and `to`"),
        (budget(8), "scaler: a.yaml", "it must be a list"),
    ] {
        let message = failure(&mut simulate(&folder, &budget, services), 1);
        assert!(message.contains(expected), "{message}");
    }
}
