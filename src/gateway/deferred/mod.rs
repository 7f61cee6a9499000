//! Work that its caller does not wait for: OpenAI's Files and Batch APIs, and `Prefer: respond-async`.

mod batches;
mod files;
mod lines;
mod outputs;
mod records;
mod requests;
mod worker;

use std::collections::HashMap;

use http::{Method, Response, StatusCode, request::Parts};
use hyper::body::Incoming;
pub(super) use requests::{Preference, store_request};
use serde_json::{Value, json};
pub(super) use worker::run;

use self::records::Record;
use super::{
    Gateway,
    error::ApiError,
    store::{Input, Job, Store, Submission},
    tenants::Account,
};
use crate::proxy::{Rejection, Reply};

/// The only `completion_window` that the Batch API has, and a single request's too.
const WINDOW: std::time::Duration = std::time::Duration::from_hours(24);
const LONGEST_PAGE: usize = 10_000;

type Answer = Result<Response<Reply>, ApiError>;

pub(super) fn is_own_route(path: &str) -> bool {
    let collection = path.strip_prefix("/v1/").and_then(|rest| rest.split('/').next());
    matches!(collection, Some("files" | "batches" | "deferred"))
}

/// One tenant's call to the store.
struct Caller<'a> {
    gateway: &'a Gateway,
    store: &'a std::sync::Arc<Store>,
    account: &'a Account,
    head: &'a Parts,
}

pub(super) async fn route(gateway: &Gateway, head: Parts, body: Incoming) -> Answer {
    if gateway.proxy.is_draining() {
        return Err(Rejection::Draining.into());
    }
    let (account, _place) = (gateway.tenants.of(&head.headers)?, gateway.proxy.open_request()?);
    let caller = Caller { gateway, store: gateway.store()?, account: &account, head: &head };
    let segments: Vec<&str> = head.uri.path().trim_end_matches('/').split('/').skip(2).collect();
    match (&head.method, &segments[..]) {
        (&Method::POST, ["files"]) => files::upload(&caller, body).await,
        (&Method::GET, ["files"]) => files::list(&caller).await,
        (&Method::GET, ["files", id]) => files::describe(&caller, id).await,
        (&Method::GET, ["files", id, "content"]) => files::download(&caller, id).await,
        (&Method::DELETE, ["files", id]) => files::delete(&caller, id).await,
        (&Method::POST, ["batches"]) => {
            batches::create(&caller, gateway.proxy.receive(&head, body).await?.body()).await
        }
        (&Method::GET, ["batches"]) => batches::list(&caller).await,
        (&Method::GET, ["batches", id]) => batches::describe(&caller, id).await,
        (&Method::POST, ["batches", id, "cancel"]) => batches::cancel(&caller, id).await,
        (&Method::GET, ["deferred", id]) => requests::poll(&caller, id).await,
        _ => Err(ApiError::NotFound),
    }
}

impl Caller<'_> {
    /// Stores a job, or finds the one that its `Idempotency-Key` has made before.
    async fn submit(&self, id: &str, record: &Record, input: Input<'_>) -> Result<Job, ApiError> {
        let submission = Submission {
            id,
            owner: &self.account.owner,
            most_bytes: self.account.settings.stored_bytes,
            window: WINDOW,
            retention: self.gateway.settings.retention(),
            idempotency_key: self.head.headers.get("idempotency-key").map(http::HeaderValue::as_bytes),
            record: &records::encode(record),
            input,
        };
        let job = self.store.submit(submission).await?.ok_or(ApiError::NotFound)?;
        let is_same_call = records::decode::<Record>(&job.record)?.fingerprint == record.fingerprint;
        if is_same_call { Ok(job) } else { Err(ApiError::KeyReused) }
    }

    async fn job(&self, kind: &str, id: &str) -> Result<Job, ApiError> {
        if !super::store::is_id(kind, id) {
            return Err(ApiError::NotFound);
        }
        self.store.job(&self.account.owner, id).await?.ok_or(ApiError::NotFound)
    }

    fn query(&self) -> Result<HashMap<String, String>, ApiError> {
        let query = axum::extract::Query::try_from_uri(&self.head.uri);
        query.map(|query| query.0).map_err(|_| ApiError::invalid("The query cannot be read."))
    }

    /// By the query's `order`, `after` and `limit`. `ids` are newest first.
    fn page(&self, mut ids: Vec<String>, usual_length: usize) -> Result<Page, ApiError> {
        let query = self.query()?;
        let length = query.get("limit").map_or(Some(usual_length), |limit| limit.parse().ok());
        let length = length.filter(|length| (1..=LONGEST_PAGE).contains(length));
        let length = length.ok_or_else(|| ApiError::Invalid(format!("limit must be from 1 to {LONGEST_PAGE}.")))?;
        let is_ascending = query.get("order").is_some_and(|order| order == "asc");
        if is_ascending {
            ids.reverse();
        }
        // By order and not by place, since that one may have been deleted meanwhile.
        ids.retain(|id| query.get("after").is_none_or(|after| id != after && (id > after) == is_ascending));
        Ok(Page { ids: ids.into_iter(), length, items: Vec::new() })
    }
}

/// One page of a list, as it is filled.
struct Page {
    ids: std::vec::IntoIter<String>,
    length: usize,
    items: Vec<Value>,
}

impl Page {
    fn next_id(&mut self) -> Option<String> {
        (self.items.len() < self.length).then(|| self.ids.next()).flatten()
    }

    fn add(&mut self, item: Option<Value>) {
        self.items.extend(item);
    }

    fn into_reply(self) -> Response<Reply> {
        let [first, last] = [self.items.first(), self.items.last()].map(|item| item.map(|item| &item["id"]));
        let has_more = self.ids.len() > 0;
        json_reply(
            &json!({"object": "list", "data": self.items, "first_id": first, "last_id": last, "has_more": has_more}),
        )
    }
}

fn json_reply(value: &Value) -> Response<Reply> {
    Reply::own(StatusCode::OK, "application/json", value.to_string())
}
