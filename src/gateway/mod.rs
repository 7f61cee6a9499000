//! The proxy before all of a service's replicas: one queue, tenants, waking from zero, and stored work.

mod affinity;
mod cache;
mod deferred;
mod error;
mod live;
mod meter;
mod metrics;
mod replicas;
mod settings;
mod store;
mod tenants;
mod wake;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::future::OptionFuture;
use http::{Request, Response, request::Parts, uri::PathAndQuery};
use hyper::body::Incoming;
pub use replicas::{Replicas, ServiceName};
pub use settings::Settings;
pub use store::{KEY_VARIABLE, Keys, OLD_KEYS_VARIABLE, StoreConfig};
use tokio::sync::Semaphore;

use self::{error::ApiError, meter::Metered, metrics::Metrics, store::Store, tenants::Tenants};
use crate::{
    admission::Routing,
    cluster::{self, ClusterError},
    proxy::{self, Gate, Proxy, ProxyError, headers},
};

const UPLOADS_AT_ONCE: usize = 16;
/// Of the limit on open files. A request that waits needs no connection to a replica.
const FILES_FOR_CLIENTS: f64 = 2.0 / 3.0;

pub struct Config {
    pub proxy: proxy::Config,
    pub replicas: Replicas,
    pub routing: Routing,
    /// Where an engine's queue is read, if its room is to be found.
    pub metrics_path: PathAndQuery,
    /// The scaler to wake, where it is not to be found by the Service's name.
    pub scaler: Option<String>,
    pub settings: Settings,
    pub store: Option<StoreConfig>,
}

#[derive(Debug, thiserror::Error)]
pub enum GatewayError {
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("cannot use --redis")]
    Redis(#[from] redis::RedisError),
    #[error("the configuration has {0}, which must outlive the gateway: give --redis too")]
    NeedsRedis(&'static str),
}

struct Gateway {
    proxy: Proxy,
    settings: Settings,
    tenants: Arc<Tenants>,
    store: Option<Arc<Store>>,
    metrics: Metrics,
    has_listed_replicas: AtomicBool,
    /// Each file on its way in holds up to a line in memory.
    uploads: Semaphore,
}

/// Serves until SIGTERM or SIGINT, then finishes the requests that it has accepted.
pub async fn run(config: Config) -> Result<(), GatewayError> {
    let Config { proxy: mut shared, replicas, mut routing, metrics_path, scaler, settings, store } = config;
    if let Some(field) = settings.field_that_needs_redis().filter(|_| store.is_none()) {
        return Err(GatewayError::NeedsRedis(field));
    }
    let store = OptionFuture::from(store.map(Store::open)).await.transpose()?.map(Arc::new);
    let service = match &replicas {
        Replicas::Fixed(_) => None,
        Replicas::Service(service) => Some((cluster::connect().await?, service)),
    };
    let metrics = Metrics::new(store.is_some());
    (shared.max_connections, routing.most_running) = proxy::share_open_files(shared.max_connections, FILES_FOR_CLIENTS);
    let gate = Gate::for_a_fleet(shared.policy.clone(), routing);
    let gateway = Arc::new(Gateway {
        proxy: Proxy::new(shared, gate),
        tenants: Arc::new(Tenants::new(&settings, metrics.tenants.clone())),
        settings,
        store,
        metrics,
        has_listed_replicas: AtomicBool::new(service.is_none()),
        uploads: Semaphore::new(UPLOADS_AT_ONCE),
    });
    if let Replicas::Fixed(urls) = &replicas {
        replicas::add_fixed(&gateway.proxy, urls);
    }
    if let Some(store) = &gateway.store {
        gateway.tenants.settle(store).await;
    }

    let background = async |address| {
        tracing::info!(%address, %replicas, concurrency = routing.room.unwrap_or(0), "listening");
        let in_cluster = service.map(async |(client, service)| {
            tokio::join!(
                replicas::follow(&gateway, client.clone(), service),
                wake::whenever_requests_are_held(&gateway, client, service, scaler)
            )
        });
        tokio::join!(
            replicas::tend(&gateway.proxy, routing.room.is_none().then_some(&metrics_path)),
            OptionFuture::from(in_cluster),
            gateway.tenants.keep(gateway.store.as_deref()),
            OptionFuture::from(gateway.store.as_ref().map(|store| deferred::run(&gateway, store))),
        );
    };
    let handler = Arc::clone(&gateway);
    Ok(proxy::serve(&gateway.proxy, move |request| Arc::clone(&handler).handle(request), background).await?)
}

impl Gateway {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Metered> {
        let (head, body) = request.into_parts();
        let is_grpc = headers::is_grpc(&head.headers);
        let answer = if self.is_live(&head) {
            self.serve_live(head, body).await
        } else {
            // Boxed to keep every live request's future small.
            Box::pin(self.serve_other(head, body)).await.map(Metered::free)
        };
        answer.unwrap_or_else(|error| Metered::free(error.to_reply(is_grpc)))
    }

    fn is_live(&self, head: &Parts) -> bool {
        let path = head.uri.path();
        !path.starts_with("/foresail/") && !deferred::is_own_route(path) && !self.proxy.skips_queue(head)
    }

    async fn serve_other(&self, head: Parts, body: Incoming) -> Result<Response<proxy::Reply>, ApiError> {
        match head.uri.path() {
            "/foresail/metrics" => Ok(self.proxy.metrics_page(Some(self.metrics.read(&self.proxy.gate)))),
            "/foresail/live" => Ok(Proxy::liveness()),
            "/foresail/ready" => {
                let problem = (!self.has_listed_replicas.load(Relaxed)).then_some("listing the Service's endpoints");
                Ok(self.proxy.readiness(problem.map(str::to_owned)))
            }
            path if path.starts_with("/foresail/") => Err(ApiError::NotFound),
            path if deferred::is_own_route(path) => deferred::route(self, head, body).await,
            _ => Ok(self.proxy.bypass(head, body).await?),
        }
    }

    fn store(&self) -> Result<&Arc<Store>, ApiError> {
        self.store.as_ref().ok_or(ApiError::NoStore)
    }
}
