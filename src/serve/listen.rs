//! Accepting connections, within limits.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::Layer;

const MOST_CONNECTIONS: usize = 512;
const MOST_HEADER_BYTES: usize = 64 << 10;
/// For the first byte, for a handshake, and for a request's headers.
const PATIENCE: Duration = Duration::from_secs(10);

/// The common name of a caller's certificate, which the handshake has verified.
#[derive(Clone)]
pub(super) struct Peer(pub Option<Arc<str>>);

pub async fn serve_http(listener: TcpListener, routes: Router) {
    accept(listener, |stream| {
        let routes = routes.clone();
        async move {
            if timeout(PATIENCE, stream.readable()).await.is_ok() {
                converse(stream, routes, Peer(None)).await;
            }
        }
    })
    .await;
}

/// `config` is asked at each handshake. While it gives nothing, connections are closed.
pub async fn serve_https(listener: TcpListener, routes: Router, config: impl Fn() -> Option<Arc<ServerConfig>>) {
    accept(listener, |stream| {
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

async fn accept<F: Future<Output = ()> + Send + 'static>(listener: TcpListener, handle: impl Fn(TcpStream) -> F) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => {
                let handling = handle(stream);
                tokio::spawn(async move {
                    handling.await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, peer: Peer) {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEADER_BYTES);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_mins(1))
        .max_header_list_size(MOST_HEADER_BYTES as u32);
    let service = TowerToHyperService::new(Extension(peer).layer(routes));
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!(%error, "a connection ended");
    }
}

/// Empty for a certificate that has none.
fn common_name(certificate: &[u8]) -> Option<Arc<str>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok()).unwrap_or_default().into())
}
