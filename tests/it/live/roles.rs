//! Prefill and decode on the real control plane.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;

use crate::{
    command::stdout,
    rig::{Cluster, NAMESPACE, Rig, Samples, now, process::Repeating, remote_write, stays, wait_until},
};

const STATEFUL_SETS: &str = "/apis/apps/v1/namespaces/serving/statefulsets";
const ROLES: [&str; 2] = ["prefill", "decode"];
const ARRIVALS_PER_SECOND: f64 = 12.0;
const PREFILL_SLOTS: f64 = 4.0;
const PREFILL_TOKENS_PER_SECOND: f64 = 8000.0;
const DECODE_SECONDS: f64 = 5.0;
const ANSWER_TOKENS: f64 = 200.0;
const TRANSFER_SECONDS_PER_TOKEN: f64 = 1e-3;

/// A stand-in for vLLM in both roles. Decode counts each prompt's tokens too, and its transfers as waiting.
#[derive(Default)]
struct Engines {
    prompt_tokens: f64,
    backlog: f64,
    counters: BTreeMap<(String, &'static str), f64>,
}

impl Engines {
    /// The samples at `time`, after `seconds` more.
    fn run(&mut self, time: i64, seconds: f64, [prefill, decode]: &[Vec<String>; 2]) -> Vec<Samples> {
        let most = prefill.len() as f64 * PREFILL_TOKENS_PER_SECOND / self.prompt_tokens;
        let rate = most.min(ARRIVALS_PER_SECOND + self.backlog / seconds);
        self.backlog = (self.backlog + (ARRIVALS_PER_SECOND - rate) * seconds).max(0.0);
        let prefill_seconds = PREFILL_SLOTS * self.prompt_tokens / PREFILL_TOKENS_PER_SECOND;
        let in_transfer = rate * self.prompt_tokens * TRANSFER_SECONDS_PER_TOKEN;

        let mut samples = Vec::new();
        for (pods, service_seconds, answer_tokens, queued, deferred) in [
            (prefill, prefill_seconds, 1.0, self.backlog, 0.0),
            (decode, DECODE_SECONDS, ANSWER_TOKENS, 0.0, in_transfer),
        ] {
            for pod in pods {
                let mut report = |metric, more: &[(&str, &str)], total: f64| {
                    let labels = [&[("namespace", NAMESPACE), ("pod", pod)], more].concat();
                    samples.push(Samples::new(metric, &labels, [(time, total)]));
                };
                let share = 1.0 / pods.len() as f64;
                report("vllm:num_requests_running", &[], share * rate * service_seconds);
                report("vllm:num_requests_waiting", &[], share * (queued + deferred));
                report("vllm:num_requests_waiting_by_reason", &[("reason", "capacity")], share * queued);
                report("vllm:num_requests_waiting_by_reason", &[("reason", "deferred")], share * deferred);
                for (metric, each) in [
                    ("vllm:request_success_total", 1.0),
                    ("vllm:prompt_tokens_total", self.prompt_tokens),
                    ("vllm:generation_tokens_total", answer_tokens),
                ] {
                    let count = self.counters.entry((pod.clone(), metric)).or_default();
                    *count += share * rate * seconds * each;
                    report(metric, &[], *count);
                }
            }
        }
        samples
    }
}

/// Writes the last hour, and then goes on each second.
fn start_engines(rig: &Rig) -> (Arc<Mutex<Engines>>, Repeating) {
    let (api, url, mut last) = (rig.cluster.api.clone(), rig.prometheus.url(), now());
    let pods = move || ROLES.map(|role| api.ready_pods(role).unwrap());
    let (mut engines, first_pods) = (Engines { prompt_tokens: 1000.0, ..Engines::default() }, pods());
    let past = (last - 3600..=last).step_by(5).flat_map(|time| engines.run(time, 5.0, &first_pods));
    rig.prometheus.write(&past.collect::<Vec<_>>());

    let engines = Arc::new(Mutex::new(engines));
    let running = Arc::clone(&engines);
    let thread = Repeating::every(Duration::from_secs(1), move || {
        let time = now();
        let samples = running.lock().unwrap().run(time, (time - last) as f64, &pods());
        remote_write(&url, &samples);
        last = time;
    });
    (engines, thread)
}

fn create_stateful_set(cluster: &Cluster, name: &str, replicas: usize) {
    let pod =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "engine", "image": "engine"}]}});
    let spec = json!({"replicas": replicas, "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"app": name}}, "template": pod});
    cluster.api.write(reqwest::Method::POST, STATEFUL_SETS, &json!({"metadata": {"name": name}, "spec": spec}));
    wait_until("ready pods", || cluster.ready_pods(name).len(), |ready| *ready == replicas);
}

#[test]
fn longer_prompts_grow_prefill_and_leave_decode_as_it_is() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    create_stateful_set(cluster, "prefill", 2);
    cluster.deploy("decode", 5);
    let (engines, _running) = start_engines(&rig);
    let serve = rig.serve(&[]);
    let role = |name: &str, kind: &str, concurrency: u32| {
        let workload = if kind == "Prefill" { "StatefulSet" } else { "Deployment" };
        let (target, replica) = (json!({"kind": workload, "name": name}), json!({"concurrency": concurrency}));
        json!({"name": name, "type": kind, "scaleTargetRef": target, "replica": replica})
    };
    cluster.add_scaler("llama", &json!({"roles": [role("prefill", "Prefill", 4), role("decode", "Decode", 16)]}));
    cluster.wait_for_condition("llama", "ForecastReady", "Forecasting");
    cluster.wait_for_condition("llama", "Ready", "Scaling");
    let prefill_size = || cluster.api.get(&format!("{STATEFUL_SETS}/prefill"))["spec"]["replicas"].as_u64().unwrap();
    let sizes = || [prefill_size(), cluster.replicas("decode")];
    stays("a fleet that fits", 5, sizes, |sizes| matches!(sizes, [2..=3, 5]));

    // They fill 4.5 replicas.
    engines.lock().unwrap().prompt_tokens = 3000.0;
    let seen = || {
        let [prefill, decode] = sizes();
        assert_eq!(decode, 5, "{}", cluster.status("llama"));
        (prefill, engines.lock().unwrap().backlog)
    };
    wait_until("prefill to grow", seen, |(prefill, _)| *prefill >= 5);
    wait_until("its backlog to drain", seen, |(_, backlog)| *backlog < 1.0);
    stays("prefill to stay large", 75, seen, |(prefill, _)| *prefill >= 5);

    assert_eq!(cluster.hpas().len(), 2);
    assert_eq!(cluster.metric("scaler=llama,role=decode").1["items"][0]["value"], "5");
    let gauge = r#"foresail_desired_replicas{scaler_namespace="serving",scaler="llama",role="decode""#;
    assert_eq!(serve.own_metric(gauge), Some(5.0));
    let decode = &cluster.status("llama")["roles"][1];
    assert_eq!(decode["decision"]["queue"]["waiting"].as_f64(), Some(0.0), "transfers are no queue: {decode}");
    let explained = stdout(cluster.foresail().args(["explain", "llama", "-n", "serving"]));
    assert!(ROLES.iter().all(|role| explained.contains(role)), "{explained}");
}
