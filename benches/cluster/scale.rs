//! Many scalers with a week of history each, on one replica that has just been killed and restarted.

use std::{
    collections::HashSet,
    f64::consts::TAU,
    time::{Duration, Instant},
};

use anyhow::Context;
use rand::{Rng, SeedableRng};
use reqwest::Method;
use serde_json::json;

use crate::{
    latency::{self, Latency},
    rig::{
        Cluster, NAMESPACE, Rig, Samples, Serve, get, http_client, now, process::Repeating, remote_write, wait_until,
    },
};

const WEEK: i64 = 7 * 86_400;
const STEADY: Duration = Duration::from_mins(1);
const RETRAINED: usize = 200;
const ANSWERING: &str = "foresail_desired_replicas{";
/// A forecast alone proves less: ten minutes of live readings give one too.
const TRAINED: &str = r#"condition="ForecastReady",reason="Forecasting""#;
const FLAGS: [&str; 1] = ["--interval=15s"];

/// One in fifty is larger than the rest.
fn replicas(scaler: usize) -> u32 {
    if scaler % 50 == 49 { 3 } else { 1 }
}

/// A pod with a daily wave that one replica can serve.
struct Pod {
    name: String,
    finished: f64,
    noise: rand_pcg::Pcg64Mcg,
}

impl Pod {
    fn report(&mut self, times: &[i64], step: f64) -> [Samples; 3] {
        let labels = [("namespace", NAMESPACE), ("pod", self.name.as_str())];
        let wave = |time: i64| 0.5 + 0.2 * (TAU * time as f64 / 86_400.0).sin();
        let counted = times.iter().map(|&time| {
            self.finished += (wave(time) * step * self.noise.random_range(0.8..1.2)).round();
            (time, self.finished)
        });
        [
            Samples::new("vllm:request_success_total", &labels, counted),
            Samples::new(
                "vllm:num_requests_running",
                &labels,
                times.iter().map(|&time| (time, (10.0 * wave(time)).round())),
            ),
            Samples::new("vllm:num_requests_waiting", &labels, times.iter().map(|&time| (time, 0.0))),
        ]
    }
}

fn create_workloads(cluster: &Cluster, scalers: usize) -> Vec<Pod> {
    for scaler in 0..scalers {
        let name = format!("model{scaler}");
        cluster.create_deployment(&name, replicas(scaler), &json!({}));
        let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "5m"});
        cluster.add_scaler(&name, &json!({"minReplicas": replicas(scaler), "replica": replica}));
    }
    let running = || {
        std::thread::sleep(Duration::from_secs(3));
        let pods = cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods?fieldSelector=status.phase=Running"));
        pods["items"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|pod| Some(pod["metadata"]["name"].as_str()?.to_owned()))
            .collect::<Vec<_>>()
    };
    let names = wait_until("the pods", running, |names| names.len() as u32 == (0..scalers).map(replicas).sum::<u32>());
    names
        .into_iter()
        .zip(0..)
        .map(|(name, seed)| Pod { name, finished: 0.0, noise: SeedableRng::seed_from_u64(seed) })
        .collect()
}

/// Two tenants whose own queries lack a `sum`, and so ask for a series of every pod.
fn add_greedy_tenants(cluster: &Cluster) {
    for name in ["greedy-a", "greedy-b"] {
        cluster.create_deployment(name, 1, &json!({}));
        let queries = json!({"arrivalsPerSecond": "rate(vllm:request_success_total[3m])"});
        cluster.add_scaler(name, &json!({"metrics": {"queries": queries}}));
    }
}

/// Writes a week of minutes, then a sample every 15 s for as long as the result is kept.
fn feed(rig: &Rig, mut pods: Vec<Pod>) -> Repeating {
    let mut next = (now() - WEEK) / 60 * 60;
    while next <= now() {
        let times: Vec<_> = (next..=now().min(next + 4 * 3600)).step_by(60).collect();
        rig.prometheus.write(&pods.iter_mut().flat_map(|pod| pod.report(&times, 60.0)).collect::<Vec<_>>());
        next += 60 * times.len() as i64;
    }
    let (url, mut next) = (rig.prometheus.url(), next - 45);
    Repeating::every(Duration::from_secs(1), move || {
        if next <= now() {
            remote_write(&url, &pods.iter_mut().flat_map(|pod| pod.report(&[next], 15.0)).collect::<Vec<_>>());
            next += 15;
        }
    })
}

/// The scalers that have a series with this text on `serve`'s own port.
fn scalers_with(serve: &Serve, sign: &str) -> HashSet<usize> {
    let page = get(&serve.url("/metrics")).1;
    let lines = page.lines().filter(|line| line.contains(sign));
    lines.filter_map(|line| line.split("scaler=\"model").nth(1)?.split('"').next()?.parse().ok()).collect()
}

fn wait_for_all(serve: &Serve, sign: &str, wanted: impl Iterator<Item = usize>, period: Duration) {
    let wanted: HashSet<_> = wanted.collect();
    while !wanted.is_subset(&scalers_with(serve, sign)) {
        std::thread::sleep(period);
    }
}

fn cpu_seconds(serve: &Serve) -> anyhow::Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", serve.process.id()))?;
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn peak_mib(serve: &Serve) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", serve.process.id()))?;
    let line = status.lines().find(|line| line.starts_with("VmHWM")).context("no VmHWM")?;
    Ok(line.split_whitespace().nth(1).context("no size")?.parse::<f64>()? / 1024.0)
}

