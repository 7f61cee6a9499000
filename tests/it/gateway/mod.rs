//! The gateway as a process, between scripted clients, scripted replicas and the real Redis.

mod batches;
mod deferred;
mod routing;
mod tenants;

use http::Request;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    command::foresail,
    proxy::stage::{Call, Pending, Proxy, Upstream, text, until, whole},
    rig::{Redis, STORE_KEY},
};

const COMPLETIONS: &str = "/v1/completions";

/// `config` is the text of its file.
async fn start(upstreams: &[&Upstream], flags: &str, config: &str, variables: &[(&str, &str)]) -> Proxy {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, if config.is_empty() { "{}" } else { config }).unwrap();
    let upstreams: Vec<_> =
        upstreams.iter().map(|upstream| format!("--upstream http://{}", upstream.address)).collect();
    let mut command = foresail();
    command.envs(variables.iter().copied());
    Proxy::start_as("gateway", command, &format!("{} --config {} {flags}", upstreams.join(" "), file.path().display()))
        .await
}

async fn start_storing(upstream: &Upstream, redis: &Redis, flags: &str, config: &str) -> Proxy {
    start(&[upstream], &format!("--redis {} {flags}", redis.url()), config, &[("FORESAIL_STORE_KEY", STORE_KEY)]).await
}

/// A gateway that stores work, before one replica with one slot.
async fn stage(config: &str) -> (Proxy, Upstream, Redis) {
    let (upstream, redis) = (Upstream::start().await, Redis::start());
    (start_storing(&upstream, &redis, "--concurrency 1", config).await, upstream, redis)
}

fn call(gateway: &Proxy, method: &str, path: &str, headers: &[(&str, &str)], body: impl Into<bytes::Bytes>) -> Pending {
    let request = Request::builder().method(method).uri(format!("http://{}{path}", gateway.address));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    gateway.send(request.body(whole(body)).unwrap())
}

fn complete(gateway: &Proxy, headers: &[(&str, &str)], body: &str) -> Pending {
    call(gateway, "POST", COMPLETIONS, headers, body.to_owned())
}

async fn json(pending: Pending) -> Value {
    let (status, text) = pending.text().await;
    assert!(status < 300, "{status}: {text}");
    serde_json::from_str(&text).unwrap()
}

/// Stores a request, and returns where to poll.
async fn defer(gateway: &Proxy, headers: &[(&str, &str)], body: &str) -> String {
    let response = complete(gateway, &[headers, &[("prefer", "respond-async")]].concat(), body).response().await;
    assert_eq!(response.status(), 202, "{}", text(response.into_body()).await);
    response.headers()["location"].to_str().unwrap().to_owned()
}

async fn answer_at(gateway: &Proxy, location: &str) -> (u16, String) {
    until("a stored answer", async || gateway.get(location).response().await.status() != 202).await;
    gateway.get(location).text().await
}

async fn body_of(call: &mut Call) -> String {
    text(call.request.body_mut()).await
}
