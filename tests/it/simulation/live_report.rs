//! `report`, against the real Prometheus and API server.

use std::time::Duration;

use serde_json::{Value, json};

use super::assert_near;
use crate::{
    command::failure,
    rig::{Engine, Load, NAMESPACE, Rig, Samples, now, wait_until},
};

/// The exit status and the JSON. The page is left in the cluster's folder.
fn report(rig: &Rig, name: &str, flags: &[&str]) -> (i32, Value) {
    let mut command = rig.cluster.foresail();
    command.args(["report", name, "-n", NAMESPACE, "--output", "json", "--prometheus-url", &rig.prometheus.url()]);
    let output = command.arg("--html").arg(rig.cluster.folder().join("page.html")).args(flags).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")))
}

/// Constant gauges from two replicas of `serve`, for the two hours before `end` but for `gap` minutes of them.
/// A name may end in `/BOUND`.
fn gauges(scaler: &str, end: i64, gap: i64, values: &[(&str, f64)]) -> Vec<Samples> {
    let common = [
        ("arrivals_per_second", 8.0),
        ("replica_concurrency", 16.0),
        ("replica_capacity_per_second", 1.6),
        ("replica_startup_seconds", 120.0),
        ("decision_info", 1.0),
    ];
    let series = |(name, value): &(&str, f64), instance: &str| {
        let mut labels = vec![("scaler_namespace", NAMESPACE), ("scaler", scaler), ("instance", instance)];
        let (gauge, bound) = name.split_once('/').unwrap_or((name, ""));
        labels.extend((!bound.is_empty()).then_some(("bound", bound)));
        if gauge == "decision_info" {
            labels.extend([("reason", "Forecast"), ("model", "blend")]);
        }
        let times = (end - 7195..end).step_by(30).filter(|time| !(end - 3600..end - 3600 + 60 * gap).contains(time));
        Samples::new(&format!("foresail_{gauge}"), &labels, times.map(|time| (time, *value)))
    };
    common.iter().chain(values).flat_map(|gauge| [series(gauge, "a"), series(gauge, "b")]).collect()
}

#[test]
fn a_past_window_gets_its_verdict_and_shadow_is_set_beside_the_present_autoscaler() {
    let rig = Rig::start();
    let end = now() / 60 * 60;
    let real = |late| [("late_per_second", late), ("ready_replicas", 9.0), ("starting_replicas", 1.0)];
    let simulated = [("shadow_replicas", 7.0), ("shadow_ready_replicas", 7.0), ("shadow_late_per_second", 0.04)];
    let past = [
        gauges("good", end, 0, &real(0.008)),
        gauges("late", end, 0, &real(0.4)),
        gauges("patchy", end, 45, &real(0.0)),
        gauges("shadow", end, 0, &[real(0.4), simulated].concat()),
    ];
    rig.prometheus.write(&past.concat());
    for name in ["good", "late", "patchy", "unscraped"] {
        rig.cluster.add_scaler(name, &json!({}));
    }
    rig.cluster.add_scaler("shadow", &json!({"mode": "Shadow"}));
    let end = end.to_string();
    let report = |name| report(&rig, name, &["--last", "2h", "--to", &end, "--no-tuning", "--peers", "keda"]);
    let page = || std::fs::read_to_string(rig.cluster.folder().join("page.html")).unwrap();
    let expect = |rule: &Value, late: f64, hours: f64| {
        assert_near("late", rule["lateShare"].as_f64().unwrap(), late, 1e-6);
        assert_near("hours", rule["replicaHours"].as_f64().unwrap(), hours, 1e-6);
    };

    let (status, good) = report("good");
    assert_eq!((status, &good["rules"][0]["requests"], &good["tested"]["model"]), (0, &json!(57_600), &json!("blend")));
    expect(&good["rules"][0], 0.001, 20.0);
    assert_near("KEDA's requests", good["rules"][1]["requests"].as_f64().unwrap(), 57_600.0, 0.02);
    assert_eq!(report("late").0, 4);

    let (status, patchy) = report("patchy");
    assert_eq!(status, 3);
    assert_near("missing", patchy["missingShare"].as_f64().unwrap(), 0.37, 0.03);
    assert!(page().contains("missing data"));

    let (status, shadow) = report("shadow");
    assert_eq!((status, &shadow["rules"][1]["rule"]), (0, &json!("Present autoscaler")));
    expect(&shadow["rules"][0], 0.005, 14.0);
    expect(&shadow["rules"][1], 0.05, 20.0);
    assert!(page().contains("ready under Present autoscaler"));

    let (status, unscraped) = report("unscraped");
    assert!(status == 3 && unscraped["findings"].to_string().contains("scrape serve"), "{unscraped}");
    let mut unknown = rig.cluster.foresail();
    unknown.args(["report", "nobody", "-n", NAMESPACE, "--prometheus-url", &rig.prometheus.url()]);
    assert!(failure(&mut unknown, 1).contains("serving/nobody"));
}

