//! The proxy in front of a model server.
//!
//! A request passes through `proxy`, `intake`, `gate` and `upstream`, and its response
//! comes back through `relay`. Whatever it holds on the way is released on drop, so a client that
//! leaves needs no handling of its own.

mod bypass;
mod config;
mod gate;
mod headers;
mod intake;
mod metrics;
mod proxy;
mod rejection;
mod relay;
mod sequences;
mod shed_log;
mod socket;
mod tunnel;
mod upstream;
mod warm_up;

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub use config::{Config, UpstreamUrl};
use http::{Request, Version};
use hyper::{body::Incoming, service::service_fn};
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    sync::watch,
};
pub use warm_up::{Sample, SampleError};

use self::{
    proxy::Proxy,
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
pub enum SidecarError {
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] io::Error),
    #[error("cannot watch for signals")]
    Signals(#[source] io::Error),
    #[error("stopped by a second signal, with requests unfinished")]
    Interrupted,
}

/// Serves until SIGTERM or SIGINT, then finishes the requests that it has accepted.
pub async fn run(mut config: Config) -> Result<(), SidecarError> {
    let mut terminate = signal(SignalKind::terminate()).map_err(SidecarError::Signals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(SidecarError::Signals)?;
    let mut stop_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    config.max_connections = within_file_limit(config.max_connections);
    let (listener, address) = listen(config.listen).map_err(|error| SidecarError::Listen(config.listen, error))?;
    tracing::info!(%address, upstream = %config.upstream, concurrency = config.policy.concurrency, "listening");

    let proxy = Arc::new(Proxy::new(config));
    let (shutdown, _) = watch::channel(());
    let lifetime = async {
        stop_signal().await;
        tracing::info!("draining");
        proxy.start_draining();
        shutdown.send_replace(());
        tokio::select! {
            () = async { shutdown.closed().await; proxy.tunnels.closed().await } => Ok(()),
            () = stop_signal() => Err(SidecarError::Interrupted),
        }
    };
    let background = async {
        tokio::join!(warm_up::run(&proxy), proxy.gate.shed_log.flush_regularly(), accept(&listener, &proxy, &shutdown))
    };
    let outcome = tokio::select! {
        outcome = lifetime => outcome,
        _ = background => unreachable!("accepting never ends"),
    };
    proxy.gate.shed_log.flush();
    outcome
}

/// Each connection may need one to the upstream. To accept more than that allows would fail their requests.
fn within_file_limit(connections: usize) -> usize {
    let files = rlimit::increase_nofile_limit(u64::MAX).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    let possible = files.map_or(connections, |files| (files.saturating_sub(OTHER_FILES) / 2).max(1) as usize);
    if possible < connections {
        tracing::warn!("the limit on open files allows only {possible} connections");
    }
    connections.min(possible)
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
async fn accept(listener: &TcpListener, proxy: &Arc<Proxy>, shutdown: &watch::Sender<()>) {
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
    let handle = |stream, crowding| {
        let notice = if proxy.is_draining() { ShutdownNotice::NEVER } else { ShutdownNotice::from_sender(shutdown) };
        let (proxy, speaks_http10) = (Arc::clone(proxy), Arc::new(AtomicBool::new(false)));
        let client = Peer::Client { takes_close_for_end: Arc::clone(&speaks_http10) };
        let service = service_fn(move |request: Request<Incoming>| {
            speaks_http10.store(request.version() == Version::HTTP_10, Relaxed);
            Arc::clone(&proxy).handle(request)
        });
        server::serve_connection(Socket::new(stream, client_timeout, client), service, limits, notice.or_when(crowding))
    };
    server::accept(listener, proxy.config.max_connections, handle).await;
}
