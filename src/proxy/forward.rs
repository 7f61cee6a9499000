//! The steps of one request's way to a replica.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, Version, request::Parts};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use prometheus_client::registry::Registry;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{
    Call, Config, bypass,
    gate::{Gate, Permit},
    headers,
    intake::{Intake, Payload},
    rejection::Rejection,
    relay::{Relay, Reply},
    tunnel,
    upstream::{BusyConnection, Failure},
};
use crate::admission;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A request whose body has been taken in.
pub struct Received {
    payload: Payload,
    /// Its place among the open requests.
    place: OwnedSemaphorePermit,
}

impl Received {
    /// Empty for gRPC, which is not read first.
    pub fn body(&self) -> &Bytes {
        self.payload.held()
    }
}

pub struct Proxy {
    pub config: Config,
    pub gate: Arc<Gate>,
    /// Each open WebSocket holds a receiver, so that the exit can wait for them.
    pub(super) tunnels: watch::Sender<()>,
    intake: Intake,
    /// One HTTP/2 connection can open thousands, so the limit on connections does not bound them.
    open_requests: Arc<Semaphore>,
    draining: AtomicBool,
}

impl Proxy {
    pub fn new(config: Config, gate: Gate) -> Self {
        Self {
            gate: Arc::new(gate),
            tunnels: watch::Sender::new(()),
            intake: Intake::new(&config),
            open_requests: Arc::new(Semaphore::new(config.max_connections)),
            draining: AtomicBool::new(false),
            config,
        }
    }

    pub(super) fn start_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    pub fn metrics_page(&self, more: Option<&Registry>) -> Response<Reply> {
        Reply::own(StatusCode::OK, OPEN_METRICS, self.gate.encode_metrics(more))
    }

    pub fn liveness() -> Response<Reply> {
        Reply::own(StatusCode::OK, "text/plain", "alive\n")
    }

    pub fn readiness(&self, problem: Option<String>) -> Response<Reply> {
        match if self.is_draining() { Some("draining".to_owned()) } else { problem } {
            None => Reply::own(StatusCode::OK, "text/plain", "ready\n"),
            Some(problem) => Reply::own(StatusCode::SERVICE_UNAVAILABLE, "text/plain", problem + "\n"),
        }
    }

    pub fn skips_queue(&self, head: &Parts) -> bool {
        let (path, mut added) = (head.uri.path(), self.config.bypass.iter().chain(&self.config.health_path));
        bypass::uses_no_gpu(&head.method, path) || added.any(|pattern| bypass::matches(pattern.path(), path))
    }

    pub async fn bypass(&self, head: Parts, body: Incoming) -> Result<Response<Reply>, Rejection> {
        // A load balancer that checks the engine's own health path must see the drain too.
        if self.is_draining() && !bypass::METRICS.contains(&head.uri.path()) {
            return Err(Rejection::Draining);
        }
        let received = self.receive(&head, body).await?;
        self.forward(head, received, None).await
    }

    /// What the headers say of a request.
    pub fn classify(&self, head: &Parts) -> admission::Request {
        let class = headers::class(&head.headers, &self.config.priority_header);
        admission::Request { class, retry: headers::is_retry(&head.headers), ..Default::default() }
    }

    /// Counts a request as demand, and reads its body. [`Self::measure`] must follow.
    pub async fn take_in(
        &self,
        head: &Parts,
        body: Incoming,
        request: admission::Request,
    ) -> Result<Received, Rejection> {
        let arrival = self.gate.count_arrival(request);
        let received = if self.is_draining() { Err(Rejection::Draining) } else { self.receive(head, body).await };
        arrival.upload_is_over();
        received.inspect_err(|rejection| self.gate.count_rejection(request, rejection))
    }

    /// Adds what the body says of a request that has been counted as one.
    pub fn measure(&self, request: admission::Request, call: &Call) -> admission::Request {
        if call.sequences > 1 {
            self.gate.count_arrival(admission::Request { sequences: call.sequences - 1, ..request }).upload_is_over();
        }
        admission::Request { bytes: call.bytes, sequences: call.sequences, ..request }
    }

    /// Reads a body, and counts nothing.
    pub async fn receive(&self, head: &Parts, body: Incoming) -> Result<Received, Rejection> {
        if head.uri.path_and_query().is_none() {
            return Err(Rejection::NoPath);
        }
        let place = self.open_request()?;
        let streams = head.version == Version::HTTP_2 && headers::is_grpc(&head.headers);
        let payload = if streams { Payload::Streaming(body) } else { self.intake.read(body).await? };
        Ok(Received { payload, place })
    }

    pub fn open_request(&self) -> Result<OwnedSemaphorePermit, Rejection> {
        Arc::clone(&self.open_requests).try_acquire_owned().map_err(|_| Rejection::TooManyOpen)
    }

    /// Sends a request to its permit's replica, or without one to any.
    pub async fn forward(
        &self,
        mut head: Parts,
        Received { payload, place }: Received,
        mut permit: Option<Permit>,
    ) -> Result<Response<Reply>, Rejection> {
        let (client_version, client_upgrade) = (head.version, head.extensions.remove::<OnUpgrade>());
        let (mut response, mut connection) = self.send(Request::from_parts(head, payload), &mut permit).await?;
        connection.place = Some(place);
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

    /// A request goes to another replica only if none of it was sent, so none ever runs twice.
    async fn send(
        &self,
        mut request: Request<Payload>,
        permit: &mut Option<Permit>,
    ) -> Result<(Response<Incoming>, BusyConnection), Rejection> {
        loop {
            let upstream = match permit {
                Some(permit) => Arc::clone(&permit.upstream),
                None => self.gate.any_upstream().ok_or(Rejection::NoReplica)?,
            };
            let Failure { error, unsent } =
                match upstream.send(request, || permit.iter_mut().for_each(Permit::count_wait)).await {
                    Ok(answered) => return Ok(answered),
                    Err(failure) => failure,
                };
            let Some(unsent) = unsent.filter(|_| self.gate.set_aside(upstream.id, &error)) else {
                let rejection = error.into();
                if let Some(permit) = permit.take() {
                    permit.end_with_failure(&rejection);
                }
                return Err(rejection);
            };
            request = *unsent;
            if let Some(failed) = permit.take() {
                *permit = Some(Box::pin(failed.try_elsewhere()).await?);
            }
        }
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
