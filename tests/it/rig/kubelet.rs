//! A stand-in for every node's kubelet: it marks bound pods ready and removes deleted ones.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use super::{NAMESPACE, cluster::Api, process::Repeating};

pub struct Kubelet {
    startup: Arc<Mutex<Duration>>,
    _thread: Repeating,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let startup = Arc::new(Mutex::new(Duration::ZERO));
        let wait = Arc::clone(&startup);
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
                if !text("deletionTimestamp").is_empty() {
                    api.call(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), None);
                } else if pod["status"]["phase"] == "Pending"
                    && first_seen.entry(text("uid").to_owned()).or_insert_with(Instant::now).elapsed()
                        >= *wait.lock().unwrap()
                {
                    api.call(Method::PATCH, &format!("{path}/status"), Some(&running(pod)));
                }
            }
        });
        Self { startup, _thread: thread }
    }

    /// How long a bound pod takes to become ready from now on.
    pub fn set_startup(&self, startup: Duration) {
        *self.startup.lock().unwrap() = startup;
    }
}

fn running(pod: &Value) -> Value {
    let mut conditions = pod["status"]["conditions"].as_array().cloned().unwrap_or_default();
    conditions
        .push(json!({"type": "Ready", "status": "True", "lastTransitionTime": jiff::Timestamp::now().to_string()}));
    json!({"status": {"phase": "Running", "conditions": conditions}})
}

/// `None` while the API server is away.
pub fn ready_pods(api: &Api, app: &str) -> Option<Vec<String>> {
    let pods = api.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods?resourceVersion=0&labelSelector=app={app}"));
    let ready = |pod: &&Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
    let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    Some(pods["items"].as_array()?.iter().filter(ready).map(name).collect())
}
