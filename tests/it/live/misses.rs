//! Requests that are slow, refused, dropped or abandoned, as each engine shows them in the real Prometheus.

use foresail::internal::{
    observe::{LiveReading, PodNames, RecentMinutes, Source, read_past_readings},
    spec::Settings,
};
use serde_json::{Value, json};

use super::presets::{Fleet, assert_near, client, live, past_demand, source};
use crate::rig::{Prometheus, block_on};

const CALLS: &str = "http_requests_total";
const LLAMA: [(&str, &str); 1] = [("model_name", "llama")];

/// Bounds of 5 s on the wait and on the first token, and of 100 ms between tokens.
fn bounded(app: &str, metrics: &Value) -> Source {
    let spec = json!({
        "scaleTargetRef": {"kind": "Deployment", "name": app},
        "maxReplicas": 9,
        "metrics": metrics,
        "objective": {"queueWait": "5s", "timeToFirstToken": "5s", "interTokenLatency": "100ms"},
    });
    Source::new("serving", &Settings::from_json(&spec).unwrap(), Vec::from_iter(PodNames::of("Deployment", app, &[])))
}

/// The arrivals, then the misses of the wait, the first token and the stream, to a tenth.
fn figures(reading: &LiveReading) -> [Option<f64>; 4] {
    let (arrivals, misses) = (reading.traffic.arrivals_per_second, reading.traffic.misses_per_second);
    let rates = [arrivals, misses.queue_wait, misses.time_to_first_token, misses.inter_token_latency];
    rates.map(|rate| rate.map(|rate| (rate * 10.0).round() / 10.0))
}

impl Fleet {
    /// `within` has the cumulative rate at each edge.
    fn buckets(&mut self, app: &str, metric: &str, labels: &[(&str, &str)], within: &[(&str, f64)]) {
        for (edge, rate) in within {
            self.counter(app, &format!("{metric}_bucket"), &[labels, &[("le", edge)]].concat(), *rate);
        }
    }

    fn calls(&mut self, app: &str, handler: &str, status: &str, per_second: f64) {
        self.counter(app, CALLS, &[("handler", handler), ("method", "POST"), ("status", status)], per_second);
    }

    /// vLLM finishes 10 requests a second, of 200 and 50 tokens. One waits too long, two get their first token late,
    /// and three stream slowly. It begins `began` a second, all others in time.
    fn serving_vllm(&mut self, app: &str, began: f64) {
        self.vllm(app, &LLAMA, 10.0);
        self.histogram(app, "vllm:request_params_n", &LLAMA, 10.0, 1.0);
        self.waits(app, "vllm:request_queue_time_seconds", &LLAMA);
        let first_token = "vllm:time_to_first_token_seconds";
        self.histogram(app, first_token, &LLAMA, began, 2.5);
        self.buckets(app, first_token, &LLAMA, &[("1.0", 4.0), ("5.0", began - 2.0), ("+Inf", began)]);
        let stream = [("0.05", 1.0), ("0.1", 7.0), ("0.15", 10.0), ("+Inf", 10.0)];
        self.buckets(app, "vllm:request_time_per_output_token_seconds", &LLAMA, &stream);
        self.histogram(app, "vllm:e2e_request_latency_seconds", &LLAMA, 10.0, 6.0);
        self.histogram(app, "vllm:request_decode_time_seconds", &LLAMA, 10.0, 3.75);
        self.counter(app, "vllm:prompt_tokens_total", &LLAMA, began * 200.0);
        self.histogram(app, "vllm:request_generation_tokens", &LLAMA, 10.0, 50.0);
        self.gauge(app, "vllm:kv_cache_usage_perc", &LLAMA, 0.6);
    }
}

