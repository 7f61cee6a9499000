//! The gateway on the real control plane, under the chart's rights, before real servers of llama.cpp.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::Method;
use serde_json::{Value, json};

use super::llamacpp::{Server, write_model};
use crate::{
    command::{foresail, stdout},
    rig::{
        Cluster, NAMESPACE, Process, Redis, Rig, STORE_KEY, Samples, free_port, get, http_client, now,
        process::Repeating, send, stays, wait_until,
    },
};

const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/serving/endpointslices";
const DAY: i64 = 86_400;

struct Gateway {
    port: u16,
    process: Process,
}

impl Gateway {
    /// With the chart's flags and its service account.
    fn start(cluster: &Cluster, service: &str, redis: Option<&Redis>) -> Self {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");
        let values =
            format!("gateways[0].namespace=serving,gateways[0].service={service},gateways[0].storeSecretName=store");
        let rendered =
            stdout(cluster.command("helm").args(["template", chart, "-s", "templates/gateway.yaml", "--set", &values]));
        let file = cluster.folder().join("gateway.yaml");
        std::fs::write(&file, &rendered).unwrap();
        cluster.kubectl(&["apply", "--validate=strict", "-f", file.to_str().unwrap()]);
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
        let pod = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
        let flags = pod["containers"][0]["args"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());

        let (port, mut command) = (free_port(), foresail());
        command.args(flags.filter(|flag| !flag.starts_with("--listen") && !flag.starts_with("--config")));
        command.arg(format!("--listen=127.0.0.1:{port}"));
        command.env("KUBECONFIG", cluster.kubeconfig_in(NAMESPACE, pod["serviceAccountName"].as_str().unwrap()));
        if let Some(redis) = redis {
            command.env("FORESAIL_REDIS_URL", redis.url()).env("FORESAIL_STORE_KEY", STORE_KEY);
        }
        let gateway =
            Self { port, process: Process::spawn(command, &cluster.folder().join(format!("gateway-{port}.log"))) };
        wait_until("the gateway", || get(&gateway.url("/foresail/ready")).0, |status| *status == 200);
        gateway
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    fn target(&self, service: &str) -> (u16, Value) {
        let pod = format!("{service}-gateway-{}", self.port);
        (
            self.port,
            json!({"namespace": NAMESPACE, "pod": pod, "gateway": service, "__metrics_path__": "/foresail/metrics"}),
        )
    }

    fn metric(&self, series: &str) -> f64 {
        let page = get(&self.url("/foresail/metrics")).1;
        let values = page.lines().filter(|line| line.starts_with(&format!("foresail_gateway_{series}")));
        values.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

fn ask(url: &str) -> (u16, String) {
    let request = http_client(None).timeout(Duration::from_mins(4)).build().unwrap().post(url);
    send(request.header("x-priority", "interactive").body(json!({"prompt": vec![70; 8], "max_tokens": 4}).to_string()))
}

/// Starts a server for each ready pod, and lists it as the EndpointSlice controller would. The API server takes no
/// loopback address as an IP, so each has a slice of names.
fn run_pods(cluster: &Cluster, folder: &Path, service: &str, count: usize) -> Vec<Server> {
    let pods = wait_until("the pods", || cluster.ready_pods(service), |pods| pods.len() == count);
    let start = |pod: String| {
        let server = Server::start(folder, pod);
        let slice = json!({
            "metadata": {"name": server.pod, "labels": {"kubernetes.io/service-name": service}},
            "addressType": "FQDN", "endpoints": [{"addresses": ["127.0.0.1"]}], "ports": [{"name": "http", "port": server.port}],
        });
        cluster.api.write(Method::POST, SLICES, &slice);
        server
    };
    pods.into_iter().map(start).collect()
}

fn scaler_at_zero(service: &str) -> Value {
    json!({
        "minReplicas": 0, "maxReplicas": 1, "scaleDown": {"idleTime": "20s"},
        "metrics": {"router": {"type": "foresail", "matchLabels": {"gateway": service}}},
        "forecast": {"horizon": "2m"}, "replica": {"startupTime": "30s"},
    })
}

#[test]
fn an_idle_service_goes_to_zero_and_a_request_wakes_it_and_is_answered() {
    let (rig, folder) = (Rig::start(), write_model());
    let cluster = &rig.cluster;
    cluster.deploy("tiny", 1);
    let (first, gateway) = (run_pods(cluster, folder.path(), "tiny", 1), Gateway::start(cluster, "tiny", None));
    let _serve = rig.serve(&[]);
    rig.prometheus.scrape(&[first[0].target()]);
    cluster.add_scaler("tiny", &scaler_at_zero("tiny"));
    let unread = cluster.wait_for_condition("tiny", "MetricsAvailable", "Missing");
    assert!(unread["message"].as_str().unwrap().contains("foresail_gateway_arrivals_total"), "{unread}");
    stays("a missing series not to count as idle", 30, || cluster.replicas("tiny"), |replicas| *replicas == 1);

    rig.prometheus.scrape(&[first[0].target(), gateway.target("tiny")]);
    wait_until("zero", || (cluster.replicas("tiny"), cluster.status("tiny")), |(replicas, _)| *replicas == 0);
    let terminating = json!({"endpoints": [{"addresses": ["127.0.0.1"], "conditions": {"terminating": true}}]});
    cluster.api.write(Method::PATCH, &format!("{SLICES}/{}", first[0].pod), &terminating);
    wait_until("the gateway to see it", || gateway.metric("replicas"), |replicas| *replicas == 0.0);
    cluster.wait_for_condition("tiny", "Ready", "Scaling");
    assert_eq!(cluster.status("tiny")["decision"]["reason"], "Idle");

    // Only the gateway's own call can wake it now: Prometheus is shown an idle one in its place.
    let idle = Gateway::start(cluster, "tiny", None);
    rig.prometheus.scrape(&[idle.target("tiny")]);
    wait_until(
        "the real one's series to go",
        || rig.prometheus.query(&format!(r#"up{{instance="127.0.0.1:{}"}}"#, gateway.port)),
        Vec::is_empty,
    );
    let url = gateway.url("/v1/completions");
    let client = std::thread::spawn(move || ask(&url));
    wait_until("a replica", || cluster.replicas("tiny"), |replicas| *replicas == 1);
    assert!(gateway.process.log().contains("requests are held"), "{}", gateway.process.log());
    wait_until("the old pod to be gone", || cluster.ready_pods("tiny"), |pods| !pods.contains(&first[0].pod));
    let _second = run_pods(cluster, folder.path(), "tiny", 1);
    let (status, answer) = client.join().unwrap();
    assert!(status == 200 && answer.contains("completion_tokens"), "{status} {answer}");
}

#[test]
fn the_forecast_wakes_a_service_before_its_usual_first_request() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    cluster.deploy("office", 0);
    let (gateway, _serve) = (Gateway::start(cluster, "office", None), rig.serve(&[]));
    let opens = now() / 60 * 60 + 300;
    let (_, labels) = gateway.target("office");
    let instance = format!("127.0.0.1:{}", gateway.port);
    let labels = [
        ("namespace", NAMESPACE),
        ("gateway", "office"),
        ("pod", labels["pod"].as_str().unwrap()),
        ("job", "test"),
        ("instance", &instance),
    ];
    let times = || (opens - 7 * DAY - 3600..now()).step_by(20);
    let arrivals = times().scan(0.0, |count, time| {
        *count += if (time - opens).rem_euclid(DAY) < 8 * 3600 { 20.0 } else { 0.0 };
        Some((time, *count))
    });
    let standard = [&labels[..], &[("class", "standard")]].concat();
    rig.prometheus.write(&[
        Samples::new("foresail_gateway_arrivals_total", &[&standard[..], &[("attempt", "first")]].concat(), arrivals),
        Samples::new("foresail_gateway_waiting", &standard, times().map(|time| (time, 0.0))),
    ]);
    rig.prometheus.scrape(&[gateway.target("office")]);
    cluster.add_scaler("office", &scaler_at_zero("office"));
    cluster.wait_for_condition("office", "ForecastReady", "Forecasting");
    assert_eq!(cluster.replicas("office"), 0, "{} s before: {}", opens - now(), cluster.status("office"));

    wait_until("a replica", || (cluster.replicas("office"), cluster.status("office")), |(replicas, _)| *replicas == 1);
    assert!(now() < opens - 30, "it is ordered {} s before", opens - now());
    assert!(gateway.metric("arrivals_total") < 1.0);
    cluster.wait_for_condition("office", "MetricsAvailable", "Fresh");
}

#[test]
fn the_openai_clients_batch_has_every_answer_once_across_crashes_while_live_requests_keep_their_objective() {
    let (cluster, folder, mut redis) = (Cluster::start(""), write_model(), Redis::start());
    cluster.deploy("tiny", 2);
    let _servers = run_pods(&cluster, folder.path(), "tiny", 2);
    let [mut doomed, lasting] = [(); 2].map(|()| Gateway::start(&cluster, "tiny", Some(&redis)));
    let (statuses, url) = (Arc::new(Mutex::new(Vec::new())), lasting.url("/v1/completions"));
    let seen = Arc::clone(&statuses);
    let interactive = Repeating::every(Duration::from_millis(100), move || seen.lock().unwrap().push(ask(&url).0));

    let mut python = Command::new("python3");
    python.args(["-c", include_str!("batch_client.py"), &doomed.url("/v1")]).env("no_proxy", "127.0.0.1");
    let client = Process::spawn(python, &folder.path().join("client.log"));
    let progress = || {
        let log = client.log();
        assert!(!log.contains("Traceback"), "{log}");
        log.lines().rev().find_map(|line| line.strip_prefix("progress ")?.parse::<u32>().ok()).unwrap_or(0)
    };
    wait_until("some answers", progress, |answers| *answers >= 50);
    doomed.process.kill();
    redis.process.kill();
    let at_the_crash = progress();
    doomed.process.start();
    redis.restart();
    assert!(at_the_crash < 900, "the batch was all but over: {at_the_crash}");
    wait_until("the batch to end", || (progress(), client.log().contains("ended ")), |(_, has_ended)| *has_ended);
    drop(interactive);

    let log = client.log();
    let answers: Vec<_> = log.lines().filter(|line| !line.starts_with("progress")).collect();
    let expected: Vec<_> =
        (0..1000).map(|id| format!("answer {id} 4")).chain(["ended completed None True".into()]).collect();
    assert_eq!(answers, expected);
    let statuses = statuses.lock().unwrap();
    assert!(statuses.len() > 20 && statuses.iter().all(|status| *status == 200), "{statuses:?}");
    let within_five_seconds = lasting.metric(r#"wait_seconds_bucket{le="5.0",class="interactive""#);
    assert!(within_five_seconds >= 0.99 * statuses.len() as f64, "{within_five_seconds} of {}", statuses.len());
}
