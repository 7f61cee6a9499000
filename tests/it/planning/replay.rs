//! `foresail replay` as a script would use it.

use std::{
    fmt::Write as _,
    fs,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::story::{BUSY, history};
use crate::command::{failure, foresail, stdout};

const SCALER: &str = "apiVersion: foresail.dev/v1alpha1
kind: PredictiveScaler
metadata: {name: llama}
spec:
  scaleTargetRef: {kind: Deployment, name: llama}
  maxReplicas: 64
  replica: {concurrency: 16, maxRequestsPerSecond: 1.6}
";

const FIRST: &str = r#"{"timestamp":"2026-01-05T08:00:15Z","arrivalsPerSecond":30,"waiting":0,"ready":10}"#;

/// With two busy hours of history that end at 08:00.
fn replay(scaler: &str, input: &str) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let (series, mut demand) = (history(120, |_| BUSY), "timestamp,requests\n".to_owned());
    for minute in 0..series.len() {
        writeln!(demand, "{},{:.0}", series.time_at(minute), series.rate(minute).unwrap() * 60.0).unwrap();
    }
    for (name, text) in [("scaler.yaml", scaler), ("demand.csv", &demand), ("input", input)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = foresail();
    command.current_dir(&folder).args(["replay", "--scaler", "scaler.yaml", "--demand", "demand.csv"]);
    command.stdin(fs::File::open(folder.path().join("input")).unwrap());
    (command, folder)
}

fn decisions(input: &str) -> Vec<Value> {
    let (mut command, _folder) = replay(SCALER, input);
    stdout(&mut command).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_decision_is_flushed_before_the_next_observation_is_read() {
    let (mut command, _folder) = replay(SCALER, "");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{FIRST}").unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(child.wait().unwrap().success());

    let decision: Value = serde_json::from_str(&line).unwrap();
    assert_eq!([&decision["timestamp"], &decision["reason"]], ["2026-01-05T08:00:15Z", "Forecast"]);
    assert!((21..=25).contains(&decision["desiredReplicas"].as_u64().unwrap()), "{decision}");
    assert_eq!(decision["replica"]["startupSeconds"], json!({"value": 300.0, "source": "Default"}));
}

#[test]
fn a_model_file_is_used_unless_its_horizon_is_too_short() {
    let with_model = |scaler: &str| {
        let (mut command, folder) = replay(scaler, FIRST);
        stdout(foresail().current_dir(&folder).args(["train", "demand.csv", "--model", "lstm", "--save", "model"]));
        command.args(["--model", "model"]);
        (command, folder)
    };
    let decision: Value = serde_json::from_str(&stdout(&mut with_model(SCALER).0)).unwrap();
    assert_eq!(decision["reason"], "Forecast");
    assert_ne!(decision["expectedRequestsPerSecond"], decisions(FIRST)[0]["expectedRequestsPerSecond"]);
    let refusal = failure(&mut with_model(&format!("{SCALER}  forecast: {{horizon: 30m}}\n")).0, 1);
    assert!(refusal.contains("model: ") && refusal.contains("horizon"), "{refusal}");
}

#[test]
fn unknown_and_impossible_values_are_readings_and_not_errors() {
    let decisions = decisions(&format!(
        "\u{feff}{FIRST}\r\n\n{}\n{}\n{}",
        r#"{"timestamp":"2026-01-05T08:00:30Z","arrivalsPerSecond":null}"#,
        r#"{"timestamp":"2026-01-05T08:00:45Z","arrivalsPerSecond": NaN,"waiting":"+Inf"}"#,
        r#"{"timestamp":"2026-01-05T09:01:00+01:00","arrivalsPerSecond":0,"waiting":0,"ready":-1,"starting":2.0}"#,
    ));
    let readings: Vec<&Value> = decisions.iter().map(|decision| &decision["reading"]).collect();
    assert_eq!(readings, ["Complete", "Missing", "Rejected", "Partial"]);
    assert!(decisions.iter().map(|decision| decision["desiredReplicas"].as_u64()).is_sorted());
}

#[test]
fn demand_from_after_the_first_observation_is_not_peeked_at() {
    let decisions = decisions(r#"{"timestamp":"2026-01-05T05:00:00Z","arrivalsPerSecond":1,"ready":1}"#);
    assert_eq!(decisions[0]["forecastReplicas"], Value::Null);
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let cases = [
        (FIRST, "out of order: timestamp 2026-01-05T08:00:15Z"),
        (r#"{"timestamp":"2026-01-05T07:00:00Z"}"#, "out of order: timestamp 2026-01-05T07:00:00Z"),
        (r#"{"timestamp":"2026-01-05T08:00:30Z","#, "not valid JSON"),
        ("[1]", "not a JSON object"),
        (r#"{"waiting":1}"#, "timestamp is missing"),
        (r#"{"timestamp":"9999-12-30T00:00:00Z"}"#, "timestamp: \"9999"),
        (r#"{"timestamp":"2026-01-05T08:00:30Z","waiting":"many"}"#, "waiting: \"many\" is not a number"),
        (r#"{"timestamp":"2026-01-05T08:00:30Z","ready":2.5}"#, "ready: 2.5 is not a whole number"),
    ];
    for (line, cause) in cases {
        let (mut command, _folder) = replay(SCALER, &format!("{FIRST}\n{line}\n"));
        let error = failure(&mut command, 1);
        assert!(error.contains(&format!("stdin, line 2: {cause}")), "{error}");
    }
}

#[test]
fn an_impossible_objective_is_named() {
    let (mut command, _folder) = replay(&format!("{SCALER}  objective: {{attainment: 1}}\n"), FIRST);
    let error = failure(&mut command, 1);
    assert!(error.contains("scaler.yaml") && error.contains("spec.objective.attainment"), "{error}");
}

#[test]
fn each_bound_s_misses_count_and_an_unread_bound_is_unknown() {
    let scaler = format!("{SCALER}  objective: {{timeToFirstToken: 1s, interTokenLatency: 50ms}}\n");
    let late_share = |misses: &str| {
        let (mut command, _folder) = replay(&scaler, &FIRST.replace('}', &format!(",{misses}}}")));
        serde_json::from_str::<Value>(&stdout(&mut command)).unwrap()["lateShare"].as_f64()
    };
    assert_eq!(late_share(r#""slowFirstTokensPerSecond":3,"slowStreamsPerSecond":6"#), Some(0.2));
    assert_eq!(late_share(r#""slowFirstTokensPerSecond":3,"slowStreamsPerSecond":0"#), Some(0.1));
    assert_eq!(late_share(r#""slowFirstTokensPerSecond":3"#), None);
}

#[test]
fn start_ups_are_measured_and_a_silent_replica_makes_the_reading_partial() {
    let line = |reporting: usize| {
        let mut seen: Value = serde_json::from_str(FIRST).unwrap();
        seen["startupSeconds"] = json!([140]);
        seen["replicas"] = json!(vec![json!({"waiting": 0, "running": 8, "completedPerSecond": 3}); reporting]);
        decisions(&seen.to_string()).remove(0)
    };
    assert_eq!(line(10)["replica"]["startupSeconds"], json!({"value": 140.0, "source": "Measured"}));
    assert_eq!([&line(10)["reading"], &line(9)["reading"]], ["Complete", "Partial"]);
}

#[test]
fn pools_are_read_by_name_and_each_gets_a_count() {
    let scaler = SCALER.replace(
        "  scaleTargetRef: {kind: Deployment, name: llama}\n",
        r#"  pools:
    - {name: paid, capacityType: Reserved, maxReplicas: 4, pricePerHour: "2", scaleTargetRef: {kind: Deployment, name: a}}
    - {name: rest, capacityType: OnDemand, pricePerHour: "4", scaleTargetRef: {kind: Deployment, name: b}}
"#,
    );
    let with_pool = |name: &str| {
        let pools = json!([{"name": name, "ready": 6}, {"name": "paid", "ready": 4}]);
        replay(&scaler, &FIRST.replace('}', &format!(r#","pools":{pools}}}"#)))
    };
    let decision: Value = serde_json::from_str(&stdout(&mut with_pool("rest").0)).unwrap();
    let counts = [0, 1].map(|index| decision["pools"][index]["desiredReplicas"].as_u64().unwrap());
    assert_eq!(counts, [4, decision["desiredReplicas"].as_u64().unwrap() - 4]);
    assert!(failure(&mut with_pool("other").0, 1).contains(r#"no pool "other", only paid, rest"#));
}
