//! A response's body on its way to the client, a frame at a time.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{sync::mpsc, time::timeout};

use super::{
    gate::{Outcome, Permit},
    headers,
    upstream::{BusyConnection, UpstreamError},
};

/// Ends a response abruptly, so that the client cannot take it for a whole one.
#[derive(Debug, thiserror::Error)]
#[error("the response was cut short")]
pub struct CutShort;

type NextFrame = Option<Result<Frame<Bytes>, CutShort>>;

/// Holds the request's slot and connection until the upstream has sent everything.
pub struct Relay {
    body: Incoming,
    /// How the request will have ended, if nothing goes wrong from here.
    outcome: Outcome,
    /// Gone once the response has ended.
    connection: Option<BusyConnection>,
    /// A request that skipped the queue has none.
    permit: Option<Permit>,
}

impl Relay {
    pub(super) fn new(
        response: Response<Incoming>,
        connection: BusyConnection,
        permit: Option<Permit>,
    ) -> Response<Self> {
        let outcome = match response.status().as_u16() {
            500.. => Outcome::ServerErrorStatus,
            400.. => Outcome::ErrorStatus,
            _ if headers::has_grpc_error(response.headers()) => Outcome::ErrorStatus,
            _ => Outcome::Served,
        };
        response.map(|body| {
            let mut relay = Self { body, outcome, connection: Some(connection), permit };
            // An empty body is never polled.
            if relay.body.is_end_stream() {
                relay.complete();
            }
            relay
        })
    }

    /// For an HTTP/2 client, which can stop reading one stream while its socket stays healthy. The
    /// body is then no longer polled, so only a task of its own can notice and free the slot.
    pub(super) fn pumped(mut self, client_timeout: Duration) -> Reply {
        if self.is_end_stream() {
            return Reply::Relayed(self);
        }
        let (sender, frames) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let frame = tokio::select! {
                    frame = self.frame() => frame,
                    () = sender.closed() => return,
                };
                let last = !matches!(frame, Some(Ok(_)));
                match timeout(client_timeout, sender.send(frame)).await {
                    Ok(Ok(())) if !last => {}
                    _ => return,
                }
            }
        });
        Reply::Pumped(frames)
    }

    fn complete(&mut self) {
        // In this order, so that the next request in the queue finds the connection.
        if let Some(connection) = self.connection.take() {
            connection.keep_for_reuse();
        }
        if let Some(permit) = self.permit.take() {
            permit.end(self.outcome);
        }
    }

    fn fail(&mut self, error: UpstreamError) -> CutShort {
        self.connection = None;
        if let Some(permit) = self.permit.take() {
            permit.end_with_failure(&error.into());
        }
        CutShort
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = CutShort;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<NextFrame> {
        let Self { body, connection: Some(connection), .. } = &mut *self else { return Poll::Ready(None) };
        Poll::Ready(match ready!(connection.silence().watch(context, |context| Pin::new(body).poll_frame(context))) {
            None => Some(Err(self.fail(UpstreamError::Silent))),
            Some(Some(Err(error))) => Some(Err(self.fail(error.into()))),
            Some(Some(Ok(frame))) => {
                if frame.trailers_ref().is_some_and(headers::has_grpc_error) {
                    self.outcome = Outcome::ErrorStatus;
                }
                // Nobody polls again after a frame that is known to be the last.
                if frame.is_trailers() || self.body.is_end_stream() {
                    self.complete();
                }
                Some(Ok(frame))
            }
            Some(None) => {
                self.complete();
                None
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The body of any response that the proxy sends.
#[expect(clippy::large_enum_variant, reason = "nearly every reply is relayed, and a box would cost each an allocation")]
pub enum Reply {
    Own(Option<Bytes>),
    Relayed(Relay),
    /// The end is sent too: a channel that closes without it was given up on.
    Pumped(mpsc::Receiver<NextFrame>),
}

impl Reply {
    pub fn own(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Self> {
        let mut response = Response::new(Self::Own(Some(body.into())));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = CutShort;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<NextFrame> {
        match self.get_mut() {
            Self::Own(data) => Poll::Ready(data.take().map(|data| Ok(Frame::data(data)))),
            Self::Relayed(relay) => Pin::new(relay).poll_frame(context),
            Self::Pumped(frames) => frames.poll_recv(context).map(|frame| frame.unwrap_or(Some(Err(CutShort)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Own(data) => data.is_none(),
            Self::Relayed(relay) => relay.is_end_stream(),
            Self::Pumped(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Own(data) => SizeHint::with_exact(data.as_ref().map_or(0, Bytes::len) as u64),
            Self::Relayed(relay) => relay.size_hint(),
            Self::Pumped(_) => SizeHint::new(),
        }
    }
}
