//! Bringing a new replica into service: its health, sample requests, then a ramp of concurrency.

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, header::CONTENT_TYPE, uri::PathAndQuery};
use serde::Deserialize;
use tokio::time::sleep;

use super::Sidecar;
use crate::proxy::probe::{self, ProbeError};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A request to POST to the upstream before the replica turns ready.
#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenSample")]
pub struct Sample {
    path: PathAndQuery,
    headers: HeaderMap,
    body: Bytes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a path and a body")]
struct WrittenSample {
    path: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: serde_json::Value,
}

impl TryFrom<WrittenSample> for Sample {
    type Error = String;

    fn try_from(written: WrittenSample) -> Result<Self, String> {
        let path = written.path.parse().ok().filter(|_| written.path.starts_with('/'));
        let path = path.ok_or_else(|| format!("{:?} is not a path such as /v1/completions", written.path))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in written.headers {
            let header = name.parse::<http::HeaderName>().ok().zip(value.parse().ok());
            let (name, value) = header.ok_or_else(|| format!("header {name:?} has an invalid name or value"))?;
            headers.insert(name, value);
        }
        Ok(Self { path, headers, body: written.body.to_string().into() })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SampleError {
    #[error("request {0}")]
    Invalid(usize, #[source] serde_json::Error),
    #[error("it holds no request")]
    Empty,
}

impl Sample {
    /// JSON objects one after another, usually one a line.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, SampleError> {
        let samples = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
        let numbered = samples.zip(1..).map(|(sample, number)| sample.map_err(|why| SampleError::Invalid(number, why)));
        let samples: Vec<Self> = numbered.collect::<Result<_, _>>()?;
        if samples.is_empty() { Err(SampleError::Empty) } else { Ok(samples) }
    }

    fn to_request(&self) -> Request<Bytes> {
        let mut request = Request::new(self.body.clone());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone().into();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// A ramp starts from a quarter of the slots.
pub(super) fn first_concurrency(full: usize, ramp: Duration) -> usize {
    if ramp.is_zero() { full } else { full.div_ceil(4) }
}

pub(super) async fn run(sidecar: &Sidecar, samples: &[Sample], ramp: Duration) {
    if samples.is_empty() && ramp.is_zero() {
        return;
    }
    until_it_succeeds("waiting for the upstream", || sidecar.check_health()).await;
    for (sample, number) in samples.iter().zip(1..) {
        let send = || async {
            probe::successful(probe::exchange(&sidecar.upstream, sample.to_request(), usize::MAX).await?).map(drop)
        };
        until_it_succeeds(&format!("warm-up request {number} failed"), send).await;
    }
    sidecar.warm.store(true, Relaxed);
    tracing::info!("warm");

    let full = sidecar.proxy.config.policy.concurrency;
    let steps = first_concurrency(full, ramp)..full;
    for concurrency in steps.clone() {
        sleep(ramp.div_f64(steps.len() as f64)).await;
        sidecar.proxy.gate.set_room(sidecar.upstream.id, concurrency + 1);
    }
}

/// Loading a model takes minutes, so a cause is logged only when it changes.
async fn until_it_succeeds<F: Future<Output = Result<(), ProbeError>>>(message: &str, attempt: impl Fn() -> F) {
    let mut logged = String::new();
    while let Err(error) = attempt().await {
        let cause = error.to_string();
        if cause != logged {
            tracing::warn!(cause, "{message}");
            logged = cause;
        }
        sleep(RETRY_PAUSE).await;
    }
}
