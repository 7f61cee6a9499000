//! A WebSocket, once the upstream has agreed to it: bytes pass both ways until either side closes.

use std::time::Duration;

use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::{
    gate::{Outcome, Permit},
    upstream::UpstreamError,
};

const BUFFER_BYTES: usize = 8 << 10;

/// The session holds its slot to the end, since the engine may be working for it at any time.
pub(super) async fn run(client: OnUpgrade, upstream: OnUpgrade, permit: Option<Permit>, silence_limit: Duration) {
    let Ok((client, upstream)) = tokio::try_join!(client, upstream) else { return };
    let halves = |side: Upgraded| io::split(TokioIo::new(side));
    let ((mut from_client, mut to_client), (mut from_upstream, mut to_upstream)) = (halves(client), halves(upstream));
    let ended = tokio::select! {
        _ = io::copy(&mut from_client, &mut to_upstream) => Ok(()),
        ended = relay_answers(&mut from_upstream, &mut to_client, silence_limit) => ended,
    };
    match (permit, ended) {
        (Some(permit), Ok(())) => permit.end(Outcome::Served),
        (Some(permit), Err(error)) => permit.end_with_failure(&error.into()),
        (None, _) => {}
    }
}

/// Frames are not read, so a close of either kind is the end of a session and only silence is a failure.
async fn relay_answers(
    upstream: &mut (impl AsyncRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
    silence_limit: Duration,
) -> Result<(), UpstreamError> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let read = timeout(silence_limit, upstream.read(&mut buffer)).await.map_err(|_| UpstreamError::Silent)?;
        let Ok(length @ 1..) = read else { return Ok(()) };
        if client.write_all(&buffer[..length]).await.is_err() {
            return Ok(());
        }
    }
}