#[test]
fn vllms_lost_requests_are_demand_and_are_late_unless_they_got_a_token() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    let chat = "/v1/chat/completions";
    for (app, began, calls) in
        [("kept", 10.0, 10.0), ("left", 13.0, 17.0), ("batched", 10.0, 2.0), ("refused", 10.0, 10.0)]
    {
        fleet.serving_vllm(app, began);
        fleet.calls(app, chat, "2xx", calls);
    }
    // None of these is demand: malformed calls, calls that run no model, and another container's.
    fleet.calls("kept", chat, "4xx", 5.0);
    fleet.calls("kept", "/tokenize", "2xx", 5.0);
    fleet.counter(
        "kept",
        CALLS,
        &[("handler", chat), ("method", "POST"), ("status", "2xx"), ("instance", "proxy")],
        10.0,
    );
    // Both counters have the refusals, and only one has the other errors.
    fleet.counter("refused", "vllm:admission_rejections_total", &LLAMA, 4.0);
    fleet.calls("refused", chat, "5xx", 5.0);
    // These refusals come as an event in a stream that began well.
    fleet.serving_vllm("streamed", 10.0);
    fleet.calls("streamed", chat, "2xx", 14.0);
    fleet.counter("streamed", "vllm:admission_rejections_total", &LLAMA, 4.0);
    // A second replica has had one scrape.
    for gauge in ["vllm:num_requests_waiting", "vllm:num_requests_running"] {
        fleet.add("left-5d9c7b6f48-bbbbb", gauge, &LLAMA, |second| (second >= 3600.0).then_some(0.0));
    }
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());

    for (app, wanted) in [
        ("kept", [10.0, 1.0, 2.0, 3.0]),
        // Seven a second leave, three of them after their first token.
        ("left", [17.0, 5.0, 6.0, 3.0]),
        // Five prompts a call.
        ("batched", [10.0, 1.0, 2.0, 3.0]),
        ("refused", [15.0, 6.0, 7.0, 3.0]),
        ("streamed", [14.0, 5.0, 6.0, 3.0]),
    ] {
        // The web server's series have no `model_name`.
        let by_labels = json!({"matchLabels": {"model_name": "llama", "pod": format!("{app}-5d9c7b6f48-2pzvx")}});
        for source in [bounded(app, &json!({})), bounded(app, &by_labels)] {
            let reading = live(&store, &fleet, &source);
            assert_eq!((figures(&reading), reading.pods.len()), (wanted.map(Some), 1), "{app}");
            let replica = reading.pods.values().next().unwrap();
            assert_near(replica.cache_usage, 0.6);
            assert_near(replica.first_token_seconds, 0.25);

            let recent = block_on(RecentMinutes::read(&store, &[&source], fleet.at(300)..fleet.at(0)));
            for demand in [past_demand(&store, &fleet, &source), recent.demand(&source, |_| Some(1)).unwrap()] {
                assert_near(demand.requests.rate(2), wanted[0]);
                let (input, output) = demand.lengths(2).unwrap();
                assert_eq!((input.round(), output.round()), (200.0, 50.0), "{app}");
            }
        }
    }
    let unbounded = live(&store, &fleet, &source("kept", &json!({})));
    assert_eq!(figures(&unbounded), [Some(10.0), Some(1.0), None, None]);
}

