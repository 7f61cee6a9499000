//! A proxy in front of the real Prometheus that checks credentials and can be told to misbehave.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde_json::{Value, json};

use crate::rig::http_client;

/// Own queries with this in them are never answered.
pub const NEVER: &str = "never_returns";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Slow,
    Empty,
    /// A warning, and values that are too low.
    Partial,
    /// Every value is this.
    Values(&'static str),
    NotJson,
}

#[derive(Clone, Default)]
pub struct Gateway {
    upstream: String,
    pub fault: Arc<Mutex<Fault>>,
    /// Headers that each request must have.
    pub required: Arc<Mutex<Vec<(&'static str, String)>>>,
}

impl Gateway {
    pub fn new(upstream: String) -> Self {
        Self { upstream, ..Self::default() }
    }

    /// Under the prefix `/prom`.
    pub fn routes(&self) -> Router {
        Router::new().route("/prom/{*path}", post(forward)).with_state(self.clone())
    }
}

async fn forward(
    State(gateway): State<Gateway>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    if !gateway.required.lock().unwrap().iter().all(|(name, value)| headers.get(*name).is_some_and(|it| it == value)) {
        return (StatusCode::UNAUTHORIZED, "who are you?".into());
    }
    let fault = *gateway.fault.lock().unwrap();
    if fault == Fault::Slow || String::from_utf8_lossy(&body).contains(NEVER) {
        std::future::pending::<()>().await;
    }
    let request = http_client(None).build().unwrap().post(format!("{}/{path}", gateway.upstream));
    let Ok(reply) = request.header("content-type", "application/x-www-form-urlencoded").body(body).send().await else {
        return (StatusCode::BAD_GATEWAY, String::new());
    };
    let (status, mut reply) =
        (reply.status(), serde_json::from_str::<Value>(&reply.text().await.unwrap_or_default()).unwrap_or_default());
    let set_values = |reply: &mut Value, value: &str| {
        for row in reply["data"]["result"].as_array_mut().into_iter().flatten().filter(|row| row["value"].is_array()) {
            row["value"][1] = json!(value);
        }
    };
    match fault {
        Fault::None | Fault::Slow => {}
        Fault::Empty => reply["data"]["result"] = json!([]),
        Fault::Partial => {
            set_values(&mut reply, "0");
            reply["warnings"] = json!(["a store did not answer"]);
        }
        Fault::Values(value) => set_values(&mut reply, value),
        Fault::NotJson => return (status, "<html>".into()),
    }
    (status, reply.to_string())
}
