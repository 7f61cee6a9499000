//! The errors that the proxy itself answers with, in the forms that `openai` and gRPC clients read.

use std::time::Duration;

use http::{Response, StatusCode, header::RETRY_AFTER};
use tonic::Code;

use super::{relay::Reply, upstream::UpstreamError};
use crate::admission::{Reason, Refusal};

/// The text goes to the client, so it names nothing inside the pod.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{}", match .0.reason {
        Reason::Crowded => "The server is busy, and is not taking requests of this priority.",
        Reason::Displaced => "The request gave up its place to one of higher priority.",
        Reason::Full => "The server's queue is full.",
        Reason::Hopeless => "The request could not start before its deadline.",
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
    #[error("No model server is running.")]
    NoReplica,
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
                Reason::Hopeless => (StatusCode::SERVICE_UNAVAILABLE, "deadline_unreachable"),
                Reason::Expired => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
            },
            Self::Draining => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
            Self::NoReplica => (StatusCode::SERVICE_UNAVAILABLE, "no_replica"),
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

    pub fn to_reply(&self, is_grpc: bool) -> Response<Reply> {
        let (status, code) = self.status_and_code();
        error_reply(status, code, &self.to_string(), self.retry_after(), is_grpc)
    }
}

pub fn error_reply(
    status: StatusCode,
    code: &str,
    message: &str,
    retry_after: Option<Duration>,
    is_grpc: bool,
) -> Response<Reply> {
    if is_grpc {
        return grpc_error(status, message, retry_after);
    }
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        _ if status.is_client_error() => "invalid_request_error",
        _ => "server_error",
    };
    let error = serde_json::json!({"message": message, "type": kind, "param": null, "code": code});
    let mut response = Reply::own(status, "application/json", serde_json::json!({"error": error}).to_string());
    if let Some(delay) = retry_after {
        response.headers_mut().insert(RETRY_AFTER, delay.as_secs().into());
    }
    response
}

/// A trailers-only response. Some gRPC clients would hide the cause behind an HTTP error.
fn grpc_error(status: StatusCode, message: &str, retry_after: Option<Duration>) -> Response<Reply> {
    let code = match status {
        StatusCode::TOO_MANY_REQUESTS => Code::ResourceExhausted,
        StatusCode::GATEWAY_TIMEOUT => Code::DeadlineExceeded,
        status if status.is_client_error() => Code::InvalidArgument,
        _ => Code::Unavailable,
    };
    let mut response = tonic::Status::new(code, message).into_http::<()>().map(|()| Reply::Own(None));
    if let Some(delay) = retry_after {
        response.headers_mut().insert("grpc-retry-pushback-ms", (delay.as_millis() as u64).into());
    }
    response
}
