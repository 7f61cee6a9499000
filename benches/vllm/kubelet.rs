//! A stand-in for the kubelet and the Service: it runs a vLLM server for each pod, and routes to those that are ready.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;
use rand::Rng;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    client::Endpoint,
    engine::{Engine, Launcher, MODEL_NAME},
    load::{Clock, Random},
    rig::{Cluster, NAMESPACE},
};

pub const STARTUP_SECONDS: f64 = 75.0;
/// The rig's own kubelet removes a deleted pod at once. This keeps it until its requests have ended.
const DRAIN_FINALIZER: &str = "example.com/drain";

/// Creates the Deployment, whose pods are left to [`Kubelet`].
pub fn deploy(cluster: &Cluster, replicas: u32) {
    cluster.kubelet.set_startup(Duration::MAX);
    cluster.create_deployment(MODEL_NAME, 0, &json!({}));
    let template = json!({"metadata": {"finalizers": [DRAIN_FINALIZER]}});
    cluster.patch_deployment(MODEL_NAME, &json!({"spec": {"replicas": replicas, "template": template}}));
}

/// Sends each request to a random ready replica, as a Service does.
#[derive(Default)]
pub struct Balancer {
    ready: Mutex<BTreeMap<String, Endpoint>>,
}

impl Balancer {
    pub fn route(&self, random: &mut Random) -> Option<Endpoint> {
        let ready = self.ready.lock().unwrap();
        let index = random.random_range(0..ready.len().max(1));
        ready.values().nth(index).cloned()
    }

    pub fn ready_replicas(&self) -> usize {
        self.ready.lock().unwrap().len()
    }
}

/// In seconds from the start of the load.
#[derive(Clone, Serialize)]
pub struct PodLife {
    pod: String,
    bound: f64,
    ready: Option<f64>,
    deleted: Option<f64>,
    drained: Option<f64>,
}

impl PodLife {
    pub fn is_ready_at(&self, second: f64) -> bool {
        self.ready.is_some_and(|ready| ready <= second) && self.deleted.is_none_or(|deleted| second < deleted)
    }

    /// A pod holds its GPU while it starts and drains too.
    pub fn seconds_held(&self, within: &Range<f64>) -> f64 {
        let end = self.drained.unwrap_or(f64::INFINITY);
        (end.min(within.end) - self.bound.max(within.start)).max(0.0)
    }
}

struct RunningPod {
    life: PodLife,
    engine: Engine,
    endpoint: Endpoint,
}

pub struct Kubelet<'a> {
    cluster: &'a Cluster,
    launcher: &'a Launcher,
    balancer: &'a Balancer,
    clock: Clock,
    out: &'a Path,
    running: BTreeMap<String, RunningPod>,
    ended: Vec<PodLife>,
}

impl<'a> Kubelet<'a> {
    pub fn new(
        cluster: &'a Cluster,
        launcher: &'a Launcher,
        balancer: &'a Balancer,
        clock: Clock,
        out: &'a Path,
    ) -> Self {
        Self { cluster, launcher, balancer, clock, out, running: BTreeMap::new(), ended: Vec::new() }
    }

    /// The file from which Prometheus learns of the pods.
    pub fn targets_file(out: &Path) -> PathBuf {
        out.join("targets.json")
    }

    pub fn run_until(mut self, stop: &AtomicBool) -> anyhow::Result<Vec<PodLife>> {
        while !stop.load(Ordering::Relaxed) {
            let pods = self.cluster.api.get(&format!("{}?fieldSelector=spec.nodeName!=", pod_path("")));
            for pod in pods["items"].as_array().into_iter().flatten() {
                self.tend(pod)?;
            }
            self.write_targets()?;
            std::thread::sleep(Duration::from_secs(1));
        }
        self.ended.extend(self.running.into_values().map(|pod| pod.life));
        Ok(self.ended)
    }

    fn tend(&mut self, pod: &Value) -> anyhow::Result<()> {
        let name = pod["metadata"]["name"].as_str().context("a pod has no name")?;
        if pod["metadata"]["deletionTimestamp"].is_string() {
            self.drain(name);
        } else if self.running.contains_key(name) {
            self.probe(name, pod);
        } else {
            self.start(name)?;
        }
        Ok(())
    }

    fn start(&mut self, name: &str) -> anyhow::Result<()> {
        let engine = self.launcher.launch(&[], &self.out.join(format!("{name}.log")))?;
        let life = PodLife { pod: name.to_owned(), bound: self.clock.now(), ready: None, deleted: None, drained: None };
        self.running.insert(name.to_owned(), RunningPod { life, endpoint: Arc::new(engine.port), engine });
        self.patch(&format!("{name}/status"), &json!({"status": {"phase": "Running"}}));
        Ok(())
    }

    fn probe(&mut self, name: &str, object: &Value) {
        let now = self.clock.now();
        let Some(pod) = self.running.get_mut(name) else { return };
        if pod.life.ready.is_some() || now < pod.life.bound + STARTUP_SECONDS || !pod.engine.is_healthy() {
            return;
        }
        pod.life.ready = Some(now);
        self.balancer.ready.lock().unwrap().insert(name.to_owned(), Arc::clone(&pod.endpoint));
        let mut conditions = object["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.push(json!({"type": "Ready", "status": "True", "lastTransitionTime": Timestamp::now()}));
        self.patch(&format!("{name}/status"), &json!({"status": {"conditions": conditions}}));
    }

    fn drain(&mut self, name: &str) {
        let now = self.clock.now();
        self.balancer.ready.lock().unwrap().remove(name);
        if let Some(pod) = self.running.get_mut(name) {
            pod.life.deleted.get_or_insert(now);
            let has_requests = Arc::strong_count(&pod.endpoint) > 1;
            if has_requests {
                return;
            }
        }
        if let Some(pod) = self.running.remove(name) {
            self.ended.push(PodLife { drained: Some(now), ..pod.life });
            self.patch(name, &json!({"metadata": {"finalizers": null}}));
        } else {
            // It was deleted before it was started, or has been released already and may be gone by now.
            self.cluster.api.call(Method::PATCH, &pod_path(name), Some(&json!({"metadata": {"finalizers": null}})));
        }
    }

    fn patch(&self, name: &str, patch: &Value) {
        self.cluster.api.write(Method::PATCH, &pod_path(name), patch);
    }

    /// vLLM opens its port only when it has loaded, so a pod is scraped from then until it ends. Until the load starts,
    /// the history stands for the fleet.
    fn write_targets(&self) -> anyhow::Result<()> {
        let mut targets = Vec::new();
        for (name, pod) in &self.running {
            if pod.life.ready.is_some() && self.clock.now() >= 0.0 {
                let address = format!("127.0.0.1:{}", pod.engine.port);
                targets.push(json!({"targets": [address], "labels": {"namespace": NAMESPACE, "pod": name}}));
            }
        }
        let (path, text) = (Self::targets_file(self.out), Value::from(targets).to_string());
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            let draft = path.with_extension("tmp");
            std::fs::write(&draft, text)?;
            std::fs::rename(draft, path)?;
        }
        Ok(())
    }
}

fn pod_path(name: &str) -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/pods/{name}")
}
