//! The errors that the gateway adds to the proxy's.

use std::time::Duration;

use http::{Response, StatusCode};

use super::store::StoreError;
use crate::{
    admission::QuotaRefusal,
    proxy::{Rejection, Reply, error_reply},
};

const RETRY_FOR_THE_STORE: Duration = Duration::from_secs(5);

/// The text goes to the client.
#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error(transparent)]
    Proxy(#[from] Rejection),
    #[error("{}", match .0 {
        QuotaRefusal::Requests(_) => "The tenant is over its limit of requests a minute.",
        QuotaRefusal::Tokens(_) => "The tenant is over its limit of tokens a minute.",
        QuotaRefusal::Budget => "The tenant has used its tokens for this month.",
    })]
    Quota(QuotaRefusal),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("There is no such thing, or it has expired.")]
    NotFound,
    #[error("{0}")]
    Conflict(&'static str),
    #[error("This Idempotency-Key was used for another request.")]
    KeyReused,
    #[error("Nothing can be stored: the gateway was started without --redis.")]
    NoStore,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ApiError {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub fn to_reply(&self, is_grpc: bool) -> Response<Reply> {
        let (status, code, retry_after) = match self {
            Self::Proxy(rejection) => return rejection.to_reply(is_grpc),
            Self::Quota(QuotaRefusal::Requests(wait) | QuotaRefusal::Tokens(wait)) => {
                (StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", Some(*wait))
            }
            Self::Quota(QuotaRefusal::Budget) => (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota", None),
            Self::Invalid(_) => (StatusCode::BAD_REQUEST, "bad_request", None),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", None),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found", None),
            Self::Conflict(_) => (StatusCode::CONFLICT, "conflict", None),
            Self::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, "idempotency_key_reused", None),
            Self::NoStore | Self::Store(StoreError::NoKey) => (StatusCode::SERVICE_UNAVAILABLE, "no_store", None),
            Self::Store(StoreError::Full(_) | StoreError::TooMany) => {
                (StatusCode::TOO_MANY_REQUESTS, "store_full", None)
            }
            Self::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", Some(RETRY_FOR_THE_STORE)),
        };
        error_reply(status, code, &self.to_string(), retry_after, is_grpc)
    }
}
