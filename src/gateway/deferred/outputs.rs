//! A batch's output file and error file, which are its answers in the order of the input.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};

use super::{
    Caller,
    files::file_object,
    records::{self, BATCH, FILE, Record},
};
use crate::gateway::{
    error::ApiError,
    store::{Job, Outcome, Owner, State, Store, StoreError, is_id},
};

fn ending(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Completed => "-output",
        Outcome::Failed => "-errors",
    }
}

fn id_of(batch: &str, outcome: Outcome) -> String {
    format!("{FILE}{}{}", batch.trim_start_matches(BATCH), ending(outcome))
}

/// Whether or not they exist.
pub(super) fn ids_of(batch: &str) -> [String; 2] {
    Outcome::ALL.map(|outcome| id_of(batch, outcome))
}

/// `None` until the batch has ended, and for a file that would be empty.
pub(super) fn id_if_any(job: &Job, outcome: Outcome) -> Option<String> {
    let completed = job.answers(Outcome::Completed).count;
    let lines = if outcome == Outcome::Completed { completed } else { job.total - completed };
    (job.state != State::Open && lines > 0).then(|| id_of(&job.id, outcome))
}

pub(super) fn answered_line(batch: &str, index: usize, custom_id: &str, response: &Response<Bytes>) -> Vec<u8> {
    let text = || Value::from(String::from_utf8_lossy(response.body()));
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_else(|_| text());
    let response =
        json!({"status_code": response.status().as_u16(), "request_id": line_id(batch, index), "body": body});
    line(batch, index, custom_id, &response, &Value::Null)
}

fn line(batch: &str, index: usize, custom_id: &str, response: &Value, error: &Value) -> Vec<u8> {
    let line = json!({"id": line_id(batch, index), "custom_id": custom_id, "response": response, "error": error});
    format!("{line}\n").into_bytes()
}

fn line_id(batch: &str, index: usize) -> String {
    format!("batch_req_{}_{index}", batch.trim_start_matches(BATCH))
}

pub(super) struct Output {
    pub job: Job,
    pub outcome: Outcome,
}

impl Output {
    pub async fn find(caller: &Caller<'_>, id: &str) -> Result<Option<Self>, ApiError> {
        let of_outcome = |outcome: Outcome| {
            let batch = format!("{BATCH}{}", id.strip_prefix(FILE)?.strip_suffix(ending(outcome))?);
            is_id(BATCH, &batch).then_some((batch, outcome))
        };
        let Some((batch, outcome)) = Outcome::ALL.into_iter().find_map(of_outcome) else { return Ok(None) };
        let job = caller.store.job(&caller.account.owner, &batch).await?;
        let exists = |job: &Job| id_if_any(job, outcome).is_some() && !job.answers(outcome).are_deleted;
        Ok(job.filter(exists).map(|job| Self { job, outcome }))
    }

    pub fn describe(&self) -> Value {
        let Self { job, outcome } = self;
        let filename = format!("{}{}.jsonl", job.id, ending(*outcome));
        file_object(
            &id_of(&job.id, *outcome),
            "batch_output",
            &filename,
            job.answers(*outcome).bytes,
            job.ended..job.expires,
        )
    }

    pub fn stored_bytes(&self) -> usize {
        Outcome::ALL.into_iter().map(|outcome| self.job.answers(outcome).bytes).sum()
    }

    pub async fn into_reader(self, store: Arc<Store>, owner: Owner) -> Result<Reader, StoreError> {
        let mut custom_ids = Vec::new();
        if self.outcome == Outcome::Failed && self.job.state != State::Done {
            let batch = records::decode::<Record>(&self.job.record)?.batch.ok_or(StoreError::Unreadable)?;
            custom_ids = records::decode(&store.custom_ids(&owner, &self.job.id, &batch.input_file_id).await?)?;
        }
        Ok(Reader { output: self, store, owner, custom_ids })
    }
}

pub(super) struct Reader {
    output: Output,
    store: Arc<Store>,
    owner: Owner,
    /// Read only where requests that never ran are to be listed.
    custom_ids: Vec<String>,
}

impl Reader {
    pub async fn read(self: Arc<Self>, range: Range<usize>) -> Result<Vec<u8>, StoreError> {
        let Output { job, outcome } = &self.output;
        let mut lines = self.store.answers(&self.owner, &job.id, *outcome, range.clone()).await?;
        let answered = self.store.answered(job, range.clone()).await?;
        for ((index, found), is_answered) in range.zip(&mut lines).zip(answered) {
            if let Some(custom_id) = self.custom_ids.get(index).filter(|_| !is_answered) {
                *found = Some(line(&job.id, index, custom_id, &Value::Null, &why_unanswered(job.state)));
            }
        }
        // Answers that were deleted or expired during the download must not pass for requests that had none.
        if self.store.job(&self.owner, &job.id).await?.is_none_or(|job| job.answers(*outcome).are_deleted) {
            return Err(StoreError::Unreadable);
        }
        Ok(lines.into_iter().flatten().collect::<Vec<_>>().concat())
    }
}

fn why_unanswered(state: State) -> Value {
    if state == State::Cancelled {
        json!({"code": "batch_cancelled", "message": "The batch was cancelled before this request had an answer."})
    } else {
        json!({"code": "batch_expired", "message": "The batch's deadline passed before this request had an answer."})
    }
}