fn instant_queries(rig: &Rig) -> f64 {
    let page = get(&format!("{}/metrics", rig.prometheus.url())).1;
    let counts = page
        .lines()
        .filter(|line| line.starts_with("prometheus_http_requests_total") && line.contains("\"/api/v1/query\""));
    counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

fn metrics_api_latency(cluster: &Cluster, serve: &Serve, scalers: usize) -> anyhow::Result<Latency> {
    let (certificate, key) = cluster.front_proxy.issue("front-proxy-client", &[]);
    let client = http_client(Some(&cluster.authority.pem)).resolve("localhost", ([127, 0, 0, 1], 0).into());
    let client = client.identity(reqwest::Identity::from_pem((certificate + &key).as_bytes())?).build()?;
    let path = format!("apis/external.metrics.k8s.io/v1beta1/namespaces/{NAMESPACE}/foresail-desired-replicas");
    latency::measure(|index| {
        let url = format!("https://localhost:{}/{path}?labelSelector=scaler=model{}", serve.api_port, index % scalers);
        client.get(url).header("X-Remote-User", "system:serviceaccount:kube-system:horizontal-pod-autoscaler")
    })
}

fn show(what: &str, latency: &Latency) {
    println!("{what:<36}median {:.2} ms, P99 {:.2} ms", latency.median_ms, latency.p99_ms);
}

fn show_metrics_api(when: &str, cluster: &Cluster, serve: &Serve, scalers: usize) -> anyhow::Result<()> {
    let floor = std::thread::spawn(latency::floor);
    show(&format!("metrics API, {when}"), &metrics_api_latency(cluster, serve, scalers)?);
    show("  an empty server beside it", &floor.join().expect("it does not panic")?);
    Ok(())
}

fn prometheus_latency(rig: &Rig, scalers: usize) -> anyhow::Result<Latency> {
    let series =
        |scaler| Samples::new("foresail_desired_replicas", &[("scaler", &format!("model{scaler}"))], [(now(), 1.0)]);
    rig.prometheus.write(&(0..scalers).map(series).collect::<Vec<_>>());
    let (client, url) = (http_client(None).build()?, rig.prometheus.url());
    latency::measure(|index| {
        client.request(
            Method::GET,
            format!("{url}/api/v1/query?query=foresail_desired_replicas{{scaler='model{}'}}", index % scalers),
        )
    })
}

pub fn run(scalers: usize) -> anyhow::Result<()> {
    let rig = Rig::with("", "15s");
    let (cluster, second) = (&rig.cluster, Duration::from_secs(1));
    let _feed = feed(&rig, create_workloads(cluster, scalers));
    add_greedy_tenants(cluster);
    let mut first = rig.serve(&FLAGS);
    wait_for_all(&first, ANSWERING, 0..scalers, second);
    while cluster.hpas().len() < scalers {
        std::thread::sleep(5 * second);
    }
    first.process.kill();

    let restarted = Instant::now();
    let serve = rig.serve(&FLAGS);
    let since = || restarted.elapsed().as_secs_f64();
    wait_for_all(&serve, ANSWERING, 0..scalers, second);
    println!("{scalers} scalers\nevery scaler answers after          {:.0} s", since());
    let unfitted = scalers - scalers_with(&serve, TRAINED).len();
    show_metrics_api(&format!("{unfitted} yet to be fitted"), cluster, &serve, scalers)?;
    wait_for_all(&serve, TRAINED, (0..scalers).filter(|it| replicas(*it) > 1), 3 * second);
    println!("the larger fleets forecast after    {:.0} s", since());
    wait_for_all(&serve, TRAINED, 0..scalers, 10 * second);
    println!("every scaler forecasts after        {:.0} s", since());

    std::thread::sleep(30 * second);
    let ticks = || serve.own_metric("foresail_ticks_total").context("no ticks");
    let before = (ticks()?, cpu_seconds(&serve)?, instant_queries(&rig));
    std::thread::sleep(STEADY);
    println!(
        "steady CPU                          {:.3} cores",
        (cpu_seconds(&serve)? - before.1) / STEADY.as_secs_f64()
    );
    println!("instant queries a tick              {:.2}", (instant_queries(&rig) - before.2) / (ticks()? - before.0));
    show_metrics_api("steady", cluster, &serve, scalers)?;
    show("Prometheus, the same series", &prometheus_latency(&rig, scalers)?);

    // A change of time zone retrains a scaler without reading its history again.
    for scaler in 0..scalers.min(RETRAINED) {
        cluster.patch_scaler(&format!("model{scaler}"), &json!({"spec": {"forecast": {"timeZone": "Europe/Berlin"}}}));
    }
    let fits = |what: &str| serve.own_metric(what).with_context(|| format!("no {what}"));
    wait_until("fits", || serve.own_metric("foresail_fits_waiting"), |waiting| *waiting > Some(0.0));
    let before = fits("foresail_fits_total")?;
    show_metrics_api("retraining", cluster, &serve, scalers)?;
    println!("  fits meanwhile                    {}", fits("foresail_fits_total")? - before);
    println!("peak memory                         {:.0} MiB", peak_mib(&serve)?);
    Ok(())
}