#[test]
fn one_broken_signal_of_vllm_spoils_no_other() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    fleet.vllm("failed", &[], 10.0);
    // A request that fails before it is scheduled is recorded with a wait of minus the machine's uptime.
    let wait = "vllm:request_queue_time_seconds";
    fleet.counter("failed", &format!("{wait}_count"), &[], 10.0);
    fleet.add("failed", &format!("{wait}_sum"), &[], |second| {
        Some(20.0 * second - if second > 3580.0 { 1e6 } else { 0.0 })
    });
    fleet.buckets("failed", wait, &[], &[("1.0", 5.0), ("5.0", 9.0), ("+Inf", 10.0)]);
    fleet.histogram("failed", "vllm:e2e_request_latency_seconds", &[], 10.0, 6.0);

    fleet.counter("decode", "vllm:request_success_total", &[], 10.0);
    fleet.gauge("decode", "vllm:num_requests_waiting", &[], 30.0);
    for (reason, waiting) in [("capacity", 0.0), ("deferred", 30.0)] {
        fleet.gauge("decode", "vllm:num_requests_waiting_by_reason", &[("reason", reason)], waiting);
    }
    fleet.buckets("decode", wait, &[], &[("1.0", 10.0), ("5.0", 10.0), ("+Inf", 10.0)]);
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());

    let failed = live(&store, &fleet, &bounded("failed", &json!({})));
    assert_eq!(figures(&failed), [Some(10.0), Some(1.0), None, None]);
    assert_eq!(failed.pods.values().next().unwrap().service_seconds, None);
    let decode = live(&store, &fleet, &bounded("decode", &json!({})));
    assert_eq!((decode.traffic.waiting, decode.traffic.misses_per_second.queue_wait), (Some(0.0), Some(0.0)));
}

#[test]
fn other_engines_give_the_misses_that_they_can_know_and_no_others() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    for (app, waiting) in [("queueing", 8.0), ("roomy", 0.0)] {
        fleet.counter(app, "tgi_request_success", &[], 10.0);
        for (cause, rate) in [("overloaded", 2.0), ("dropped", 3.0), ("validation", 7.0)] {
            fleet.counter(app, "tgi_request_failure", &[("err", cause)], rate);
        }
        fleet.gauge(app, "tgi_queue_size", &[], waiting);
        fleet.waits(app, "tgi_request_queue_duration", &[]);
        fleet.buckets(app, "tgi_request_mean_time_per_token_duration", &[], &[("0.1", 6.0), ("+Inf", 10.0)]);
    }

    fleet.counter("sglang", "sglang:http_requests_total", &[("method", "POST")], 19.0);
    for (status, rate) in [("200", 10.0), ("400", 7.0), ("503", 2.0)] {
        fleet.counter("sglang", "sglang:http_responses_total", &[("method", "POST"), ("status_code", status)], rate);
    }
    fleet.gauge("sglang", "sglang:num_queue_reqs", &[], 0.0);
    fleet.gauge("sglang", "sglang:token_usage", &[], 0.4);
    fleet.waits("sglang", "sglang:queue_time_seconds", &[]);
    fleet.waits("sglang", "sglang:time_to_first_token_seconds", &[]);

    // Of 12 a second, 2 are shed, 1 leaves after waiting over 5 s, 3 wait about 4.5 s and the rest not at all.
    let first = [("class", "standard"), ("attempt", "first")];
    for app in ["sidecar", "alone"] {
        fleet.counter(app, "foresail_sidecar_arrivals_total", &first, 12.0);
        fleet.counter(app, "foresail_sidecar_shed_total", &first, 2.0);
        fleet.counter(app, "foresail_sidecar_abandoned_total", &[("class", "standard"), ("stage", "waiting")], 1.0);
        fleet.gauge(app, "foresail_sidecar_waiting", &[("class", "standard")], 3.0);
        let waits = [("0.01", 6.0), ("4.0", 6.0), ("5.0", 9.0), ("+Inf", 10.0)];
        fleet.buckets(app, "foresail_sidecar_wait_seconds", &first, &waits);
        fleet.histogram(app, "foresail_sidecar_service_seconds", &[("class", "standard")], 9.0, 4.0);
    }
    // The engine adds 1 to 2.5 s, so neither part alone is late.
    let in_engine = [("1.0", 0.0), ("2.5", 9.0), ("5.0", 9.0), ("+Inf", 9.0)];
    fleet.buckets("sidecar", "vllm:time_to_first_token_seconds", &[], &in_engine);
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    let read = |app, engine| live(&store, &fleet, &bounded(app, &json!({"engine": engine})));

    assert_eq!(figures(&read("queueing", "tgi")), [Some(15.0), Some(6.0), None, Some(4.0)]);
    assert_eq!(figures(&read("roomy", "tgi")), [Some(15.0), Some(3.0), None, Some(4.0)]);
    assert_eq!(figures(&read("sglang", "sglang")), [Some(12.0), Some(3.0), Some(3.0), None]);
    assert_near(read("sglang", "sglang").pods.values().next().unwrap().cache_usage, 0.4);
    assert_eq!(figures(&read("sidecar", "sidecar")), [Some(12.0), Some(3.0), Some(6.0), None]);
    assert_eq!(figures(&read("alone", "sidecar")), [Some(12.0), Some(3.0), None, None]);
}

