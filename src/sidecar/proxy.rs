//! What happens to one request.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::{Request, Response, StatusCode, Version, request::Parts};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    Config, bypass,
    gate::{Gate, Permit},
    headers,
    intake::{Intake, Payload},
    rejection::Rejection,
    relay::{Relay, Reply},
    sequences, tunnel,
    upstream::Upstream,
    warm_up,
};
use crate::admission;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A request whose body has been taken in.
struct Received {
    payload: Payload,
    /// Its place among the open requests.
    place: OwnedSemaphorePermit,
}

pub(super) struct Proxy {
    pub config: Config,
    pub gate: Arc<Gate>,
    pub upstream: Upstream,
    /// Each open WebSocket holds a receiver, so that the exit can wait for them.
    pub tunnels: watch::Sender<()>,
    intake: Intake,
    /// One HTTP/2 connection can open thousands, so the limit on connections does not bound them.
    open_requests: Arc<Semaphore>,
    warm: AtomicBool,
    draining: AtomicBool,
}

impl Proxy {
    pub fn new(config: Config) -> Self {
        let policy = admission::Policy { concurrency: warm_up::first_concurrency(&config), ..config.policy.clone() };
        Self {
            gate: Arc::new(Gate::new(policy)),
            upstream: Upstream::new(config.upstream.clone(), config.upstream_timeout),
            tunnels: watch::Sender::new(()),
            intake: Intake::new(&config),
            open_requests: Arc::new(Semaphore::new(config.max_connections)),
            warm: AtomicBool::new(config.warm_up.is_empty()),
            draining: AtomicBool::new(false),
            config,
        }
    }

    pub fn mark_warm(&self) {
        self.warm.store(true, Relaxed);
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Reply>, Infallible> {
        let (head, body) = request.into_parts();
        let grpc = headers::is_grpc(&head.headers);
        let answer = match head.uri.path() {
            "/foresail/metrics" => Ok(Reply::own(StatusCode::OK, OPEN_METRICS, self.gate.encode_metrics())),
            "/foresail/live" => Ok(Reply::own(StatusCode::OK, "text/plain", "alive\n")),
            // The rare paths are boxed to keep every request's future small.
            "/foresail/ready" => Ok(Box::pin(self.readiness()).await),
            _ if self.skips_queue(&head) => Box::pin(self.bypass(head, body)).await,
            _ => match self.queue(&head, body).await {
                Ok((received, permit)) => self.forward(head, received, Some(permit)).await,
                Err(rejection) => Err(rejection),
            },
        };
        Ok(answer.unwrap_or_else(|rejection| if grpc { rejection.to_grpc() } else { rejection.to_http() }))
    }

    async fn readiness(&self) -> Response<Reply> {
        let problem = if self.is_draining() {
            "draining".to_owned()
        } else if let Err(error) = warm_up::check_health(self).await {
            format!("upstream: {error}")
        } else if !self.warm.load(Relaxed) {
            "warming up".to_owned()
        } else {
            return Reply::own(StatusCode::OK, "text/plain", "ready\n");
        };
        Reply::own(StatusCode::SERVICE_UNAVAILABLE, "text/plain", problem + "\n")
    }

    fn skips_queue(&self, head: &Parts) -> bool {
        let (path, mut added) = (head.uri.path(), self.config.bypass.iter().chain(&self.config.health_path));
        bypass::uses_no_gpu(&head.method, path) || added.any(|pattern| bypass::matches(pattern.path(), path))
    }

    async fn bypass(&self, head: Parts, body: Incoming) -> Result<Response<Reply>, Rejection> {
        // A load balancer that checks the engine's own health path must see the drain too.
        if self.is_draining() && !bypass::METRICS.contains(&head.uri.path()) {
            return Err(Rejection::Draining);
        }
        let received = self.receive(&head, body).await?;
        self.forward(head, received, None).await
    }

    async fn queue(&self, head: &Parts, body: Incoming) -> Result<(Received, Permit), Rejection> {
        let class = headers::class(&head.headers, &self.config.priority_header);
        let mut request = admission::Request { class, retry: headers::is_retry(&head.headers), ..Default::default() };
        let arrival = self.gate.count_arrival(request);
        let received = if self.is_draining() { Err(Rejection::Draining) } else { self.receive(head, body).await };
        if let Ok(Received { payload, .. }) = &received {
            request.bytes = payload.held().len();
            request.sequences = sequences::count(head.uri.path(), payload.held());
        }
        arrival.upload_is_over(request.sequences);
        let admitted = async { Ok((received?, self.gate.admit(request).await?)) };
        admitted.await.inspect_err(|rejection| self.gate.count_rejection(request, rejection))
    }

    async fn receive(&self, head: &Parts, body: Incoming) -> Result<Received, Rejection> {
        if head.uri.path_and_query().is_none() {
            return Err(Rejection::NoPath);
        }
        let place = Arc::clone(&self.open_requests).try_acquire_owned().map_err(|_| Rejection::TooManyOpen)?;
        let streams = head.version == Version::HTTP_2 && headers::is_grpc(&head.headers);
        let payload = if streams { Payload::Streaming(body) } else { self.intake.read(body).await? };
        Ok(Received { payload, place })
    }

    async fn forward(
        &self,
        mut head: Parts,
        received: Received,
        permit: Option<Permit>,
    ) -> Result<Response<Reply>, Rejection> {
        let (client_version, client_upgrade) = (head.version, head.extensions.remove::<OnUpgrade>());
        let (mut response, mut connection) = match self.upstream.send(head, received.payload).await {
            Ok(answered) => answered,
            Err(error) => {
                let rejection = error.into();
                if let Some(permit) = permit {
                    permit.end_with_failure(&rejection);
                }
                return Err(rejection);
            }
        };
        connection.place = Some(received.place);
        headers::remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = client_version;
        if let Some(client) = client_upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            return Ok(self.open_tunnel(client, response, permit));
        }
        Ok(Relay::new(response, connection, permit).map(|relay| match client_version {
            Version::HTTP_2 => relay.pumped(self.config.client_timeout),
            _ => Reply::Relayed(relay),
        }))
    }

    fn open_tunnel(
        &self,
        client: OnUpgrade,
        mut agreement: Response<Incoming>,
        permit: Option<Permit>,
    ) -> Response<Reply> {
        let session = tunnel::run(client, hyper::upgrade::on(&mut agreement), permit, self.config.upstream_timeout);
        let holds_exit = self.tunnels.subscribe();
        tokio::spawn(async move {
            session.await;
            drop(holds_exit);
        });
        headers::add_websocket_upgrade(agreement.headers_mut());
        agreement.map(|_| Reply::Own(None))
    }
}
