//! One client connection, from its first byte to its close.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use hyper::{
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::watch, time::timeout};

use super::{proxy::Proxy, socket::Socket};

const MAX_HEADER_BYTES: u32 = 64 << 10;
/// The most of its body that a waiting gRPC call can have sent.
const STREAM_WINDOW: u32 = 256 << 10;
const MAX_STREAMS: u32 = 4096;
const LINGER: Duration = Duration::from_secs(2);
const HEADERS_TIMED_OUT: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The process does not exit while one of these is held.
type Drain = Option<watch::Receiver<()>>;

pub(super) async fn serve(stream: TcpStream, proxy: Arc<Proxy>, mut drain: Drain) {
    let limit = proxy.config.client_timeout;
    let Ok(mut socket) = Socket::new(stream, limit) else { return };
    let http2 = tokio::select! {
        http2 = timeout(limit, socket.speaks_http2()) => http2,
        () = draining(&mut drain) => return,
    };
    match http2 {
        // Boxed so that HTTP/1 connections do not pay for its size.
        Ok(Ok(true)) => Box::pin(serve_http2(socket, proxy, drain)).await,
        Ok(Ok(false)) => serve_http1(socket, proxy, drain).await,
        // It left, or never spoke.
        _ => {}
    }
}

async fn serve_http1(socket: Socket, proxy: Arc<Proxy>, mut drain: Drain) {
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(proxy.config.client_timeout)
        .max_header_size(MAX_HEADER_BYTES as usize)
        // A connection keeps the buffer that its largest upload grew, for as long as it streams.
        .max_buf_size(MAX_HEADER_BYTES as usize)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service_fn(move |request| Arc::clone(&proxy).handle(request)));
    let ended = until_drained(Pin::new(&mut connection), &mut drain, http1::Connection::graceful_shutdown).await;
    drop(drain);
    let (socket, unparsed) = {
        let parts = connection.into_parts();
        (parts.io.into_inner(), !parts.read_buf.is_empty())
    };
    // The same timeout ends a connection that is merely idle, and that one is owed no answer.
    let stalled = unparsed && ended.is_err_and(|error| error.is_timeout());
    // Nobody is left to tell of a failure here.
    let _ = timeout(LINGER, close(socket, stalled)).await;
}

/// Closing over unread input would reset the connection, and the client could lose the very
/// response that says why its upload was refused.
async fn close(mut socket: Socket, stalled: bool) -> io::Result<u64> {
    if stalled {
        socket.write_all(HEADERS_TIMED_OUT).await?;
    }
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
}

async fn serve_http2(socket: Socket, proxy: Arc<Proxy>, mut drain: Drain) {
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(proxy.config.client_timeout)
        .keep_alive_timeout(proxy.config.client_timeout)
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        // Room for every stream, so that unread bodies in the queue never block a running call.
        .initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(socket), service_fn(move |request| Arc::clone(&proxy).handle(request)));
    // Requests record their own ends, so a connection's error adds nothing.
    let _ = until_drained(pin!(connection), &mut drain, http2::Connection::graceful_shutdown).await;
}

async fn until_drained<C: Future>(
    mut connection: Pin<&mut C>,
    drain: &mut Drain,
    wind_down: fn(Pin<&mut C>),
) -> C::Output {
    tokio::select! {
        biased;
        ended = &mut connection => return ended,
        () = draining(drain) => wind_down(connection.as_mut()),
    }
    connection.await
}

async fn draining(drain: &mut Drain) {
    match drain {
        Some(receiver) => receiver.changed().await.unwrap_or_default(),
        None => std::future::pending().await,
    }
}
