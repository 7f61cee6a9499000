//! The accept loop.

use std::{sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
};

/// Accepting fails when file descriptors run out, and would fail again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Handles each connection in a task of its own, and never ends. Beyond `most_connections`, the next
/// ones wait in the listener's backlog.
pub async fn accept<F>(listener: &TcpListener, most_connections: Option<usize>, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(most_connections.unwrap_or(Semaphore::MAX_PERMITS)));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                if stream.set_nodelay(true).is_err() {
                    // The client has already left.
                    continue;
                }
                // Boxed, since an async block would hold a large future twice.
                let handling = Box::pin(handle(stream));
                tokio::spawn(async move {
                    handling.await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}
