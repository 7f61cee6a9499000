//! Telling `serve` that requests wait for a service at zero.
//!
//! It goes through an annotation on the scaler, which every replica of `serve` watches, and which only a gateway with
//! the right to patch that scaler can write.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::{Gateway, ServiceName};
use crate::{
    cluster::{Key, ScalerObject, Scalers},
    spec::{RouterKind, Settings},
};

const CHECK_EVERY: Duration = Duration::from_millis(100);
/// By then the queue shows in Prometheus too.
const REPEAT_AFTER: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(super) async fn whenever_requests_are_held(
    gateway: &Gateway,
    client: kube::Client,
    service: &ServiceName,
    scaler: Option<String>,
) {
    let (scalers, gate, mut last_problem) = (Scalers(client), &gateway.proxy.gate, None);
    loop {
        let replicas = gate.replicas();
        if replicas.serving + replicas.set_aside > 0 || !gate.has_queue() {
            sleep(CHECK_EVERY).await;
            continue;
        }
        let problem = wake(&scalers, &service.key, scaler.as_deref()).await.err();
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!("cannot wake the service at once, so that takes a scrape and a tick: {problem}");
        }
        last_problem = problem;
        let pause = if last_problem.is_some() { RETRY_AFTER } else { REPEAT_AFTER };
        sleep(pause).await;
    }
}

async fn wake(scalers: &Scalers, service: &Key, name: Option<&str>) -> Result<(), String> {
    let key = match name {
        Some(name) => Key::new(&service.namespace, name),
        None => find(&scalers.list(Some(&service.namespace)).await.map_err(|error| error.to_string())?, service)?,
    };
    scalers.wake(&key, Timestamp::now()).await.map_err(|error| error.to_string())?;
    tracing::info!(scaler = %key, "requests are held");
    Ok(())
}

/// Of the scalers that read a gateway, the one that has the Service's name or whose workload has, or else the only one.
fn find(scalers: &[ScalerObject], service: &Key) -> Result<Key, String> {
    let reads_a_gateway =
        |settings: &Settings| settings.router().is_some_and(|router| router.kind == RouterKind::Foresail);
    let with_settings = scalers.iter().filter_map(|scaler| Some((&scaler.key, scaler.settings.as_ref().ok()?)));
    let readers: Vec<_> = with_settings.filter(|(_, settings)| reads_a_gateway(settings)).collect();
    let namesake = readers.iter().find(|(key, settings)| {
        key.name == service.name || settings.pools.iter().any(|pool| pool.target.name == service.name)
    });
    match (namesake, &readers[..]) {
        (Some((key, _)), _) | (None, [(key, _)]) => Ok((*key).clone()),
        (None, []) => Err(format!("no PredictiveScaler in {} has metrics.router.type: foresail", service.namespace)),
        (None, _) => Err("several scalers read a gateway; name one with --scaler".to_owned()),
    }
}
