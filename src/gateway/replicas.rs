//! Finding the replicas, and watching how each fares.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures::{StreamExt, stream::FuturesUnordered};
use http::uri::PathAndQuery;

use super::Gateway;
use crate::{
    admission::{EngineQueue, LOOK_EVERY, ReplicaId},
    cluster::{Key, serving_addresses, watch_endpoints},
    observe::read_queue,
    proxy::{Health, Proxy, Upstream, UpstreamUrl, probe},
};

pub enum Replicas {
    Fixed(Vec<UpstreamUrl>),
    Service(ServiceName),
}

/// `NAMESPACE/NAME`, with `:PORT` by name or number where the Service has several.
#[derive(Clone, Debug)]
pub struct ServiceName {
    pub key: Key,
    port: Option<String>,
}

impl FromStr for ServiceName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (service, port) = text.split_once(':').map_or((text, None), |(service, port)| (service, Some(port)));
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        };
        let parts = service.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
        let (namespace, name) = parts.filter(|_| port.is_none_or(is_name)).ok_or("expected NAMESPACE/NAME[:PORT]")?;
        Ok(Self { key: Key::new(namespace, name), port: port.map(str::to_owned) })
    }
}

impl fmt::Display for Replicas {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(urls) => write!(formatter, "{}", urls.len()),
            Self::Service(service) => write!(formatter, "{}", service.key),
        }
    }
}

fn add(proxy: &Proxy, id: ReplicaId, url: UpstreamUrl) {
    proxy.gate.add(Arc::new(Upstream::new(id, url, proxy.config.upstream_timeout)));
}

pub(super) fn add_fixed(proxy: &Proxy, urls: &[UpstreamUrl]) {
    (0..).zip(urls).for_each(|(id, url)| add(proxy, ReplicaId(id), url.clone()));
}

/// Keeps the replicas in step with the Service's EndpointSlices. While the API server is away, the last ones stand.
pub(super) async fn follow(gateway: &Gateway, client: kube::Client, service: &ServiceName) {
    let mut slices = watch_endpoints(client, &service.key);
    slices.synced().await;
    let (mut known, mut ids, mut last_problem) = (BTreeMap::<String, ReplicaId>::new(), (0..).map(ReplicaId), None);
    loop {
        let (addresses, problem) = serving_addresses(&slices.all(), service.port.as_deref());
        if let Some(problem) = problem.filter(|problem| last_problem.as_ref() != Some(problem)) {
            tracing::warn!(service = %service.key, "{problem}");
            last_problem = Some(problem);
        }
        // First, so that the queue never takes a rollout for a service at zero.
        let new: Vec<&String> = addresses.iter().filter(|address| !known.contains_key(*address)).collect();
        for (address, id) in new.into_iter().zip(&mut ids) {
            if let Ok(url) = address.parse() {
                tracing::info!(replica = address, "joins");
                add(&gateway.proxy, id, url);
                known.insert(address.clone(), id);
            }
        }
        for (address, id) in known.extract_if(.., |address, _| !addresses.contains(address)) {
            tracing::info!(replica = address, "leaves");
            gateway.proxy.gate.retire(id);
        }
        gateway.has_listed_replicas.store(true, Relaxed);
        slices.changed().await;
    }
}

/// Checks the replicas that were set aside, and with `metrics_path` reads the queue of each that is busy. A slow one
/// holds up no other.
pub(super) async fn tend(proxy: &Proxy, metrics_path: Option<&PathAndQuery>) {
    let (mut visits, mut visiting) = (FuturesUnordered::new(), BTreeSet::new());
    let (mut ticks, mut has_warned) = (tokio::time::interval(LOOK_EVERY), false);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((id, problem)) = visits.next() => {
                visiting.remove(&id);
                if let Some::<String>(problem) = problem && !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{problem}, so no limit on its requests can be found; give --concurrency");
                }
            }
            _ = ticks.tick() => {
                proxy.gate.advance();
                for (upstream, health) in proxy.gate.upstreams() {
                    let is_read = health == Health::Serving && metrics_path.is_some() && proxy.gate.is_busy(upstream.id);
                    if (is_read || health == Health::OnProbation) && visiting.insert(upstream.id) {
                        visits.push(visit(proxy, upstream, metrics_path.filter(|_| is_read)));
                    }
                }
            }
        }
    }
}

/// Returns what is wrong with the engine's metrics, if it has none to read.
async fn visit(
    proxy: &Proxy,
    upstream: Arc<Upstream>,
    metrics_path: Option<&PathAndQuery>,
) -> (ReplicaId, Option<String>) {
    let Some(path) = metrics_path else {
        if probe::check_health(&upstream, proxy.config.health_path.as_ref()).await.is_ok() {
            tracing::info!(replica = %upstream.url, "taken back");
            proxy.gate.take_back(upstream.id);
        }
        return (upstream.id, None);
    };
    let queue = match probe::get(&upstream, path).await {
        Ok(page) => read_queue(&String::from_utf8_lossy(&page)),
        Err(probe::ProbeError::Status(status)) if status.is_client_error() || status.as_u16() == 501 => None,
        // An engine that is too busy to answer must not pass for one with room.
        Err(_) => return (upstream.id, None),
    };
    proxy.gate.look(upstream.id, queue.unwrap_or(EngineQueue::default()));
    (upstream.id, queue.is_none().then(|| format!("{}{path} shows no known engine's queue", upstream.url)))
}
