//! The proxy's life: listening, accepting, and draining at a signal.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Response, Version};
use http_body::Body;
use hyper::{body::Incoming, service::service_fn};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use super::{
    CutShort, Proxy,
    socket::{Peer, Socket},
};
use crate::server::{self, ConnectionLimits, ShutdownNotice};

/// The usual 128 would drop part of a burst before it could be counted.
const LISTEN_BACKLOG: u32 = 4096;
/// The most of its body that a waiting gRPC call can have sent.
const STREAM_WINDOW: u32 = 256 << 10;
const MOST_STREAMS: u32 = 4096;
/// For the runtime, the listener, the log and health checks.
const OTHER_FILES: u64 = 24;

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] io::Error),
    #[error("cannot watch for signals")]
    Signals(#[source] io::Error),
    #[error("stopped by a second signal, with requests unfinished")]
    Interrupted,
}

/// Serves until SIGTERM or SIGINT, then finishes the requests that it has accepted. `background` is given the address,
/// and runs beside it.
pub async fn serve<H, F, B>(
    proxy: &Proxy,
    handle: H,
    background: impl AsyncFnOnce(SocketAddr),
) -> Result<(), ProxyError>
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Unpin + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error = CutShort> + Send + 'static,
{
    let mut terminate = signal(SignalKind::terminate()).map_err(ProxyError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(ProxyError::Signals)?;
    let mut stop_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let wanted = proxy.config.listen;
    let (listener, address) = listen(wanted).map_err(|error| ProxyError::Listen(wanted, error))?;

    let (shutdown, _) = watch::channel(());
    let lifetime = async {
        stop_signal().await;
        tracing::info!("draining");
        proxy.start_draining();
        shutdown.send_replace(());
        tokio::select! {
            () = async { shutdown.closed().await; proxy.tunnels.closed().await } => Ok(()),
            () = stop_signal() => Err(ProxyError::Interrupted),
        }
    };
    let shed_log = &proxy.gate.shed_log;
    let working = async {
        tokio::join!(background(address), shed_log.flush_regularly(), accept(&listener, proxy, handle, &shutdown))
    };
    let outcome = tokio::select! {
        outcome = lifetime => outcome,
        _ = working => unreachable!("accepting never ends"),
    };
    shed_log.flush();
    outcome
}

/// Shares the limit on open files between clients' connections and those to the upstreams, since to accept more than
/// that allows would fail requests. Clients get at most `share` of it. Returns how many of each there may be.
pub fn share_open_files(connections: usize, share: f64) -> (usize, usize) {
    let files = rlimit::increase_nofile_limit(u64::MAX).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    let files = files.map_or(usize::MAX, |files| files.saturating_sub(OTHER_FILES) as usize);
    let possible = ((files as f64 * share) as usize).max(1);
    if possible < connections {
        tracing::warn!("the limit on open files allows only {possible} connections");
    }
    let for_clients = connections.min(possible);
    (for_clients, files.saturating_sub(for_clients).max(1))
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(LISTEN_BACKLOG)?, bound))
}

/// Goes on during a drain, for probes and scrapes. Those connections get no work, so the exit does
/// not wait for them.
async fn accept<H, F, B>(listener: &TcpListener, proxy: &Proxy, handle: H, shutdown: &watch::Sender<()>)
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Unpin + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data = Bytes, Error = CutShort> + Send + 'static,
{
    let client_timeout = proxy.config.client_timeout;
    let limits = ConnectionLimits {
        header_timeout: client_timeout,
        idle_timeout: proxy.config.idle_timeout,
        ping_interval: client_timeout,
        ping_timeout: client_timeout,
        most_streams: MOST_STREAMS,
        stream_window: STREAM_WINDOW,
        // Room for every stream, so that unread bodies in the queue never block a running call.
        connection_window: STREAM_WINDOW * MOST_STREAMS,
        adds_date: false,
    };
    let converse = |stream, crowding| {
        let notice = if proxy.is_draining() { ShutdownNotice::NEVER } else { ShutdownNotice::from_sender(shutdown) };
        let (handle, speaks_http10) = (handle.clone(), Arc::new(AtomicBool::new(false)));
        let client = Peer::Client { takes_close_for_end: Arc::clone(&speaks_http10) };
        let service = service_fn(move |request: Request<Incoming>| {
            speaks_http10.store(request.version() == Version::HTTP_10, Relaxed);
            handle(request).map(Ok::<_, Infallible>)
        });
        server::serve_connection(Socket::new(stream, client_timeout, client), service, limits, notice.or_when(crowding))
    };
    server::accept(listener, proxy.config.max_connections, converse).await;
}
