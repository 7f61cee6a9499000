//! Serving routes over HTTP and HTTPS, within limits.

use std::{io, sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::Layer;

use crate::server::{ConnectionLimits, ShutdownNotice, accept, serve_connection};

const MOST_CONNECTIONS: usize = 512;
/// For the first byte, for a handshake, and for a request's headers.
const PATIENCE: Duration = Duration::from_secs(10);
const LIMITS: ConnectionLimits = ConnectionLimits {
    header_timeout: PATIENCE,
    idle_timeout: PATIENCE,
    ping_interval: Duration::from_mins(1),
    ping_timeout: Duration::from_secs(20),
    most_streams: 200,
    stream_window: 1 << 20,
    connection_window: 1 << 20,
    adds_date: true,
};

/// The common name of a caller's certificate, which the handshake has verified.
#[derive(Clone)]
pub(super) struct Peer(pub Option<Arc<str>>);

pub async fn serve_http(listener: TcpListener, routes: Router) {
    accept(&listener, MOST_CONNECTIONS, |stream, _| converse(stream, routes.clone(), Peer(None))).await;
}

/// Serves on a thread of its own, where a request never waits behind the decoding of a watch or of history.
pub fn serve_https_apart(
    listener: TcpListener,
    routes: Router,
    config: impl Fn() -> Option<Arc<ServerConfig>> + Send + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _within = runtime.enter();
        TcpListener::from_std(listener.into_std()?)?
    };
    let serving = move || runtime.block_on(serve_https(listener, routes, config));
    std::thread::Builder::new().name("metrics-api".into()).spawn(serving).map(drop)
}

/// `config` is asked at each handshake. While it gives nothing, connections are closed.
pub async fn serve_https(listener: TcpListener, routes: Router, config: impl Fn() -> Option<Arc<ServerConfig>>) {
    accept(&listener, MOST_CONNECTIONS, |stream, _| {
        let (routes, config) = (routes.clone(), config());
        async move {
            let Some(config) = config else { return };
            match timeout(PATIENCE, TlsAcceptor::from(config).accept(stream)).await {
                Ok(Ok(stream)) => {
                    let name = stream.get_ref().1.peer_certificates().and_then(|chain| common_name(chain.first()?));
                    converse(stream, routes, Peer(name)).await;
                }
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => {}
            }
        }
    })
    .await;
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, peer: Peer) {
    let service = TowerToHyperService::new(Extension(peer).layer(routes));
    serve_connection(stream, service, LIMITS, ShutdownNotice::NEVER).await;
}

/// Empty for a certificate that has none.
fn common_name(certificate: &[u8]) -> Option<Arc<str>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok()).unwrap_or_default().into())
}