#[test]
fn each_bound_is_summed_over_the_window_and_one_that_is_unknown_is_never_met() {
    const FIRST_TOKEN: &str = "misses_per_second/timeToFirstToken";
    const STREAM: &str = "misses_per_second/interTokenLatency";
    let rig = Rig::start();
    let end = now() / 60 * 60;
    let fleet = [("ready_replicas", 9.0), ("starting_replicas", 0.0)];
    let two_hours = |scaler, end, misses: &[(&str, f64)]| gauges(scaler, end, 0, &[&fleet, misses].concat());
    let mut past = Vec::new();
    // Each bound is the worse one in half of the window, so the worse of each minute would come to 1.5%.
    for (end, first_token, stream) in [(end - 7200, 0.12, 0.0), (end, 0.0, 0.12)] {
        let misses = [(FIRST_TOKEN, first_token), (STREAM, stream), ("late_per_second", 0.12)];
        past.push(two_hours("by-turns", end, &misses));
        past.push(two_hours("slow", end, &[(FIRST_TOKEN, 0.0), (STREAM, 0.8), ("late_per_second", 0.0)]));
        past.push(two_hours("half-blind", end, &[(FIRST_TOKEN, 0.0), ("late_per_second", 0.0)]));
        past.push(two_hours("old", end, &[("late_per_second", 0.0)]));
    }
    rig.prometheus.write(&past.concat());

    let objective = json!({"objective": {"timeToFirstToken": "1s", "interTokenLatency": "50ms"}});
    let flags = ["--last", "4h", "--to", &end.to_string(), "--peers"];
    for (name, status, late) in
        [("by-turns", 0, Some(0.0075)), ("slow", 4, Some(0.1)), ("half-blind", 3, None), ("old", 3, None)]
    {
        rig.cluster.add_scaler(name, &objective);
        let (exit, summary) = report(&rig, name, &flags);
        let share = summary["rules"][0]["lateShare"].as_f64().map(|share| (share * 1e6).round() / 1e6);
        assert_eq!((exit, share), (status, late), "{name}: {summary}");

        let mut command = rig.cluster.foresail();
        command.args(["report", name, "-n", NAMESPACE, "--prometheus-url", &rig.prometheus.url()]).args(flags);
        let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert_eq!(text.contains(" met "), status == 0, "{text}");
    }
}

#[test]
fn it_reads_the_gauges_that_serve_really_exposes() {
    let rig = Rig::start();
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "1s"});
    for (name, mode) in [("active", "Active"), ("shadow", "Shadow")] {
        rig.cluster.deploy(name, 8);
        // The stand-in engine has no histogram of waits.
        let metrics = json!({"queries": {"latePerSecond": "vector(0)"}});
        rig.cluster.add_scaler(name, &json!({"mode": mode, "replica": replica, "metrics": metrics}));
    }
    let _engine = Engine::start(&rig, &["active", "shadow"], Load::steady(8.0));
    let serve = rig.serve(&[]);
    rig.prometheus.scrape(&[(serve.metrics_port, json!({}))]);

    for (name, rules) in [("active", 1), ("shadow", 2)] {
        let read = || {
            std::thread::sleep(Duration::from_secs(2));
            report(&rig, name, &["--last", "2m"])
        };
        let (status, summary) =
            wait_until("a minute with data", read, |(_, summary)| summary["rules"][0]["requests"] != 0);
        assert_eq!((status, summary["rules"].as_array().unwrap().len()), (3, rules), "{summary}");
        assert!(summary["rules"][rules - 1]["replicaHours"].as_f64() > Some(0.05), "{summary}");
        assert_eq!(summary["tested"]["serve"], env!("CARGO_PKG_VERSION"));
        assert!(!summary["tested"]["fleet"].to_string().contains("capacity"), "{summary}");
    }
}
