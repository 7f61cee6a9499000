//! `Prefer: respond-async` (RFC 7240): a single request that is stored, and polled for.

use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{ACCEPT_ENCODING, LOCATION, RETRY_AFTER},
    request::Parts,
};
use serde_json::json;

use super::{
    Answer, Caller, json_reply,
    records::{self, AnswerHead, Headers, REQUEST, Record},
};
use crate::{
    gateway::{
        Gateway,
        error::ApiError,
        store::{Input, Job, Outcome, State, StoreError, new_id},
        tenants::Account,
    },
    proxy::{Reply, error_reply, headers},
};

static PREFER: HeaderName = HeaderName::from_static("prefer");

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Preference {
    pub is_async: bool,
    /// How long the caller would wait for a live answer to start.
    pub wait: Option<Duration>,
}

impl Preference {
    pub fn of(headers: &HeaderMap) -> Self {
        let mut preference = Self::default();
        for word in headers::tokens(headers, &PREFER).flat_map(|token| token.split(';')) {
            let (name, value) = word.split_once('=').unwrap_or((word, ""));
            preference.is_async |= name.trim().eq_ignore_ascii_case("respond-async");
            if name.trim().eq_ignore_ascii_case("wait") {
                preference.wait = value
                    .trim_matches([' ', '"'])
                    .parse::<u32>()
                    .ok()
                    .map(|seconds| Duration::from_secs(seconds.into()));
            }
        }
        preference
    }
}

pub async fn store_request(gateway: &Gateway, account: &Account, head: &Parts, body: &[u8]) -> Answer {
    if headers::is_grpc(&head.headers) || headers::is_websocket(&head.headers) {
        return Err(ApiError::invalid("A gRPC call or a WebSocket cannot be stored."));
    }
    let mut kept = head.headers.clone();
    headers::remove_hop_by_hop(&mut kept);
    // The answer's tokens are counted, and it goes to a later call that may accept other encodings.
    for name in [&PREFER, &ACCEPT_ENCODING] {
        kept.remove(name);
    }
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let record = Record {
        tenant: account.name.clone(),
        fingerprint: records::fingerprint(target, body),
        method: head.method.to_string(),
        target: target.to_owned(),
        headers: Headers::of(&kept),
        batch: None,
    };
    let caller = Caller { gateway, store: gateway.store()?, account, head };
    let mut response = accepted(&caller.submit(&new_id(REQUEST), &record, Input::Body(body)).await?);
    response.headers_mut().insert("preference-applied", HeaderValue::from_static("respond-async"));
    Ok(response)
}

pub(super) async fn poll(caller: &Caller<'_>, id: &str) -> Answer {
    let job = caller.job(REQUEST, id).await?;
    if job.state == State::Open {
        return Ok(accepted(&job));
    }
    let Some(outcome) = Outcome::ALL.into_iter().find(|outcome| job.answers(*outcome).count > 0) else {
        let message = "No replica had room for the request before its deadline.";
        return Ok(error_reply(StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded", message, None, false));
    };
    let stored = caller.store.answers(&caller.account.owner, id, outcome, 0..1).await?.pop().flatten();
    let mut stored = Bytes::from(stored.ok_or(ApiError::NotFound)?);
    let head = stored.split_to(memchr::memchr(b'\n', &stored).ok_or(StoreError::Unreadable)? + 1);
    let head: AnswerHead = records::decode(&head)?;
    let mut response = Response::new(Reply::Own(Some(stored)));
    *response.status_mut() = StatusCode::from_u16(head.status).map_err(|_| StoreError::Unreadable)?;
    *response.headers_mut() = head.headers.to_map();
    Ok(response)
}

fn accepted(job: &Job) -> Response<Reply> {
    let location = format!("/v1/deferred/{}", job.id);
    let mut response = json_reply(&json!({"id": job.id, "location": location, "deadline": job.deadline}));
    *response.status_mut() = StatusCode::ACCEPTED;
    response.headers_mut().insert(LOCATION, location.parse().expect("an id is plain text"));
    response.headers_mut().insert(RETRY_AFTER, 1.into());
    response
}

pub(super) fn to_stored(response: &Response<Bytes>) -> Vec<u8> {
    let mut kept = response.headers().clone();
    headers::remove_hop_by_hop(&mut kept);
    let head = AnswerHead { status: response.status().as_u16(), headers: Headers::of(&kept) };
    [&records::encode(&head)[..], b"\n", response.body()].concat()
}
