//! The Batch API.

use std::collections::BTreeMap;

use http::{
    HeaderMap, HeaderValue,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Caller, files, json_reply,
    lines::is_api_path,
    outputs,
    records::{self, BATCH, BatchRecord, FileRecord, Headers, LineError, Record},
};
use crate::gateway::{
    error::ApiError,
    store::{Input, Job, Outcome, State, StoreError, new_id},
};

const MOST_CALL_BYTES: usize = 16 << 10;
const USUAL_PAGE: usize = 20;

#[derive(Deserialize)]
struct Creation {
    input_file_id: String,
    endpoint: String,
    completion_window: String,
    metadata: Option<BTreeMap<String, String>>,
}

pub(super) async fn create(caller: &Caller<'_>, body: &[u8]) -> Answer {
    if body.len() > MOST_CALL_BYTES {
        return Err(ApiError::TooLarge(format!("The call is over the limit of {MOST_CALL_BYTES} bytes.")));
    }
    let call: Creation = serde_json::from_slice(body).map_err(|error| ApiError::Invalid(format!("{error}.")))?;
    if call.completion_window != "24h" {
        return Err(ApiError::invalid("completion_window must be 24h."));
    }
    if !is_api_path(&call.endpoint) {
        return Err(ApiError::invalid("endpoint must be a path under /v1/, such as /v1/chat/completions."));
    }
    caller.store.check_writable()?;
    caller.account.admit(0)?;
    let (file, _) = files::find_input(caller, &call.input_file_id).await?.ok_or(ApiError::NotFound)?;
    let errors = errors_in(&file, &call.endpoint);
    let requests = if errors.is_empty() { file.requests } else { 0 };

    // The engine may ask each request for the key that the batch was made with.
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    headers.extend(caller.head.headers.get(AUTHORIZATION).map(|value| (AUTHORIZATION, value.clone())));
    let record = Record {
        tenant: caller.account.name.clone(),
        fingerprint: records::fingerprint("batches", body),
        method: "POST".to_owned(),
        target: call.endpoint,
        headers: Headers::of(&headers),
        batch: Some(BatchRecord { input_file_id: call.input_file_id.clone(), metadata: call.metadata, errors }),
    };
    let job = caller.submit(&new_id(BATCH), &record, Input::File { id: &call.input_file_id, requests }).await?;
    Ok(json_reply(&batch_object(&job)?))
}

fn errors_in(file: &FileRecord, endpoint: &str) -> Vec<LineError> {
    let error = |line, code: &str, message: String| LineError { line, code: code.to_owned(), message };
    let other_url = file.urls.iter().find(|(_, url)| url != endpoint);
    let mismatch = other_url.map(|(line, url)| {
        error(Some(*line), "mismatched_endpoint", format!("url is {url}, and the batch's endpoint is {endpoint}."))
    });
    let empty = (file.requests == 0).then(|| error(None, "empty_file", "The file holds no request.".to_owned()));
    let mut errors: Vec<LineError> = file.errors.iter().cloned().chain(mismatch).chain(empty).collect();
    errors.sort_by_key(|error| error.line);
    errors
}

pub(super) async fn describe(caller: &Caller<'_>, id: &str) -> Answer {
    Ok(json_reply(&batch_object(&caller.job(BATCH, id).await?)?))
}

pub(super) async fn list(caller: &Caller<'_>) -> Answer {
    let owner = &caller.account.owner;
    let mut page = caller.page(caller.store.list(owner, "batches").await?, USUAL_PAGE)?;
    while let Some(id) = page.next_id() {
        page.add(caller.store.job(owner, &id).await?.as_ref().map(batch_object).transpose()?);
    }
    Ok(page.into_reply())
}

pub(super) async fn cancel(caller: &Caller<'_>, id: &str) -> Answer {
    caller.store.cancel(&caller.job(BATCH, id).await?).await?;
    describe(caller, id).await
}

fn batch_object(job: &Job) -> Result<Value, StoreError> {
    let record: Record = records::decode(&job.record)?;
    let batch = record.batch.ok_or(StoreError::Unreadable)?;
    let status = match job.state {
        State::Open => "in_progress",
        State::Done => "completed",
        State::Cancelled => "cancelled",
        State::Expired => "expired",
        State::Invalid => "failed",
    };
    let ended_as = |state: State| (job.state == state).then_some(job.ended);
    let [completed, failed] = Outcome::ALL.map(|outcome| job.answers(outcome).count);
    Ok(json!({
        "id": job.id,
        "object": "batch",
        "endpoint": record.target,
        "input_file_id": batch.input_file_id,
        "completion_window": "24h",
        "status": status,
        "output_file_id": outputs::id_if_any(job, Outcome::Completed),
        "error_file_id": outputs::id_if_any(job, Outcome::Failed),
        "errors": (!batch.errors.is_empty()).then(|| json!({"object": "list", "data": batch.errors})),
        "request_counts": {"total": job.total, "completed": completed, "failed": failed},
        "metadata": batch.metadata,
        "created_at": job.created,
        "in_progress_at": (job.state != State::Invalid).then_some(job.created),
        "expires_at": job.deadline,
        "finalizing_at": ended_as(State::Done),
        "completed_at": ended_as(State::Done),
        "failed_at": ended_as(State::Invalid),
        "expired_at": ended_as(State::Expired),
        "cancelling_at": ended_as(State::Cancelled),
        "cancelled_at": ended_as(State::Cancelled),
    }))
}
