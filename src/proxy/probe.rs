//! Requests of the proxy's own, which skip the queue.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode, uri::PathAndQuery};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::timeout;

use super::{CutShort, Upstream, UpstreamError, relay::Relay};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Several times a large engine's page of metrics.
const MOST_PAGE_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(transparent)]
    Body(#[from] CutShort),
    #[error("its answer is over {0} bytes")]
    TooLarge(usize),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it did not answer within {PROBE_TIMEOUT:?}")]
    Slow,
}

/// Without a path, an upstream that accepts a connection is healthy.
pub async fn check_health(upstream: &Upstream, path: Option<&PathAndQuery>) -> Result<(), ProbeError> {
    match path {
        Some(path) => get(upstream, path).await.map(drop),
        None => Ok(upstream.connect().await.map(drop)?),
    }
}

pub async fn get(upstream: &Upstream, path: &PathAndQuery) -> Result<Bytes, ProbeError> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = path.clone().into();
    let answer = timeout(PROBE_TIMEOUT, exchange(upstream, request, MOST_PAGE_BYTES)).await;
    successful(answer.unwrap_or(Err(ProbeError::Slow))?)
}

pub fn successful(response: Response<Bytes>) -> Result<Bytes, ProbeError> {
    if response.status().is_success() { Ok(response.into_body()) } else { Err(ProbeError::Status(response.status())) }
}

/// Reads the whole answer, whatever its status.
pub async fn exchange(
    upstream: &Upstream,
    request: Request<Bytes>,
    most_bytes: usize,
) -> Result<Response<Bytes>, ProbeError> {
    let sent = upstream.send(request.map(Into::into), || ()).await;
    let (response, connection) = sent.map_err(|failure| failure.error)?;
    let (head, body) = Relay::new(response, connection, None).into_parts();
    match Limited::new(body, most_bytes).collect().await {
        Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
        Err(error) if error.is::<LengthLimitError>() => Err(ProbeError::TooLarge(most_bytes)),
        Err(_) => Err(CutShort.into()),
    }
}