#[test]
fn a_group_with_a_server_on_each_node_is_one_replica_that_does_the_work_of_all() {
    let (prometheus, mut fleet) = (Prometheus::start(), Fleet::new());
    for pod in ["0", "0-1", "1", "1-1"] {
        fleet.vllm(&format!("wide-expert-parallel-{pod}"), &[], 5.0);
    }
    prometheus.write(&fleet.series);
    let pools = [PodNames::of("LeaderWorkerSet", "wide-expert-parallel", &[])];
    let mut groups = source("unused", &json!({}));
    groups.selection = foresail::internal::observe::Selection::Pods(pools.iter().flatten().cloned().collect());
    let minutes = block_on(read_past_readings(&client(&prometheus.url()), &groups, &pools, fleet.at(0))).unwrap();
    let pool = &minutes.last().unwrap().pools[0];
    assert_eq!((pool.ready, pool.replicas.len()), (Some(2), 2));
    assert_near(pool.replicas[1].completed_per_second, 10.0);
}

#[test]
fn past_minutes_read_as_live_ones_would_have_pool_by_pool_and_within_a_budget() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    for pod in ["spot-5d9c7b6f48-bbbbb", "spot-5d9c7b6f48-ccccc", "reserved-7777777777-bbbbb"] {
        fleet.serving_vllm(pod, 10.0);
        fleet.calls(pod, "/v1/completions", "2xx", 12.0);
    }
    for first in "bcdfghjklm".chars() {
        for second in "bcdfghjklm".chars() {
            fleet.vllm(&format!("large-5d9c7b6f48-bbb{first}{second}"), &[], 1.0);
        }
    }
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());

    let pools = ["reserved", "spot"].map(|name| PodNames::of("Deployment", name, &[]));
    let mut both = bounded("spot", &json!({}));
    both.selection = foresail::internal::observe::Selection::Pods(pools.iter().flatten().cloned().collect());
    let minutes = block_on(read_past_readings(&store, &both, &pools, fleet.at(0))).unwrap();
    assert!(minutes.windows(2).all(|pair| pair[1].at.duration_since(pair[0].at).as_secs() == 60));
    let (last, now) = (minutes.last().unwrap(), live(&store, &fleet, &both));
    assert_eq!((minutes.len(), last.at, last.traffic, last.partial), (60, fleet.at(0), now.traffic, false));
    assert_eq!(figures(&now), [36.0, 9.0, 12.0, 9.0].map(Some));
    let sizes: Vec<_> = last.pools.iter().map(|pool| (pool.ready, pool.revision.as_deref())).collect();
    assert_eq!(sizes, [(Some(1), Some("7777777777")), (Some(2), Some("5d9c7b6f48"))]);
    assert_eq!(last.pools[0].replicas, [now.pods["reserved-7777777777-bbbbb"]]);

    let large = block_on(read_past_readings(&store, &source("large", &json!({})), &[None], fleet.at(0))).unwrap();
    assert_eq!((large.len(), large[0].pools[0].ready, large[29].at), (30, Some(100), fleet.at(0)));
    let absent = block_on(read_past_readings(&store, &source("absent", &json!({})), &[None], fleet.at(0))).unwrap();
    assert!(absent.is_empty());
}
