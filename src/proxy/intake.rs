//! Reading a request's body before it queues.
//!
//! A slow upload then holds no slot, the queue knows each request's size, and on HTTP/1.1 the close
//! of a waiting client is not hidden behind its unread body.

use std::{
    pin::{Pin, pin},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{Config, rejection::Rejection};

/// This much of each body has a budget of its own, so that a few large uploads cannot lock out the rest.
const FIRST_BYTES: usize = 64 << 10;

/// A request's body on its way upstream.
pub(super) enum Payload {
    Read {
        data: Bytes,
        trailers: Option<Box<HeaderMap>>,
    },
    /// A gRPC call may keep sending while it is answered, so it cannot be read first.
    Streaming(Incoming),
}

impl Payload {
    pub fn held(&self) -> &Bytes {
        static NOTHING: Bytes = Bytes::new();
        match self {
            Self::Read { data, .. } => data,
            Self::Streaming(_) => &NOTHING,
        }
    }
}

impl From<Bytes> for Payload {
    fn from(data: Bytes) -> Self {
        Self::Read { data, trailers: None }
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Self::Read { data, .. } if !data.is_empty() => Poll::Ready(Some(Ok(Frame::data(std::mem::take(data))))),
            Self::Read { trailers, .. } => Poll::Ready(trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))),
            Self::Streaming(body) => Pin::new(body).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Read { data, trailers } => data.is_empty() && trailers.is_none(),
            Self::Streaming(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Read { data, trailers: None } => SizeHint::with_exact(data.len() as u64),
            // Only a chunked body can carry trailers.
            Self::Read { .. } => SizeHint::new(),
            Self::Streaming(body) => body.size_hint(),
        }
    }
}

pub(super) struct Intake {
    max_body_bytes: usize,
    timeout: Duration,
    /// For all the bodies being read, which the queue's own bound does not cover yet.
    first_bytes: Budget,
    further_bytes: Budget,
}

impl Intake {
    pub fn new(config: &Config) -> Self {
        let budget = || Budget { most: config.policy.max_waiting_bytes.max(config.max_body_bytes), used: 0.into() };
        Self {
            max_body_bytes: config.max_body_bytes,
            timeout: config.client_timeout,
            first_bytes: budget(),
            further_bytes: budget(),
        }
    }

    pub async fn read(&self, body: Incoming) -> Result<Payload, Rejection> {
        if body.size_hint().lower() > self.max_body_bytes as u64 {
            return Err(Rejection::BodyTooLarge(self.max_body_bytes));
        }
        let mut collecting = pin!(self.collect(body));
        // Most bodies come with their headers, and need no timer.
        if let Poll::Ready(payload) = futures::poll!(&mut collecting) {
            return payload;
        }
        tokio::time::timeout(self.timeout, collecting).await.unwrap_or(Err(Rejection::BodyTimedOut))
    }

    async fn collect(&self, mut body: Incoming) -> Result<Payload, Rejection> {
        let (mut first, mut further) = (Charge::on(&self.first_bytes), Charge::on(&self.further_bytes));
        let (mut data, mut trailers) = (BytesMut::new(), None);
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            match frame.map_err(|_| Rejection::BodyBroken)?.into_data() {
                Ok(chunk) => {
                    let length = data.len() + chunk.len();
                    if length > self.max_body_bytes {
                        return Err(Rejection::BodyTooLarge(self.max_body_bytes));
                    }
                    // A small body that comes whole is the queue's at once, however many others stall.
                    if !body.is_end_stream() {
                        first.grow_to(length.min(FIRST_BYTES))?;
                    }
                    further.grow_to(length.saturating_sub(FIRST_BYTES))?;
                    data.extend_from_slice(&chunk);
                }
                Err(frame) => trailers = frame.into_trailers().ok().map(Box::new),
            }
        }
        Ok(Payload::Read { data: data.freeze(), trailers })
    }
}

struct Budget {
    most: usize,
    used: AtomicUsize,
}

/// One body's part of a budget.
struct Charge<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl<'a> Charge<'a> {
    fn on(budget: &'a Budget) -> Self {
        Self { budget, bytes: 0 }
    }

    fn grow_to(&mut self, bytes: usize) -> Result<(), Rejection> {
        let more = bytes - std::mem::replace(&mut self.bytes, bytes);
        if more > 0 && self.budget.used.fetch_add(more, Relaxed) + more > self.budget.most {
            return Err(Rejection::TooManyUploads);
        }
        Ok(())
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
