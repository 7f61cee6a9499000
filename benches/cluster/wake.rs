//! The time from a request at a service at zero to the order for its replica.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    command::foresail,
    rig::{Process, Rig, free_port, get, http_client, send, wait_until},
};

const SERVICES: u32 = 6;
/// The requests come at all points between two ticks.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(2300);

pub fn run() {
    let rig = Rig::start();
    let cluster = &rig.cluster;
    let _serve = rig.serve(&["--interval=15s"]);
    let start = |number: u32| {
        let (name, port, mut command) = (format!("service-{number}"), free_port(), foresail());
        cluster.deploy(&name, 0);
        command.env("KUBECONFIG", cluster.kubeconfig());
        command.args(["gateway", &format!("--listen=127.0.0.1:{port}"), &format!("--service=serving/{name}")]);
        let process = Process::spawn(command, &cluster.folder().join(&name));
        wait_until(
            "the gateway",
            || get(&format!("http://127.0.0.1:{port}/foresail/ready")).0,
            |status| *status == 200,
        );
        (name, port, process)
    };
    let services: Vec<_> = (0..SERVICES).map(start).collect();
    let target = |(name, port, _): &(String, u16, Process)| {
        (*port, json!({"namespace": "serving", "pod": name, "gateway": name, "__metrics_path__": "/foresail/metrics"}))
    };
    rig.prometheus.scrape(&services.iter().map(target).collect::<Vec<_>>());
    for (name, ..) in &services {
        let router = json!({"type": "foresail", "matchLabels": {"gateway": name}});
        cluster.add_scaler(name, &json!({"minReplicas": 0, "metrics": {"router": router}}));
    }
    for (name, ..) in &services {
        cluster.wait_for_condition(name, "MetricsAvailable", "Fresh");
    }

    for (name, port, _) in &services {
        std::thread::sleep(BETWEEN_REQUESTS);
        assert_eq!(cluster.replicas(name), 0, "{name} is awake already");
        let (request, began) =
            (http_client(None).build().unwrap().post(format!("http://127.0.0.1:{port}/")), Instant::now());
        std::thread::spawn(move || send(request));
        wait_until("a replica", || cluster.replicas(name), |replicas| *replicas > 0);
        println!("{name} is ordered a replica after {:.1?}", began.elapsed());
    }
}
