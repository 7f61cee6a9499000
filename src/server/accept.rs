//! The accept loop.

use std::{sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// Accepting fails when file descriptors run out, and would fail again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// A connection that is asked to make way and has not closed by then is busy, so the next is asked too.
const TIME_TO_MAKE_WAY: Duration = Duration::from_millis(10);

/// Asks one connection at a time, oldest first, to close after its requests, because a newer one waits for its place.
#[derive(Clone, Default)]
pub struct Crowding(pub(super) Arc<Notify>);

/// Handles each connection in a task of its own, and never ends. Beyond `most_connections`, the next
/// ones wait in the listener's backlog.
pub async fn accept<F>(listener: &TcpListener, most_connections: usize, handle: impl Fn(TcpStream, Crowding) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (places, crowding) = (Arc::new(Semaphore::new(most_connections)), Crowding::default());
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                if stream.set_nodelay(true).is_err() {
                    // The client has already left.
                    continue;
                }
                let place = find_place(&places, &crowding).await;
                // Boxed, since an async block would hold a large future twice.
                let handling = Box::pin(handle(stream, crowding.clone()));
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

async fn find_place(places: &Arc<Semaphore>, crowding: &Crowding) -> OwnedSemaphorePermit {
    loop {
        if places.available_permits() == 0 {
            crowding.0.notify_one();
        }
        if let Ok(Ok(place)) = timeout(TIME_TO_MAKE_WAY, Arc::clone(places).acquire_owned()).await {
            return place;
        }
    }
}
