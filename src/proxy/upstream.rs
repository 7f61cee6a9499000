//! Connections to the model server.
//!
//! Each carries one request at a time, on HTTP/2 too. Dropping it then cancels exactly that request,
//! and neither a server's stream limit nor another call's flow control can hold one up. hyper-util's
//! client would put all HTTP/2 calls on one connection, so the pool is kept here.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::future::Either;
use http::{
    HeaderValue, Request, Response, Uri, Version,
    header::HOST,
    request::Parts,
    uri::{Authority, Scheme},
};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{net::TcpStream, sync::OwnedSemaphorePermit, time::timeout};

use super::{
    UpstreamUrl, headers,
    intake::Payload,
    socket::{Peer, Socket, Watchdog},
};
use crate::admission::ReplicaId;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Under the 2 s after which gunicorn closes an idle connection (uvicorn: 5 s). A request that
/// crossed that close would fail, and could not safely be sent again.
const MAX_IDLE: Duration = Duration::from_millis(1500);

#[derive(Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the exchange failed: {0}")]
    Exchange(#[from] hyper::Error),
    #[error("it was silent for longer than --upstream-timeout")]
    Silent,
}

pub(super) struct Failure {
    pub error: UpstreamError,
    /// The request, if none of it was written.
    pub unsent: Option<Box<Request<Payload>>>,
}

type Exchange = Result<Response<Incoming>, TrySendError<Request<Payload>>>;

enum Sender {
    Http1(http1::SendRequest<Payload>),
    Http2(http2::SendRequest<Payload>),
}

impl Sender {
    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    fn send(&mut self, request: Request<Payload>) -> impl Future<Output = Exchange> + use<> {
        match self {
            Self::Http1(sender) => Either::Left(sender.try_send_request(request)),
            Self::Http2(sender) => Either::Right(sender.try_send_request(request)),
        }
    }
}

struct Link {
    sender: Sender,
    silence: Watchdog,
}

/// Idle connections of one protocol, oldest first.
#[derive(Default)]
struct Pool(Mutex<VecDeque<(Link, Instant)>>);

impl Pool {
    fn idle(&self) -> MutexGuard<'_, VecDeque<(Link, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Option<Link> {
        let mut idle = self.idle();
        while idle.front().is_some_and(|(_, since)| since.elapsed() > MAX_IDLE) {
            idle.pop_front();
        }
        std::iter::from_fn(|| idle.pop_back()).map(|(link, _)| link).find(|link| link.sender.is_ready())
    }
}

/// It closes when dropped.
pub(super) struct BusyConnection {
    link: Link,
    pool: Arc<Pool>,
    /// Its request's, which stays open until the response has ended.
    pub place: Option<OwnedSemaphorePermit>,
}

impl BusyConnection {
    pub fn silence(&mut self) -> &mut Watchdog {
        &mut self.link.silence
    }

    /// Only once the response has been read to its end.
    pub fn keep_for_reuse(self) {
        self.pool.idle().push_back((self.link, Instant::now()));
    }
}

pub struct Upstream {
    pub id: ReplicaId,
    pub url: UpstreamUrl,
    silence_limit: Duration,
    http1: Arc<Pool>,
    http2: Arc<Pool>,
}

impl Upstream {
    pub fn new(id: ReplicaId, url: UpstreamUrl, silence_limit: Duration) -> Self {
        Self { id, url, silence_limit, http1: Arc::default(), http2: Arc::default() }
    }

    /// It calls `connected` once it has a connection for the request.
    pub(super) async fn send(
        &self,
        mut request: Request<Payload>,
        mut connected: impl FnMut(),
    ) -> Result<(Response<Incoming>, BusyConnection), Failure> {
        let http2 = self.address(&mut request);
        let pool = if http2 { &self.http2 } else { &self.http1 };
        loop {
            let (mut link, reused) = match pool.take() {
                Some(link) => (link, true),
                // Boxed because it is rare and large, and every request's future would carry it.
                None => match Box::pin(self.open(http2)).await {
                    Ok(link) => (link, false),
                    Err(error) => return Err(Failure { error, unsent: Some(Box::new(request)) }),
                },
            };
            connected();
            let mut exchange = pin!(link.sender.send(request));
            let watched = poll_fn(|context| link.silence.watch(context, |context| exchange.as_mut().poll(context)));
            match watched.await.ok_or(Failure { error: UpstreamError::Silent, unsent: None })? {
                Ok(response) => return Ok((response, BusyConnection { link, pool: Arc::clone(pool), place: None })),
                // A request comes back only if none of it was written, so none ever runs twice.
                Err(mut failure) => match failure.take_message() {
                    Some(unsent) if reused => request = unsent,
                    unsent => return Err(Failure { error: failure.into_error().into(), unsent: unsent.map(Box::new) }),
                },
            }
        }
    }

    /// Makes a client's request fit for this hop, and returns whether it goes over HTTP/2.
    fn address(&self, request: &mut Request<Payload>) -> bool {
        let (mut head, body) = std::mem::replace(request, Request::new(Bytes::new().into())).into_parts();
        let websocket = head.version == Version::HTTP_11 && headers::is_websocket(&head.headers);
        let http2 = !websocket && (self.url.always_http2 || headers::is_grpc(&head.headers));
        headers::remove_hop_by_hop(&mut head.headers);
        if websocket {
            headers::add_websocket_upgrade(&mut head.headers);
        }
        if http2 {
            self.address_for_http2(&mut head);
        } else {
            self.address_for_http1(&mut head);
        }
        *request = Request::from_parts(head, body);
        http2
    }

    pub(super) async fn connect(&self) -> Result<Socket, UpstreamError> {
        let connect = async {
            let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(self.url.host_and_port())).await??;
            stream.set_nodelay(true)?;
            Ok(Socket::new(stream, self.silence_limit, Peer::Upstream))
        };
        connect.await.map_err(UpstreamError::Connect)
    }

    /// A connection's error reaches the request that is using it, so its task's result is dropped.
    async fn open(&self, http2: bool) -> Result<Link, UpstreamError> {
        let io = TokioIo::new(self.connect().await?);
        let sender = if http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(io).await?;
            tokio::spawn(connection.with_upgrades());
            Sender::Http1(sender)
        };
        Ok(Link { sender, silence: Watchdog::new(self.silence_limit) })
    }

    /// The host goes in a header, and the target is only a path.
    fn address_for_http1(&self, head: &mut Parts) {
        if head.version == Version::HTTP_2 {
            headers::join_cookies(&mut head.headers);
        }
        head.version = Version::HTTP_11;
        if head.uri.authority().is_none() && head.headers.contains_key(HOST) {
            return;
        }
        let host = HeaderValue::from_str(head.uri.authority().unwrap_or(&self.url.authority).as_str());
        head.headers.insert(HOST, host.expect("an authority is visible ASCII"));
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }

    /// The host goes in the target.
    fn address_for_http2(&self, head: &mut Parts) {
        head.version = Version::HTTP_2;
        let host = head.headers.remove(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let mut target = std::mem::take(&mut head.uri).into_parts();
        target.scheme = Some(Scheme::HTTP);
        target.authority = target.authority.or(host).or_else(|| Some(self.url.authority.clone()));
        head.uri = Uri::from_parts(target).expect("a request without a path is rejected before this");
    }
}
