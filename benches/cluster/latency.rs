//! Latency at a fixed rate, whatever the server does.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

use crate::rig::http_client;

const PER_SECOND: u32 = 1000;
const SECONDS: u32 = 15;
/// Prometheus accepts only so many connections. The wait for a turn counts as latency.
const AT_ONCE: usize = 64;

pub struct Latency {
    pub median_ms: f64,
    pub p99_ms: f64,
}

pub fn measure(request: impl Fn(usize) -> reqwest::RequestBuilder) -> anyhow::Result<Latency> {
    at_rate(PER_SECOND, request)
}

/// That of a server which does nothing, on the same cores: what the operating system adds to any server's.
pub fn floor() -> anyhow::Result<Latency> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let (client, url) = (http_client(None).build()?, format!("http://{}", listener.local_addr()?));
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(async || ())).into_future());
    // Seldom, so as not to weigh on what is measured beside it.
    at_rate(PER_SECOND / 10, |_| client.get(&url))
}

fn at_rate(per_second: u32, request: impl Fn(usize) -> reqwest::RequestBuilder) -> anyhow::Result<Latency> {
    // Not the rig's runtime, whose own traffic would count as the server's delay.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        request(0).send().await?.error_for_status()?;
        let (mut clock, mut calls) = (tokio::time::interval(Duration::from_secs(1) / per_second), Vec::new());
        let turns = Arc::new(Semaphore::new(AT_ONCE));
        for index in 0..(per_second * SECONDS) as usize {
            clock.tick().await;
            let (request, turns) = (request(index), Arc::clone(&turns));
            calls.push(tokio::spawn(async move {
                let sent = Instant::now();
                let _turn = turns.acquire().await;
                request.send().await?.error_for_status()?.bytes().await.map(|_| sent.elapsed().as_secs_f64() * 1000.0)
            }));
        }
        let mut times = futures::future::try_join_all(calls).await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        times.sort_by(f64::total_cmp);
        Ok(Latency { median_ms: times[times.len() / 2], p99_ms: times[times.len() * 99 / 100] })
    })
}
