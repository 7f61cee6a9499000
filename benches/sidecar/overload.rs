//! Three times capacity through the real process with default settings, as its clients and its upstream see it.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum::{Router, routing::post};
use foresail::internal::admission::{ByClass, Class};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Exp, LogNormal};
use rand_pcg::Pcg64;
use tokio::task::JoinSet;

use crate::stage::{Proxy, start_upstream};

const CONCURRENCY: usize = 32;
const SERVICE_SECONDS: f64 = 0.05;

/// Whether the targets were met.
pub async fn run() -> Result<bool> {
    let epoch = Instant::now();
    // The body says how long to work, and the answer says from when to when it did.
    let work = move |seconds: String| async move {
        let began = epoch.elapsed().as_secs_f64();
        tokio::time::sleep(Duration::from_secs_f64(seconds.parse().expect("seconds"))).await;
        axum::Json((began, epoch.elapsed().as_secs_f64()))
    };
    let proxy = Proxy::sidecar(start_upstream(Router::new().route("/", post(work)))?, CONCURRENCY)?;
    let overload = offer(proxy.address, epoch, 3.0, 55_000).await?;
    let calm = offer(proxy.address, epoch, 0.7, 2000).await?;

    println!("class         offered    served   P99 wait, in mean service times");
    for class in Class::ALL {
        let (offered, served) = (overload.offered[class], 100.0 * overload.served(class));
        println!("{:<12} {offered:>8} {served:>8.2}% {:>10.2}", class.name(), overload.p99_wait(class));
    }
    let (busy, batch) = (overload.busy, calm.served(Class::Batch));
    println!("upstream {:.1}% busy; then at 0.7 of capacity, {:.1}% of batch served", 100.0 * busy, 100.0 * batch);
    let interactive = overload.served(Class::Interactive) >= 0.999 && overload.p99_wait(Class::Interactive) < 1.0;
    let met = interactive && busy >= 0.95 && batch >= 0.99;
    println!("targets (99.9% of interactive, one service time, 95% busy, batch returns) met: {met}");
    Ok(met)
}

#[derive(Default)]
struct Phase {
    offered: ByClass<usize>,
    /// From sending to reaching the upstream, in order of size.
    waits: ByClass<Vec<f64>>,
    busy: f64,
}

impl Phase {
    fn served(&self, class: Class) -> f64 {
        self.waits[class].len() as f64 / self.offered[class] as f64
    }

    fn p99_wait(&self, class: Class) -> f64 {
        let waits = &self.waits[class];
        waits.get(waits.len() * 99 / 100).map_or(f64::NAN, |wait| wait / SERVICE_SECONDS)
    }
}

/// Poisson arrivals at `load` times capacity, which do not slow down for the answers.
async fn offer(address: SocketAddr, epoch: Instant, load: f64, requests: usize) -> Result<Phase> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let mut random = Pcg64::seed_from_u64(1);
    let gaps = Exp::new(load * CONCURRENCY as f64 / SERVICE_SECONDS)?;
    let service = LogNormal::from_mean_cv(SERVICE_SECONDS, 1.0)?;
    let (began, mut phase, mut exchanges) = (Instant::now(), Phase::default(), JoinSet::new());
    let mut due = began;
    for _ in 0..requests {
        due += Duration::from_secs_f64(gaps.sample(&mut random));
        tokio::time::sleep_until(due.into()).await;
        let class = [Class::Interactive, Class::Standard, Class::Batch][random.random_range(0..5_usize).div_ceil(2)];
        let request = Request::post(format!("http://{address}/")).header("x-priority", class.name());
        let exchange = send(client.clone(), request.body(service.sample(&mut random).to_string())?);
        let sent = epoch.elapsed().as_secs_f64();
        exchanges.spawn(async move { (class, sent, exchange.await) });
    }
    let last_arrival = epoch.elapsed().as_secs_f64();
    let slot_seconds = began.elapsed().as_secs_f64() * CONCURRENCY as f64;
    for (class, sent, answer) in exchanges.join_all().await {
        phase.offered[class] += 1;
        if let Some((started, ended)) = answer? {
            phase.waits[class].push(started - sent);
            phase.busy += (ended.min(last_arrival) - started).max(0.0) / slot_seconds;
        }
    }
    for class in Class::ALL {
        phase.waits[class].sort_by(f64::total_cmp);
    }
    Ok(phase)
}

/// When the upstream started and ended the request, or `None` if it was refused.
async fn send(client: Client<HttpConnector, String>, request: Request<String>) -> Result<Option<(f64, f64)>> {
    let response = client.request(request).await?;
    let served = response.status().is_success();
    let body = response.collect().await?.to_bytes();
    Ok(served.then(|| serde_json::from_slice(&body)).transpose()?)
}
