//! A stand-in for every node's kubelet: it marks bound pods ready and removes deleted ones.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use super::{cluster::Api, process::Repeating};

pub struct Kubelet {
    delays: Arc<Mutex<Delays>>,
    _thread: Repeating,
}

#[derive(Clone, Copy, Default)]
struct Delays {
    startup: Duration,
    drain: Duration,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let delays = Arc::new(Mutex::new(Delays::default()));
        let current = Arc::clone(&delays);
        let mut first_seen = HashMap::new();
        let thread = Repeating::every(Duration::from_millis(300), move || {
            let pods = api.get("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName!=");
            // A long list is costly to fetch, so it is fetched less often.
            std::thread::sleep(
                Duration::from_millis(10) * pods["items"].as_array().map_or(0, Vec::len).saturating_sub(100) as u32,
            );
            for pod in pods["items"].as_array().into_iter().flatten() {
                let text = |key: &str| pod["metadata"][key].as_str().unwrap_or_default();
                let path = format!("/api/v1/namespaces/{}/pods/{}", text("namespace"), text("name"));
                let (is_deleted, delays) = (!text("deletionTimestamp").is_empty(), *current.lock().unwrap());
                let age = first_seen.entry((text("uid").to_owned(), is_deleted)).or_insert_with(Instant::now).elapsed();
                if is_deleted && age >= delays.drain {
                    api.call(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), None);
                } else if !is_deleted && pod["status"]["phase"] == "Pending" && age >= delays.startup {
                    api.call(Method::PATCH, &format!("{path}/status"), Some(&running(pod)));
                }
            }
        });
        Self { delays, _thread: thread }
    }

    /// How long a bound pod takes to become ready from now on.
    pub fn set_startup(&self, startup: Duration) {
        self.delays.lock().unwrap().startup = startup;
    }

    /// How long a deleted pod keeps its GPUs from now on.
    pub fn set_drain(&self, drain: Duration) {
        self.delays.lock().unwrap().drain = drain;
    }
}

fn running(pod: &Value) -> Value {
    let mut conditions = pod["status"]["conditions"].as_array().cloned().unwrap_or_default();
    conditions
        .push(json!({"type": "Ready", "status": "True", "lastTransitionTime": jiff::Timestamp::now().to_string()}));
    json!({"status": {"phase": "Running", "conditions": conditions}})
}
