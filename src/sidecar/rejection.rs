//! The errors that the sidecar itself answers with, in the forms that `openai` and gRPC clients read.

use std::time::Duration;

use http::{Response, StatusCode, header::RETRY_AFTER};
use tonic::Code;

use super::{relay::Reply, upstream::UpstreamError};
use crate::admission::{Reason, Refusal};

/// The text goes to the client, so it names nothing inside the pod.
#[derive(Debug, thiserror::Error)]
pub(super) enum Rejection {
    #[error("{}", match .0.reason {
        Reason::Crowded => "The server is busy, and is not taking requests of this priority.",
        Reason::Displaced => "The request gave up its place to one of higher priority.",
        Reason::Full => "The server's queue is full.",
        Reason::Expired => "The request reached its deadline while it waited.",
    })]
    Refused(Refusal),
    #[error("The server is shutting down.")]
    Draining,
    #[error("The server is receiving too many large requests at once.")]
    TooManyUploads,
    #[error("The server has too many requests open.")]
    TooManyOpen,
    #[error("The request body is over the limit of {0} bytes.")]
    BodyTooLarge(usize),
    #[error("The request body did not arrive in time.")]
    BodyTimedOut,
    #[error("The request body was malformed or cut short.")]
    BodyBroken,
    #[error("The request has no path.")]
    NoPath,
    #[error("The model server did not answer.")]
    Upstream(#[from] UpstreamError),
}

impl Rejection {
    /// The HTTP status, and the name that is both `error.code` and the reason in the log.
    pub fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Refused(refusal) => match refusal.reason {
                Reason::Crowded => (StatusCode::TOO_MANY_REQUESTS, "queue_crowded"),
                Reason::Displaced => (StatusCode::TOO_MANY_REQUESTS, "displaced"),
                Reason::Full => (StatusCode::SERVICE_UNAVAILABLE, "queue_full"),
                Reason::Expired => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
            },
            Self::Draining => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
            Self::TooManyUploads => (StatusCode::SERVICE_UNAVAILABLE, "too_many_uploads"),
            Self::TooManyOpen => (StatusCode::SERVICE_UNAVAILABLE, "too_many_open_requests"),
            Self::BodyTooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large"),
            Self::BodyTimedOut => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::BodyBroken | Self::NoPath => (StatusCode::BAD_REQUEST, "bad_request"),
            Self::Upstream(UpstreamError::Silent) => (StatusCode::GATEWAY_TIMEOUT, "upstream_timeout"),
            Self::Upstream(_) => (StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused(refusal) => Some(refusal.retry_after),
            // Another replica can take it at once.
            Self::Draining | Self::TooManyUploads | Self::TooManyOpen => Some(Duration::from_secs(1)),
            _ => None,
        }
    }

    pub fn to_http(&self) -> Response<Reply> {
        let (status, code) = self.status_and_code();
        let kind = match status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if status.is_client_error() => "invalid_request_error",
            _ => "server_error",
        };
        let error = serde_json::json!({"message": self.to_string(), "type": kind, "param": null, "code": code});
        let mut response = Reply::own(status, "application/json", serde_json::json!({"error": error}).to_string());
        if let Some(delay) = self.retry_after() {
            response.headers_mut().insert(RETRY_AFTER, delay.as_secs().into());
        }
        response
    }

    /// A trailers-only response. Some gRPC clients would hide the cause behind an HTTP error.
    pub fn to_grpc(&self) -> Response<Reply> {
        let code = match self.status_and_code().0 {
            StatusCode::TOO_MANY_REQUESTS => Code::ResourceExhausted,
            StatusCode::GATEWAY_TIMEOUT => Code::DeadlineExceeded,
            status if status.is_client_error() => Code::InvalidArgument,
            _ => Code::Unavailable,
        };
        let mut response = tonic::Status::new(code, self.to_string()).into_http::<()>().map(|()| Reply::Own(None));
        if let Some(delay) = self.retry_after() {
            response.headers_mut().insert("grpc-retry-pushback-ms", (delay.as_millis() as u64).into());
        }
        response
    }
}
