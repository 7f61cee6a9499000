//! Every preset's queries against the real stores, with series shaped as each engine's are.

use std::{process::Command, time::Duration};

use foresail::internal::{
    observe::{
        self, LiveReading, PodNames, PrometheusOptions, RecentMinutes, Source, read_gpus, read_history, read_live,
    },
    spec::Settings,
    units::{Demand, Sample, Series},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::rig::{Process, Prometheus, Samples, block_on, free_port, get, now, remote_write, require, wait_until};

const HOUR: i64 = 3600;

/// Series that end at `end`, a whole minute.
pub struct Fleet {
    pub end: i64,
    pub series: Vec<Samples>,
}

impl Fleet {
    pub fn new() -> Self {
        // Stores differ on samples of the last seconds.
        Self { end: now() / 60 * 60 - 120, series: Vec::new() }
    }

    /// An hour of scrapes of `app`'s pod. `value` gets the seconds since the first.
    pub fn add(&mut self, app: &str, metric: &str, more: &[(&str, &str)], value: impl Fn(f64) -> Option<f64>) {
        let (pod, start) =
            (if app.len() > 17 { app.to_owned() } else { format!("{app}-5d9c7b6f48-2pzvx") }, self.end - HOUR);
        let mut labels = vec![("pod", pod.as_str())];
        labels.extend(more);
        if !more.iter().any(|(name, _)| *name == "namespace") {
            labels.push(("namespace", "serving"));
        }
        let every = if app == "slow" { 60 } else { 15 };
        let points =
            (start - 2..self.end).step_by(every).filter_map(|time| Some((time, value((time - start + 2) as f64)?)));
        self.series.push(Samples::new(metric, &labels, points));
    }

    pub fn gauge(&mut self, app: &str, metric: &str, more: &[(&str, &str)], value: f64) {
        self.add(app, metric, more, |_| Some(value));
    }

    pub fn counter(&mut self, app: &str, metric: &str, more: &[(&str, &str)], per_second: f64) {
        self.add(app, metric, more, |second| Some(per_second * second));
    }

    pub fn histogram(&mut self, app: &str, metric: &str, more: &[(&str, &str)], per_second: f64, mean: f64) {
        self.counter(app, &format!("{metric}_count"), more, per_second);
        self.counter(app, &format!("{metric}_sum"), more, per_second * mean);
    }

    /// Ten requests a second wait 2 s on average, and one of them over 5 s.
    pub fn waits(&mut self, app: &str, metric: &str, more: &[(&str, &str)]) {
        self.histogram(app, metric, more, 10.0, 2.0);
        for (bound, within) in [("1.0", 5.0), ("5.0", 9.0), ("+Inf", 10.0)] {
            self.counter(app, &format!("{metric}_bucket"), &[more, &[("le", bound)]].concat(), within);
        }
    }

    pub fn vllm(&mut self, app: &str, more: &[(&str, &str)], per_second: f64) {
        for (reason, share) in [("stop", 0.75), ("length", 0.25)] {
            self.counter(
                app,
                "vllm:request_success_total",
                &[more, &[("finished_reason", reason)]].concat(),
                per_second * share,
            );
        }
        self.gauge(app, "vllm:num_requests_running", more, 4.0 * per_second);
        self.gauge(app, "vllm:num_requests_waiting", more, 0.0);
    }

    pub fn at(&self, seconds_before_end: i64) -> Timestamp {
        Timestamp::from_second(self.end - seconds_before_end).unwrap()
    }
}

pub fn source(app: &str, metrics: &Value) -> Source {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": app}, "maxReplicas": 9, "metrics": metrics});
    Source::new("serving", &Settings::from_json(&spec).unwrap(), Vec::from_iter(PodNames::of("Deployment", app, &[])))
}

pub fn client(url: &str) -> observe::Prometheus {
    observe::Prometheus::new(PrometheusOptions { url: url.into(), ..PrometheusOptions::default() }).unwrap()
}

pub fn live(store: &observe::Prometheus, fleet: &Fleet, source: &Source) -> LiveReading {
    let deadline = Duration::from_mins(1);
    block_on(read_live(store, &[source], fleet.at(0), deadline, deadline)).remove(0)
}

fn past(store: &observe::Prometheus, fleet: &Fleet, source: &Source) -> Series {
    past_demand(store, fleet, source).requests
}

pub fn past_demand(store: &observe::Prometheus, fleet: &Fleet, source: &Source) -> Demand {
    block_on(read_history(store, source, fleet.at(HOUR - 600)..fleet.at(0))).unwrap()
}

#[track_caller]
pub fn assert_near(value: Option<f64>, wanted: f64) {
    assert!(value.is_some_and(|value| (value - wanted).abs() <= 0.01 * wanted + 1e-6), "{value:?} is not {wanted}");
}

/// Each engine gets 12 requests a second, of which it finishes 10 after 4 s of service.
fn every_engine() -> Fleet {
    let mut fleet = Fleet::new();
    for (app, queue, token) in [
        ("new", "vllm:request_queue_time_seconds", "vllm:inter_token_latency_seconds"),
        ("old", "vllm:time_in_queue_requests", "vllm:time_per_output_token_seconds"),
        ("both", "vllm:request_queue_time_seconds", "vllm:inter_token_latency_seconds"),
    ] {
        fleet.vllm(app, &[], 10.0);
        fleet.counter(app, "vllm:admission_rejections_total", &[("reason", "queue")], 2.0);
        fleet.waits(app, queue, &[]);
        fleet.histogram(app, token, &[], 500.0, 0.05);
        fleet.histogram(app, "vllm:e2e_request_latency_seconds", &[], 10.0, 6.0);
    }
    fleet.waits("both", "vllm:time_in_queue_requests", &[]);

    for (app, prefix) in [("sglang", "sglang:"), ("gateway", "sglang_")] {
        let name = |name: &str| format!("{prefix}{name}");
        fleet.counter(
            app,
            &name("http_requests_total"),
            &[("endpoint", "/v1/chat/completions"), ("method", "POST")],
            12.0,
        );
        fleet.counter(app, &name("http_requests_total"), &[("endpoint", "/health"), ("method", "GET")], 1.0);
        fleet.counter(app, &name("num_requests_total"), &[], 10.0);
        for rank in ["0", "1"] {
            fleet.gauge(app, &name("num_running_reqs"), &[("tp_rank", rank)], 40.0);
            fleet.gauge(app, &name("num_queue_reqs"), &[("tp_rank", rank)], 0.0);
        }
        fleet.waits(app, &name("queue_time_seconds"), &[]);
        fleet.histogram(app, &name("e2e_request_latency_seconds"), &[], 10.0, 6.0);
    }

    fleet.counter("tgi", "tgi_request_count", &[], 24.0);
    fleet.counter("tgi", "tgi_request_success", &[], 10.0);
    fleet.counter("tgi", "tgi_request_failure", &[("err", "overloaded")], 2.0);
    fleet.gauge("tgi", "tgi_batch_current_size", &[], 40.0);
    fleet.gauge("tgi", "tgi_queue_size", &[], 0.0);
    fleet.waits("tgi", "tgi_request_queue_duration", &[]);
    fleet.histogram("tgi", "tgi_request_duration", &[], 10.0, 6.0);

    fleet.counter("triton", "nv_inference_request_success", &[("model", "m")], 10.0);
    fleet.counter("triton", "nv_inference_request_failure", &[("model", "m"), ("reason", "REJECTED")], 2.0);
    fleet.gauge("triton", "nv_inference_pending_request_count", &[("model", "m")], 0.0);
    // A mean wait of 5 / ln 10 seconds leaves a tenth over 5 s.
    let wait = 5.0 / 10f64.ln();
    fleet.counter("triton", "nv_inference_queue_duration_us", &[("model", "m")], 10.0 * wait * 1e6);
    fleet.counter("triton", "nv_inference_request_duration_us", &[("model", "m")], 10.0 * (wait + 4.0) * 1e6);

    for (metric, level) in [("running", 40.0), ("waiting", 0.0)] {
        fleet.gauge("trtllm", &format!("trtllm_num_requests_{metric}"), &[("dp_rank", "0")], level);
        fleet.gauge("flat", &format!("vllm_num_requests_{metric}"), &[], level);
    }
    for (app, engine) in [("trtllm", "trtllm"), ("flat", "vllm")] {
        fleet.counter(app, &format!("{engine}_request_success_total"), &[("finished_reason", "stop")], 10.0);
        fleet.waits(app, &format!("{engine}_request_queue_time_seconds"), &[]);
        fleet.histogram(app, &format!("{engine}_e2e_request_latency_seconds"), &[], 10.0, 6.0);
        fleet.histogram(app, &format!("{engine}_time_per_output_token_seconds"), &[], 10.0, 0.05);
    }
    fleet.counter("flat", "vllm_admission_rejections_total", &[], 2.0);
    for (status, rate) in [("503", 2.0), ("400", 7.0)] {
        fleet.counter("trtllm", "trtllm_request_error_total", &[("http_code", status)], rate);
    }

    for (app, work) in [("embedder", "embed"), ("reranker", "predict")] {
        fleet.gauge(app, "te_queue_size", &[], 0.0);
        fleet.counter(app, &format!("te_{work}_success"), &[], 10.0);
        fleet.counter(app, "te_request_failure", &[("err", "overloaded")], 2.0);
        fleet.counter(app, "te_request_failure", &[("err", "tokenization")], 7.0);
        fleet.waits(app, &format!("te_{work}_queue_duration"), &[]);
        fleet.histogram(app, &format!("te_{work}_duration"), &[], 10.0, 6.0);
    }

    fleet.gauge("sidecar", "vllm:num_requests_waiting", &[], 0.0);
    for (class, attempt, rate) in [("interactive", "first", 3.0), ("batch", "first", 9.0), ("standard", "retry", 50.0)]
    {
        fleet.counter("sidecar", "foresail_sidecar_arrivals_total", &[("class", class), ("attempt", attempt)], rate);
    }
    fleet.gauge("sidecar", "foresail_sidecar_waiting", &[("class", "standard")], 0.0);
    fleet.gauge("sidecar", "foresail_sidecar_waiting", &[("class", "batch")], 60.0);
    fleet.gauge("sidecar", "foresail_sidecar_running", &[("class", "standard")], 40.0);
    fleet.waits("sidecar", "foresail_sidecar_wait_seconds", &[("class", "standard"), ("attempt", "first")]);
    fleet.histogram("sidecar", "foresail_sidecar_service_seconds", &[("class", "standard")], 10.0, 4.0);
    fleet
}

fn reads_every_engine(store: &observe::Prometheus, fleet: &Fleet) {
    let engines: [(&str, &[&str]); 7] = [
        ("vllm", &["new", "old", "both", "flat"]),
        ("sglang", &["sglang", "gateway"]),
        ("tgi", &["tgi"]),
        ("triton", &["triton"]),
        ("trtllm", &["trtllm"]),
        ("tei", &["embedder", "reranker"]),
        ("sidecar", &["sidecar"]),
    ];
    for (engine, app) in engines.into_iter().flat_map(|(engine, apps)| apps.iter().map(move |app| (engine, *app))) {
        let found = block_on(source(app, &json!({})).with_engine_found(store, fleet.at(0)));
        assert_eq!(found.engine.name(), engine);
        println!("{app}");
        let source = source(app, &json!({"engine": engine}));
        let reading = live(store, fleet, &source);
        assert_eq!((&reading.problem, reading.pods.len()), (&None, 1));
        assert_near(reading.traffic.arrivals_per_second, 12.0);
        // One a second waits too long, and these engines refused the two that they did not finish.
        let refused = if matches!(engine, "sglang" | "sidecar") { 0.0 } else { 2.0 };
        assert_near(reading.traffic.misses_per_second.queue_wait, 1.0 + refused);
        assert_near(reading.traffic.waiting, 0.0);
        assert_near(reading.traffic.running, 40.0);
        let replica = reading.pods.values().next().unwrap();
        assert_near(replica.completed_per_second, 10.0);
        assert_near(replica.service_seconds, 4.0);
        assert_eq!(replica.inter_token_seconds.is_some(), matches!(engine, "vllm" | "trtllm"));
        assert_eq!(reading.traffic.interactive_per_second.map(f64::round), (engine == "sidecar").then_some(3.0));

        assert_eq!(past_demand(store, fleet, &source).tokens, None);
        let history = past(store, fleet, &source);
        let recent = block_on(RecentMinutes::read(store, &[&source], fleet.at(300)..fleet.at(0)));
        assert_eq!((history.known(), recent.demand(&source, |_| Some(1)).unwrap().requests.known()), (50, 5));
        assert_eq!(
            recent.demand(&source, |_| Some(2)).unwrap().requests.known(),
            0,
            "a minute with a pod missing is a gap"
        );
        history
            .samples()
            .chain(recent.demand(&source, |_| Some(1)).unwrap().requests.samples())
            .for_each(|it| assert_near(it.rate(), 12.0));
    }
}

#[test]
fn every_preset_reads_arrivals_queue_and_lateness_from_prometheus() {
    let prometheus = Prometheus::start();
    let fleet = every_engine();
    prometheus.write(&fleet.series);
    reads_every_engine(&client(&prometheus.url()), &fleet);
}

#[test]
fn every_preset_reads_the_same_from_victoria_metrics() {
    require(&["victoria-metrics"]);
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let mut command = Command::new("victoria-metrics");
    command
        .current_dir(folder.path())
        .args([format!("-httpListenAddr=127.0.0.1:{port}"), "-storageDataPath=data".into()]);
    let (_process, url) = (Process::spawn(command, &folder.path().join("log")), format!("http://127.0.0.1:{port}"));
    wait_until("VictoriaMetrics", || get(&format!("{url}/health")).0, |status| *status == 200);
    let fleet = every_engine();
    assert_eq!(remote_write(&url, &fleet.series).0, 204);
    let stored = || {
        get(&format!("{url}/internal/force_flush"));
        block_on(client(&url).instant(r#"count({namespace="serving"})"#, fleet.at(0)))
            .unwrap()
            .traces
            .first()
            .and_then(observe::Trace::last)
    };
    wait_until("the samples to be stored", stored, |count| *count == Some(fleet.series.len() as f64));
    reads_every_engine(&client(&url), &fleet);
    block_on(read_gpus(&client(&url), fleet.at(0))).unwrap();

    // It limits a query's length, which grows with the bounds and with the neighbours' namespaces.
    let mut bounded = source("new", &json!({}));
    bounded.limits.time_to_first_token = bounded.limits.queue_wait;
    bounded.limits.inter_token_latency = bounded.limits.queue_wait;
    let neighbour = |number| Source { namespace: format!("a-team-with-a-long-name-{number}"), ..bounded.clone() };
    let neighbours: Vec<_> = (0..30).map(neighbour).collect();
    for count in [8, 30] {
        let sources: Vec<_> = [&bounded].into_iter().chain(&neighbours[..count]).collect();
        let deadline = Duration::from_mins(1);
        let readings = block_on(read_live(&client(&url), &sources, fleet.at(0), deadline, deadline));
        assert_eq!(readings[0].problem, None);
        assert_near(readings[0].traffic.misses_per_second.queue_wait, 3.0);
    }
}

#[test]
fn a_scaler_reads_its_own_pods_once_each_and_nobody_elses() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    fleet.vllm("llama", &[("job", "pods"), ("model_name", "llama")], 10.0);
    fleet.vllm("llama", &[("job", "services"), ("model_name", "llama")], 10.0);
    fleet.vllm("llama-canary", &[("model_name", "llama")], 1.0);
    fleet.vllm("llama", &[("namespace", "other"), ("model_name", "llama")], 100.0);
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    let arrivals = |metrics: Value| {
        let source = source("llama", &metrics);
        [live(&store, &fleet, &source).traffic.arrivals_per_second, past(&store, &fleet, &source).rate(20)]
            .map(|it| it.map(f64::round))
    };
    assert_eq!(arrivals(json!({})), [Some(10.0); 2]);
    assert_eq!(arrivals(json!({"matchLabels": {"model_name": "llama"}})), [Some(11.0); 2]);
    assert_eq!(arrivals(json!({"matchLabels": {"namespace": "other"}})), [None; 2]);
    assert_eq!(arrivals(json!({"matchLabels": {"model_name": r#"x"} or {namespace="other"#}})), [None; 2]);
}

#[test]
fn sglang_is_counted_in_the_engines_requests_once_whatever_its_ranks_priorities_and_other_routes() {
    let (prometheus, mut fleet) = (Prometheus::start(), Fleet::new());
    let apps = [("chat", "endpoint", 10.0), ("monitored", "exported_endpoint", 10.0), ("embed", "endpoint", 320.0)];
    for (app, path_label, finished) in apps {
        let port: &[_] = if app == "monitored" { &[("endpoint", "http")] } else { &[] };
        for (method, path, rate) in [
            ("POST", "/v1/embeddings", 8.0),
            ("PUT", "/generate", 4.0),
            ("POST", "/v1/messages/count_tokens", 50.0),
            ("POST", "/v1/responses/{response_id}/cancel", 50.0),
        ] {
            let labels = [port, &[("method", method), (path_label, path)]].concat();
            fleet.counter(app, "sglang:http_requests_total", &labels, rate);
        }
        fleet.counter(app, "sglang:num_requests_total", &[("priority", "1")], finished);
        for rank in ["0", "1", "2", "3"] {
            fleet.waits(app, "sglang:queue_time_seconds", &[("tp_rank", rank)]);
        }
        for gauge in ["sglang:num_queue_reqs", "sglang:num_running_reqs"] {
            fleet.gauge(app, gauge, &[], 10.0);
            fleet.gauge(app, gauge, &[("priority", "1")], 10.0);
        }
    }
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    for (app, arrivals) in [("chat", 12.0), ("monitored", 12.0), ("embed", 320.0)] {
        let source = source(app, &json!({"engine": "sglang"}));
        let traffic = live(&store, &fleet, &source).traffic;
        assert_near(traffic.arrivals_per_second, arrivals);
        assert_near(past(&store, &fleet, &source).rate(20), arrivals);
        assert_near(traffic.misses_per_second.queue_wait, 1.0);
        assert_eq!((traffic.waiting, traffic.running), (Some(10.0), Some(10.0)), "{app}");
    }
}

#[test]
fn a_shared_store_gives_this_clusters_series_and_a_pair_counts_once() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    for (cluster, rate) in [("eu", 10.0), ("us", 100.0)] {
        for copy in [("prometheus_replica", "a"), ("prometheus_replica", "b"), ("half", "a"), ("half", "b")] {
            let labels = [("cluster", cluster), ("model_name", "llama"), copy];
            fleet.vllm("llama", &labels, rate);
            fleet.gauge("llama", "DCGM_FI_DEV_POWER_USAGE", &[&labels[..], &[("UUID", cluster)]].concat(), rate);
        }
    }
    prometheus.write(&fleet.series);
    let mut store = client(&prometheus.url());
    store.label_names.cluster.insert("cluster".into(), "eu".into());
    store.label_names.replicas.push("half".into());
    for metrics in [json!({}), json!({"matchLabels": {"model_name": "llama"}})] {
        let source = source("llama", &metrics);
        assert_near(live(&store, &fleet, &source).traffic.arrivals_per_second, 10.0);
        assert_near(past(&store, &fleet, &source).rate(20), 10.0);
    }
    let gpus = block_on(read_gpus(&store, fleet.at(0))).unwrap();
    assert_eq!(gpus.values().map(|pod| pod.watts).collect::<Vec<_>>(), [Some(10.0)]);
}

#[test]
fn demand_is_what_arrived_and_a_broken_reading_is_never_a_low_one() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    let (finished, running, waiting) =
        ("vllm:request_success_total", "vllm:num_requests_running", "vllm:num_requests_waiting");
    // Offered three times its capacity: completions are flat, and the queue takes the rest.
    fleet.counter("overloaded", finished, &[], 10.0);
    fleet.gauge("overloaded", running, &[], 40.0);
    fleet.counter("overloaded", waiting, &[], 20.0);
    fleet.vllm("choices", &[], 30.0);
    fleet.histogram("choices", "vllm:request_params_n", &[], 10.0, 3.0);
    fleet.vllm("slow", &[], 10.0);
    fleet.vllm("holed", &[], 10.0);
    for (metric, per_second, level) in [(finished, 10.0, 0.0), (running, 0.0, 40.0), (waiting, 0.0, 0.0)] {
        let value = move |second: f64| level + per_second * second;
        fleet.add("holed-5d9c7b6f48-bbbbb", metric, &[], |it| (!(1800.0..2100.0).contains(&it)).then(|| value(it)));
        // It breaks off and comes back in the middle of a minute, where a rate reads half.
        fleet.add("torn", metric, &[], |it| (!(1840.0..2730.0).contains(&it)).then(|| value(it)));
        fleet.add("stale", metric, &[], |it| (it < 3550.0).then(|| value(it)));
        // The sidecar is added halfway through.
        fleet.add("upgraded", metric, &[], |it| Some(value(it)));
    }
    fleet.add("upgraded", "foresail_sidecar_arrivals_total", &[("attempt", "first")], |it| {
        (it > 1800.0).then_some(15.0 * it)
    });
    fleet.add("upgraded", "foresail_sidecar_waiting", &[], |it| (it > 1800.0).then_some(0.0));
    for (app, busy) in [("idle", 0.0), ("uncounted", 5.0)] {
        fleet.gauge(app, running, &[], busy);
        fleet.gauge(app, waiting, &[], 0.0);
    }
    fleet.vllm("negative", &[], 10.0);
    fleet.gauge("negative-5d9c7b6f48-bbbbb", waiting, &[], -1.0);
    prometheus.write(&fleet.series);
    let store = client(&prometheus.url());
    let now = |app| live(&store, &fleet, &source(app, &json!({})));
    let before = |app| past(&store, &fleet, &source(app, &json!({})));

    assert_near(now("overloaded").traffic.arrivals_per_second, 30.0);
    assert!(matches!(before("overloaded").sample(20), Sample::AtLeast(rate) if (rate - 30.0).abs() < 0.1));
    for app in ["choices", "slow"] {
        assert_near(now(app).traffic.arrivals_per_second, 10.0);
        assert_near(before(app).rate(20), 10.0);
    }
    assert_eq!(now("idle").traffic.arrivals_per_second, Some(0.0));
    for app in ["stale", "uncounted", "absent"] {
        assert_eq!((now(app).traffic.arrivals_per_second, now(app).incomplete), (None, true), "{app}");
    }
    assert!(now("negative").traffic.waiting.unwrap().is_nan());
    let holed = before("holed");
    assert_eq!((21..25).map(|minute| holed.rate(minute)).collect::<Vec<_>>(), [None; 4]);
    holed.samples().filter_map(Sample::rate).for_each(|rate| assert!(rate > 15.0, "half a fleet passed for all of it"));
    let torn = before("torn");
    assert!((torn.len() - 18..torn.len() - 14).contains(&torn.known()), "{} of {}", torn.known(), torn.len());
    torn.samples().filter_map(Sample::rate).for_each(|rate| assert_near(Some(rate), 10.0));
    let upgraded = past(&store, &fleet, &source("upgraded", &json!({"engine": "sidecar"})));
    assert_near(upgraded.rate(5), 10.0);
    assert_near(upgraded.rate(45), 15.0);

    let own = |queries: Value| live(&store, &fleet, &source("absent", &json!({"queries": queries})));
    let sound = own(json!({"arrivalsPerSecond": "vector(7)", "waiting": "3", "latePerSecond": "nothing"}));
    assert_eq!(
        (sound.traffic.arrivals_per_second, sound.traffic.waiting, sound.incomplete),
        (Some(7.0), Some(3.0), false)
    );
    for (query, cause) in [("sum(", "parse error"), (running, "must give one"), ("nothing", "no series")] {
        let problem = own(json!({"arrivalsPerSecond": query})).problem.unwrap();
        assert!(problem.starts_with("spec.metrics.queries.arrivalsPerSecond") && problem.contains(cause), "{problem}");
    }
    let uncounted = own(json!({"waiting": "3", "running": "5"}));
    assert_eq!((uncounted.traffic.running, uncounted.incomplete), (Some(5.0), true));
    let problem = uncounted.problem.unwrap();
    assert!(problem.starts_with("spec.metrics.queries.arrivalsPerSecond") && !problem.contains("vllm"), "{problem}");
    // Twice what one query may return.
    let weeks = source("absent", &json!({"queries": {"arrivalsPerSecond": "vector(7)"}}));
    assert_eq!(
        block_on(read_history(&store, &weeks, fleet.at(22_000 * 60)..fleet.at(0))).unwrap().requests.known(),
        22_000
    );
}

#[test]
fn dcgm_exporters_series_are_tied_to_the_workload_and_judged_as_the_agent_would() {
    let prometheus = Prometheus::start();
    let mut fleet = Fleet::new();
    let mut add = |pod: &str, metric: &str, more: &[(&str, &str)], value: fn(f64) -> f64| {
        let own =
            [("namespace", "gpu-operator"), ("exported_namespace", "serving"), ("exported_pod", pod), ("UUID", pod)];
        fleet.add("dcgm-exporter", &format!("DCGM_FI_{metric}"), &[&own, more].concat(), |second| Some(value(second)));
    };
    add("busy", "DEV_GPU_UTIL", &[("modelName", "H100")], |_| 80.0);
    add("busy", "DEV_POWER_USAGE", &[], |_| 500.0);
    add("mig", "DEV_GPU_UTIL", &[("GPU_I_ID", "3")], |_| 0.0);
    add("mig", "PROF_GR_ENGINE_ACTIVE", &[("GPU_I_ID", "3")], |_| 0.5);
    add("stuck", "DEV_XID_ERRORS", &[], |_| 48.0);
    add("stuck", "DEV_GPU_UTIL", &[], |_| 0.0);
    add("crashed", "DEV_XID_ERRORS", &[], |second| if second > 3400.0 { 31.0 } else { 0.0 });
    add("faulty", "DEV_XID_ERRORS", &[], |second| if second > 3400.0 { 48.0 } else { 0.0 });
    add("first", "DEV_POWER_USAGE", &[], |_| 500.0);
    add("stuck", "DEV_POWER_USAGE", &[], |_| 500.0);
    add("hot", "DEV_THERMAL_VIOLATION", &[], |second| second * 1e9);
    add("hot", "DEV_SM_CLOCK", &[], |second| if second > 1800.0 { 1200.0 } else { 2000.0 });
    for pod in ["one", "other"] {
        let labels = [("exported_namespace", "serving"), ("exported_pod", pod), ("UUID", "time-sliced")];
        fleet.gauge("dcgm-exporter", "DCGM_FI_DEV_POWER_USAGE", &labels, 500.0);
    }
    // Neither had a series of errors before, and only the first had any series.
    for pod in ["first", "unwatched"] {
        let labels = [("exported_namespace", "serving"), ("exported_pod", pod), ("UUID", pod)];
        fleet.add("dcgm-exporter", "DCGM_FI_DEV_XID_ERRORS", &labels, |second| (second > 3400.0).then_some(143.0));
    }
    prometheus.write(&fleet.series);

    let gpus = block_on(read_gpus(&client(&prometheus.url()), fleet.at(0))).unwrap();
    let of = |pod: &str| &gpus[&("serving".to_owned(), pod.to_owned())];
    assert_eq!(
        (of("busy").busy.map(|busy| busy.0), of("busy").watts, of("busy").model.as_deref()),
        (Some(0.8), Some(500.0), Some("H100"))
    );
    assert_eq!(of("mig").busy.map(|busy| busy.0), Some(0.5));
    assert_eq!((of("one").watts, of("one").count.0), (Some(250.0), 0.5));
    let health = ["busy", "stuck", "crashed", "faulty", "hot"].map(|pod| (of(pod).health * 100.0).round() as u32);
    assert_eq!(health, [100, 100, 100, 25, 60]);
    assert_near(Some(of("first").health), 0.25);
    assert!(!gpus.contains_key(&("serving".to_owned(), "unwatched".to_owned())));
}
