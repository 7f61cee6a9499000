//! The main job on real servers of llama.cpp, from a scaler that says nothing about them.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    command::stdout,
    rig::{NAMESPACE, Process, Rig, free_port, get, http_client, now, process::Repeating, require, send, wait_until},
};

const MODEL_WRITER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/live/tiny_model.py");

/// A folder with the model that a [`Server`] runs.
pub fn write_model() -> tempfile::TempDir {
    require(&["llama-server", "python3"]);
    let folder = tempfile::tempdir().unwrap();
    stdout(Command::new("python3").arg(MODEL_WRITER).arg(folder.path().join("tiny.gguf")));
    folder
}

/// A pod's server, with one slot.
pub struct Server {
    pub pod: String,
    pub port: u16,
    _process: Process,
}

impl Server {
    pub fn target(&self) -> (u16, Value) {
        (self.port, json!({"namespace": NAMESPACE, "pod": self.pod}))
    }

    pub fn start(folder: &Path, pod: String) -> Self {
        let port = free_port();
        // It is kept full, and must not starve the control plane.
        let mut command = Command::new("nice");
        command.current_dir(folder).args(["llama-server", "--model", "tiny.gguf", "--offline", "--metrics"]);
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--threads", "1", "--parallel", "1"]);
        let process = Process::spawn(command, &folder.join(&pod));
        let health = || (get(&format!("http://127.0.0.1:{port}/health")).0, process.log());
        wait_until("llama.cpp", health, |(status, _)| *status == 200);
        Self { pod, port, _process: process }
    }
}

/// Sends one call after another, and notes when each ended and its tokens.
fn client(port: u16, answers: Arc<Mutex<Vec<(i64, u64)>>>) -> Repeating {
    let call = json!({"prompt": vec![70; 20], "n_predict": 100, "ignore_eos": true, "cache_prompt": false});
    let http = http_client(None).build().unwrap();
    Repeating::every(Duration::from_millis(1), move || {
        let (_, reply) = send(http.post(format!("http://127.0.0.1:{port}/completion")).body(call.to_string()));
        let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
        let tokens = ["tokens_evaluated", "tokens_predicted"].map(|count| reply[count].as_u64().unwrap_or(0));
        answers.lock().unwrap().push((now(), tokens.iter().sum()));
    })
}

#[test]
fn an_overloaded_server_is_recognised_read_as_its_clients_saw_it_and_joined_by_another() {
    let (rig, folder) = (Rig::start(), write_model());
    let (cluster, mut servers) = (&rig.cluster, Vec::<Server>::new());
    let mut run_pods = |count: usize| {
        for pod in wait_until("the pods", || cluster.ready_pods("tiny"), |pods| pods.len() == count) {
            if servers.iter().all(|server| server.pod != pod) {
                servers.push(Server::start(folder.path(), pod));
            }
        }
        rig.prometheus.scrape(&servers.iter().map(Server::target).collect::<Vec<_>>());
        servers[0].port
    };
    cluster.deploy("tiny", 1);
    let (port, _serve) = (run_pods(1), rig.serve(&[]));
    cluster.add_scaler("tiny", &json!({"maxReplicas": 2}));
    cluster.wait_for_condition("tiny", "MetricsAvailable", "Fresh");
    assert_eq!(cluster.replicas("tiny"), 1);

    let (answers, began) = (Arc::default(), now());
    let clients: Vec<_> = (0..12).map(|_| client(port, Arc::clone(&answers))).collect();
    wait_until("a second replica", || (cluster.replicas("tiny"), cluster.status("tiny")), |(size, _)| *size == 2);
    run_pods(2);
    let minute = (began + 5) / 60 * 60 + 60;
    wait_until("a whole minute of load", now, |now| *now > minute + 62);
    drop(clients);

    let url = ["--prometheus-url", &rig.prometheus.url()];
    let doctor = cluster.foresail().args(["doctor", "tiny", "-n", NAMESPACE]).args(url).output().unwrap();
    assert!(String::from_utf8_lossy(&doctor.stdout).contains("llamacpp, by the series"), "{doctor:?}");
    let until = jiff::Timestamp::from_second(minute + 60).unwrap().to_string();
    let history = ["history", "tiny", "-n", NAMESPACE, "--since", "1m", "--until", &until];
    let history = stdout(cluster.foresail().args(history).args(url));
    let requests: f64 = history.lines().nth(1).unwrap().split(',').nth(1).unwrap().parse().unwrap();
    let answers = answers.lock().unwrap();
    let tokens: u64 =
        answers.iter().filter(|(at, _)| (minute..minute + 60).contains(at)).map(|(_, tokens)| tokens).sum();
    assert!((1000.0 * requests / tokens as f64 - 1.0).abs() < 0.1, "{history} for {tokens} tokens");
}
