//! `simulate`, as a user runs it.

use std::{fs, process::Command};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;

use crate::command::{failure, foresail, stdout};

/// A working folder with `demand.csv` and `scaler.yaml`.
struct Desk(TempDir);

impl Desk {
    /// Nine hours at eight requests a second, which fill five replicas.
    fn new(spec: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.demand((0..540).map(|_| Some(480)));
        desk.scaler(&format!("scaleTargetRef: {{kind: Deployment, name: llama}}, {spec}"));
        desk
    }

    fn scaler(&self, spec: &str) {
        let head = "apiVersion: foresail.dev/v1alpha1\nkind: PredictiveScaler\nmetadata: {name: llama}";
        self.write("scaler.yaml", &format!("{head}\nspec: {{{spec}}}\n"));
    }

    /// Foresail's figure, from a run without peers.
    fn figure(&self, flags: &str, name: &str) -> f64 {
        self.summary(&format!("--peers {flags}")).1["rules"][0][name].as_f64().unwrap()
    }

    fn demand(&self, counts: impl Iterator<Item = Option<u64>>) {
        let time = |minute| Timestamp::constant(1_767_571_200, 0) + SignedDuration::from_mins(minute);
        let rows = (0..).zip(counts).filter_map(|(minute, count)| Some(format!("{},{}\n", time(minute), count?)));
        self.write("demand.csv", &format!("timestamp,requests\n{}", rows.collect::<String>()));
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = foresail();
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    fn simulate(&self, flags: &str) -> Command {
        self.command(&format!("simulate --demand demand.csv --scaler scaler.yaml --no-tuning {flags}"))
    }

    /// The exit status and the JSON.
    fn summary(&self, flags: &str) -> (i32, Value) {
        let output = self.simulate(&format!("--output json {flags}")).output().unwrap();
        let summary = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        (output.status.code().unwrap(), summary)
    }
}

const ROOMY: &str =
    "maxReplicas: 20, replica: {concurrency: 16, maxRequestsPerSecond: 1.6, startupTime: 2m}, forecast: {history: 2h}";
const CRAMPED: &str =
    "maxReplicas: 4, replica: {concurrency: 16, maxRequestsPerSecond: 1.6, startupTime: 2m}, forecast: {history: 2h}";

#[test]
fn a_run_repeats_exactly_unless_the_seed_changes() {
    let desk = Desk::new(ROOMY);
    let (status, summary) = desk.summary("");
    assert_eq!((status, summary["rules"].as_array().unwrap().len()), (0, 10), "{summary}");
    assert_eq!(summary["from"], "2026-01-05T06:00:00Z");
    assert_eq!(desk.summary("").1, summary);
    assert_ne!(desk.summary("--seed 1").1["rules"], summary["rules"]);
}

#[test]
fn too_few_replicas_block_and_the_finding_says_why() {
    let (status, summary) = Desk::new(CRAMPED).summary("--peers");
    assert_eq!((status, &summary["verdict"]), (4, &"block".into()));
    assert!(summary["findings"].to_string().contains("maxReplicas"), "{summary}");
}

#[test]
fn a_long_gap_is_marked_left_unscored_and_asks_for_a_retest() {
    let desk = Desk::new(ROOMY);
    desk.demand((0..540).map(|minute| (!(400..460).contains(&minute)).then_some(480)));
    let (status, summary) = desk.summary("--peers --html page.html");
    assert_eq!((status, &summary["verdict"]), (3, &"retest".into()));
    super::assert_near("requests", summary["rules"][0]["requests"].as_f64().unwrap(), 120.0 * 480.0, 0.02);
    assert!(desk.read("page.html").contains("missing data"));
    let text = String::from_utf8(desk.simulate("--peers fixed").output().unwrap().stdout).unwrap();
    assert!(text.contains("not judged") && !text.contains(" met "), "{text}");
}

#[test]
fn an_objective_that_an_idle_replica_misses_blocks_and_is_named_and_buys_no_more_replicas() {
    let desk = Desk::new("maxReplicas: 40, objective: {interTokenLatency: 1ms}");
    let (status, summary) = desk.summary("--peers");
    let (findings, own) = (summary["findings"].to_string(), &summary["rules"][0]);
    assert_eq!(status, 4);
    assert!(
        findings.contains("missed interTokenLatency (1ms)") && findings.contains("ObjectiveUnreachable"),
        "{summary}"
    );
    assert!(own["lateShareByBound"]["interTokenLatency"].as_f64() > Some(0.99), "{summary}");
    assert!(own["replicaHours"].as_f64().unwrap() < 3.0 * 10.0, "five full replicas serve it: {summary}");
}

#[test]
fn unlike_pools_run_through_the_core_whatever_their_order() {
    let pool = |name: &str, capacity: f64, price: f64| {
        let replica = format!("{{concurrency: 16, maxRequestsPerSecond: {capacity}, startupTime: 2m}}");
        let target = format!("{{kind: Deployment, name: {name}}}");
        format!(
            "{{name: {name}, capacityType: OnDemand, scaleTargetRef: {target}, pricePerHour: \"{price}\", replica: {replica}}}"
        )
    };
    let (slow, fast) = (pool("slow", 0.8, 1.0), pool("fast", 4.8, 3.0));
    let desk = Desk::new(ROOMY);
    for pools in [format!("{slow}, {fast}"), format!("{fast}, {slow}")] {
        // Eight requests a second need two fast replicas and a margin, or more slow ones than are allowed.
        desk.scaler(&format!("maxReplicas: 6, pools: [{pools}]"));
        let (status, summary) = desk.summary("--peers");
        let replicas = summary["rules"][0]["replicaHours"].as_f64().unwrap() / 3.0;
        assert!(status == 0 && (2.0..4.5).contains(&replicas), "{summary}");
    }
}

#[test]
fn lengths_follow_the_tokens_of_the_demand_and_the_engine_says_what_they_cost() {
    let desk = Desk::new("maxReplicas: 40");
    let hours_with_prompts_of = |tokens: u64, flags: &str| {
        let row = |minute: u64| format!("{},240,{},{}\n", 1_767_571_200 + 60 * minute, 240 * tokens, 240 * 10);
        let rows: String = (0..540).map(row).collect();
        desk.write("demand.csv", &format!("timestamp,requests,input_tokens,output_tokens\n{rows}"));
        desk.figure(&format!("--engine pass=0.01,prompt-token=1e-4,cache=200000 {flags}"), "replicaHours")
    };
    // Reading the prompts alone keeps 2 replicas busy, and then 8, for three hours.
    let (short, long) = (hours_with_prompts_of(5000, ""), hours_with_prompts_of(20_000, ""));
    assert!((6.0..15.0).contains(&short) && (24.0..48.0).contains(&long), "{short} and {long}");
    super::assert_near("stretched", hours_with_prompts_of(5000, "--scale-lengths 4,1"), long, 0.1);
}

#[test]
fn a_random_balancer_needs_more_replicas_than_a_least_loaded_one() {
    let desk = Desk::new(ROOMY);
    let hours = |balancer: &str| desk.figure(&format!("--scale 2 --balancer {balancer}"), "replicaHours");
    assert!(hours("random") > 1.05 * hours("least-loaded"));
}

#[test]
fn the_drill_passes_with_room_to_grow_and_finds_the_knee_without_it() {
    let (status, summary) = Desk::new(ROOMY).summary("--drill --peers");
    assert_eq!((status, summary["phases"].as_array().unwrap().len()), (0, 18), "{summary}");

    let (status, summary) = Desk::new(&ROOMY.replace("20", "9")).summary("--drill --peers");
    let phases = summary["phases"].as_array().unwrap().iter();
    let failed: Vec<_> = phases.filter(|phase| !phase["failure"].is_null()).collect();
    assert_eq!(status, 4);
    assert!(!failed.is_empty() && failed.iter().all(|phase| phase["load"] == 2.0), "{summary}");
    assert_eq!(failed[0]["failure"], "still late at maxReplicas");
}

#[test]
fn a_model_file_is_used_and_named() {
    let desk = Desk::new(ROOMY);
    desk.demand((0..3 * 1440).map(|minute| Some(100 + minute * 37 % 23)));
    stdout(&mut desk.command("train demand.csv --save model.safetensors"));
    let output = desk.simulate("--model model.safetensors --from 2026-01-07T21:00:00Z --peers").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("pinned"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("may have seen the window"), "{output:?}");
}

#[test]
fn the_sidecar_reports_each_class() {
    let (_, summary) = Desk::new(CRAMPED).summary("--sidecar interactive=1,batch=1 --peers");
    let refused = |class: usize| summary["classes"][class]["refused"].as_u64().unwrap();
    assert!(refused(2) > 100 * refused(0).max(1) && summary["classes"][1]["onTime"] == 0, "{summary}");
}

#[test]
fn lengths_are_read_from_a_sample_and_a_bad_row_is_named() {
    let desk = Desk::new(ROOMY);
    desk.write("lengths.csv", "Prompt tokens;Completion tokens\n900;20\n100;700\n");
    let rules = |flags: &str| desk.summary(&format!("--peers hpa {flags}")).1["rules"].take();
    assert_ne!(rules("--requests lengths.csv"), rules(""));
    for (text, problem) in [
        ("input_tokens,output_tokens\n5,5\n7,-1\n", "lengths.csv, line 3"),
        ("input_tokens,output_tokens\n5,5\n7,\n", "lengths.csv, line 3"),
        ("input_tokens,cost\n5,5\n", "no column is named output_tokens"),
    ] {
        desk.write("lengths.csv", text);
        let error = failure(&mut desk.simulate("--requests lengths.csv"), 1);
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn bad_input_is_named() {
    let refused = |desk: &Desk, flags: &str, status: i32, problem: &str| {
        let error = failure(&mut desk.simulate(flags), status);
        assert!(error.contains(problem), "{flags}: {error}");
    };
    refused(&Desk::new("maxReplicas: 9, objective: {attainment: 1}"), "", 1, "objective.attainment");

    let desk = Desk::new(ROOMY);
    refused(&desk, "--from 2026-01-06T00:00:00Z", 1, "lie between 2026-01-05T00:30:00Z and 2026-01-05T09:00:00Z");
    refused(&desk, "--scale 1e12", 1, "too many to simulate");
    refused(&desk, "--scale 0", 2, "above 0");
    refused(&desk, "--sidecar urgent=1", 2, "\"urgent\" is not");
    refused(&desk, "--engine cache=100", 2, "at least pass=SECONDS");
    refused(&desk, "--engine pass=13ms", 2, "pass must be a number");
    refused(&desk, "--engine pass=0.01,kv=5", 2, "\"kv\" is not");
    refused(&desk, "--scale-lengths 2", 2, "two factors");
    refused(&desk, "--node-launch-time 9m", 1, "at most four times");
    refused(&desk, "--model scaler.yaml", 1, "scaler.yaml");
    desk.demand((0..540).map(|_| Some(0)));
    refused(&desk, "", 1, "demand.csv: the trace has no requests");
    desk.demand((0..20).map(|_| Some(480)));
    refused(&desk, "", 1, "demand.csv: the trace is too short: it covers 20m");
}
