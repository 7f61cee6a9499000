//! One client connection, from its first byte to its close.

use std::{convert::Infallible, error::Error, io, pin::Pin, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use http::{Request, Response};
use hyper::{
    body::{Body, Incoming},
    server::conn::{http1, http2},
    service::Service,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::watch,
    time::{sleep, timeout},
};

use super::{Crowding, head_timer::HeadTimer, protocol::Opened};

const MOST_HEADER_BYTES: u32 = 64 << 10;
const MOST_HEADERS: usize = 1000;
const LINGER: Duration = Duration::from_secs(2);
/// At a shutdown, a new connection's first request may be on its way, and is owed an answer and not a reset.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(2);
const HEADERS_TIMED_OUT: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// For the first bytes, and for each request's headers.
    pub header_timeout: Duration,
    /// Between the requests of an HTTP/1 connection.
    pub idle_timeout: Duration,
    /// How often an HTTP/2 client is pinged, and how long it has to answer.
    pub ping_interval: Duration,
    pub ping_timeout: Duration,
    pub most_streams: u32,
    /// How many bytes of bodies an HTTP/2 client may send before they are read: of one, and of all.
    pub stream_window: u32,
    pub connection_window: u32,
    /// A proxy adds no header.
    pub adds_date: bool,
}

/// Tells a connection to finish its requests and close. The sender can wait until all are dropped.
pub struct ShutdownNotice {
    exit: Option<watch::Receiver<()>>,
    crowding: Option<Crowding>,
}

impl ShutdownNotice {
    /// For a connection that no shutdown waits for.
    pub const NEVER: Self = Self { exit: None, crowding: None };

    pub fn from_sender(sender: &watch::Sender<()>) -> Self {
        Self { exit: Some(sender.subscribe()), crowding: None }
    }

    /// It is also given when the connection's place is needed, though not before its first request.
    pub fn or_when(self, crowding: Crowding) -> Self {
        Self { crowding: Some(crowding), ..self }
    }

    /// It may be awaited again, since only a copy of the receiver sees the change.
    async fn given(&self) {
        match self.exit.clone() {
            Some(mut receiver) => receiver.changed().await.unwrap_or_default(),
            None => std::future::pending().await,
        }
    }

    /// Drives `connection` to its end, and calls `wind_down` on it if the notice comes first.
    async fn drive<C: Future>(&mut self, mut connection: Pin<&mut C>, wind_down: fn(Pin<&mut C>)) -> C::Output {
        let crowding = self.crowding.take();
        let asked_to_make_way = OptionFuture::from(crowding.as_ref().map(|crowding| crowding.0.notified()));
        tokio::select! {
            biased;
            ended = &mut connection => return ended,
            Some(()) = asked_to_make_way => wind_down(connection.as_mut()),
            () = self.given() => wind_down(connection.as_mut()),
        }
        connection.await
    }
}

pub async fn serve_connection<I, S, B>(stream: I, service: S, limits: ConnectionLimits, mut shutdown: ShutdownNotice)
where
    I: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send + 'static> + Unpin,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let opened = tokio::select! {
        opened = timeout(limits.header_timeout, Opened::wait_for(stream)) => opened,
        () = async { shutdown.given().await; sleep(FIRST_REQUEST_GRACE).await } => return,
    };
    // Otherwise it left, or never spoke.
    let Ok(Ok(stream)) = opened else { return };
    if stream.speaks_http2 {
        // Boxed so that HTTP/1 connections do not pay for its size.
        let mut connection = Box::pin(http2_server(limits).serve_connection(TokioIo::new(stream), service));
        log_failure(&shutdown.drive(connection.as_mut(), http2::Connection::graceful_shutdown).await);
        return;
    }

    let timer = HeadTimer { has_read: Arc::clone(&stream.has_read), header_timeout: limits.header_timeout };
    let mut connection = http1_server(limits, timer).serve_connection(TokioIo::new(stream), service).with_upgrades();
    let ended = shutdown.drive(Pin::new(&mut connection), http1::UpgradeableConnection::graceful_shutdown).await;
    drop(shutdown);
    log_failure(&ended);
    if ended.as_ref().is_err_and(hyper::Error::is_user) {
        // The response was cut short, and must not get an orderly end.
        return;
    }
    let (stream, unparsed) = {
        // After an upgrade, the stream is the service's.
        let Some(parts) = connection.into_parts() else { return };
        (parts.io.into_inner(), !parts.read_buf.is_empty())
    };
    // The same timeout ends a connection that is merely idle, and that one is owed no answer.
    let stalled = unparsed && ended.is_err_and(|error| error.is_timeout());
    // Nobody is left to tell of a failure here.
    let _ = timeout(LINGER, close(stream, stalled)).await;
}

fn http1_server(limits: ConnectionLimits, timer: HeadTimer) -> http1::Builder {
    let mut server = http1::Builder::new();
    server
        .timer(timer)
        .header_read_timeout(limits.idle_timeout)
        .max_header_size(MOST_HEADER_BYTES as usize)
        .max_headers(MOST_HEADERS)
        // A connection keeps the buffer that its largest upload grew, for as long as it streams.
        .max_buf_size(MOST_HEADER_BYTES as usize)
        .auto_date_header(limits.adds_date);
    server
}

fn http2_server(limits: ConnectionLimits) -> http2::Builder<TokioExecutor> {
    let mut server = http2::Builder::new(TokioExecutor::new());
    server
        .timer(TokioTimer::new())
        .keep_alive_interval(limits.ping_interval)
        .keep_alive_timeout(limits.ping_timeout)
        .max_header_list_size(MOST_HEADER_BYTES)
        .max_concurrent_streams(limits.most_streams)
        .initial_stream_window_size(limits.stream_window)
        .initial_connection_window_size(limits.connection_window)
        .auto_date_header(limits.adds_date);
    server
}

fn log_failure(ended: &hyper::Result<()>) {
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection ended");
    }
}

/// Closing over unread input would reset the connection, and the client could lose the very
/// response that says why its upload was refused.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin, stalled: bool) -> io::Result<u64> {
    if stalled {
        stream.write_all(HEADERS_TIMED_OUT).await?;
    }
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
