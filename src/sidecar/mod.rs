//! The proxy in front of one model server, in its pod.

mod warm_up;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{Request, Response, request::Parts};
use hyper::body::Incoming;
pub use warm_up::{Sample, SampleError};

use crate::{
    admission::{Policy, ReplicaId},
    proxy::{self, Call, Gate, Proxy, ProxyError, Rejection, Reply, Upstream, UpstreamUrl, headers, probe},
};

#[derive(Debug)]
pub struct Config {
    pub proxy: proxy::Config,
    pub upstream: UpstreamUrl,
    pub warm_up: Vec<Sample>,
    pub ramp: Duration,
}

struct Sidecar {
    proxy: Proxy,
    upstream: Arc<Upstream>,
    warm: AtomicBool,
}

/// Serves until SIGTERM or SIGINT, then finishes the requests that it has accepted.
pub async fn run(config: Config) -> Result<(), ProxyError> {
    let Config { proxy: mut shared, upstream, warm_up: samples, ramp } = config;
    (shared.max_connections, _) = proxy::share_open_files(shared.max_connections, 0.5);
    let concurrency = shared.policy.concurrency;
    let upstream = Arc::new(Upstream::new(ReplicaId(0), upstream, shared.upstream_timeout));
    let policy = Policy { concurrency: warm_up::first_concurrency(concurrency, ramp), ..shared.policy.clone() };
    let proxy = Proxy::new(shared, Gate::for_one_replica(policy, Arc::clone(&upstream)));
    let sidecar = Arc::new(Sidecar { proxy, upstream, warm: AtomicBool::new(samples.is_empty()) });

    let handler = Arc::clone(&sidecar);
    let background = async |address| {
        tracing::info!(%address, upstream = %sidecar.upstream.url, concurrency, "listening");
        warm_up::run(&sidecar, &samples, ramp).await;
    };
    proxy::serve(&sidecar.proxy, move |request| Arc::clone(&handler).handle(request), background).await
}

impl Sidecar {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Reply> {
        let (head, body) = request.into_parts();
        let is_grpc = headers::is_grpc(&head.headers);
        let answer = match head.uri.path() {
            "/foresail/metrics" => Ok(self.proxy.metrics_page(None)),
            "/foresail/live" => Ok(Proxy::liveness()),
            // The rare paths are boxed to keep every request's future small.
            "/foresail/ready" => Ok(self.proxy.readiness(Box::pin(self.why_not_ready()).await)),
            _ if self.proxy.skips_queue(&head) => Box::pin(self.proxy.bypass(head, body)).await,
            _ => self.serve(head, body).await,
        };
        answer.unwrap_or_else(|rejection| rejection.to_reply(is_grpc))
    }

    async fn serve(&self, head: Parts, body: Incoming) -> Result<Response<Reply>, Rejection> {
        let request = self.proxy.classify(&head);
        let received = self.proxy.take_in(&head, body, request).await?;
        let request = self.proxy.measure(request, &Call::count(head.uri.path(), received.body()));
        let permit = self.proxy.gate.admit(request, Vec::new()).await?;
        self.proxy.forward(head, received, Some(permit)).await
    }

    async fn why_not_ready(&self) -> Option<String> {
        if self.proxy.is_draining() {
            return None;
        }
        match self.check_health().await {
            Err(error) => Some(format!("upstream: {error}")),
            Ok(()) => (!self.warm.load(Relaxed)).then(|| "warming up".to_owned()),
        }
    }

    async fn check_health(&self) -> Result<(), probe::ProbeError> {
        probe::check_health(&self.upstream, self.proxy.config.health_path.as_ref()).await
    }
}
