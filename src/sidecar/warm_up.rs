//! Bringing a new replica into service: its health, sample requests, then a ramp of concurrency.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, StatusCode, header::CONTENT_TYPE, request::Parts, uri::PathAndQuery,
};
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::{
    Config,
    proxy::Proxy,
    relay::{CutShort, Relay},
    upstream::UpstreamError,
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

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
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ProbeError {
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(transparent)]
    Body(#[from] CutShort),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it did not answer within {HEALTH_TIMEOUT:?}")]
    Slow,
}

/// A ramp starts from a quarter of the slots.
pub(super) fn first_concurrency(config: &Config) -> usize {
    let full = config.policy.concurrency;
    if config.ramp.is_zero() { full } else { full.div_ceil(4) }
}

pub(super) async fn run(proxy: &Proxy) {
    let config = &proxy.config;
    if config.warm_up.is_empty() && config.ramp.is_zero() {
        return;
    }
    until_it_succeeds("waiting for the upstream", || check_health(proxy)).await;
    for (sample, number) in config.warm_up.iter().zip(1..) {
        let send = || exchange(proxy, head(Method::POST, &sample.path, sample.headers.clone()), sample.body.clone());
        until_it_succeeds(&format!("warm-up request {number} failed"), send).await;
    }
    proxy.mark_warm();
    tracing::info!("warm");

    let steps = first_concurrency(config)..config.policy.concurrency;
    for concurrency in steps.clone() {
        sleep(config.ramp.div_f64(steps.len() as f64)).await;
        proxy.gate.set_concurrency(concurrency + 1);
    }
}

pub(super) async fn check_health(proxy: &Proxy) -> Result<(), ProbeError> {
    let Some(path) = &proxy.config.health_path else {
        return Ok(proxy.upstream.connect().await.map(drop)?);
    };
    let check = exchange(proxy, head(Method::GET, path, HeaderMap::new()), Bytes::new());
    timeout(HEALTH_TIMEOUT, check).await.unwrap_or(Err(ProbeError::Slow))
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

fn head(method: Method, path: &PathAndQuery, headers: HeaderMap) -> Parts {
    let (mut head, ()) = Request::new(()).into_parts();
    (head.method, head.uri, head.headers) = (method, path.clone().into(), headers);
    head
}

async fn exchange(proxy: &Proxy, head: Parts, body: Bytes) -> Result<(), ProbeError> {
    let (response, connection) = proxy.upstream.send(head, body.into()).await?;
    let mut response = Relay::new(response, connection, None);
    while response.frame().await.transpose()?.is_some() {}
    if response.status().is_success() { Ok(()) } else { Err(ProbeError::Status(response.status())) }
}
