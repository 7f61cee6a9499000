//! The Files API, for batches' inputs and outputs. No file is ever whole in memory.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Response, header::CONTENT_TYPE};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use multer::{Constraints, Field, Multipart, SizeLimit};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use super::{
    Answer, Caller, LONGEST_PAGE, json_reply,
    lines::{self, Checker, MOST_REQUESTS},
    outputs::{self, Output},
    records::{self, FILE, FileRecord},
};
use crate::{
    gateway::{
        error::ApiError,
        store::{FileWriter, StoreError, is_id, new_id},
    },
    proxy::{CutShort, Rejection, Reply},
};

const MOST_FILE_BYTES: u64 = 200 << 20;
/// For the form's other fields and its boundaries.
const MOST_FORM_BYTES: u64 = 64 << 10;
const LONGEST_FILENAME: usize = 255;
/// About how much of a file is read from the store at once.
const BYTES_A_READ: usize = 512 << 10;

pub(super) async fn upload(caller: &Caller<'_>, body: Incoming) -> Answer {
    let (store, account, id) = (caller.store, caller.account, new_id(FILE));
    if body.size_hint().lower() > MOST_FILE_BYTES + MOST_FORM_BYTES {
        return Err(too_large());
    }
    let content_type = caller.head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = content_type.and_then(|value| multer::parse_boundary(value).ok());
    let boundary = boundary.ok_or_else(|| ApiError::invalid("Send the file as multipart/form-data."))?;
    let _turn = caller.gateway.uploads.try_acquire().map_err(|_| Rejection::TooManyUploads)?;
    account.admit(0)?;

    let limits = SizeLimit::new().whole_stream(MOST_FILE_BYTES + MOST_FORM_BYTES).per_field(MOST_FORM_BYTES);
    let constraints = Constraints::new().size_limit(limits.for_field("file", MOST_FILE_BYTES));
    let form = Multipart::with_constraints(body.into_data_stream(), boundary, constraints);
    let retention = caller.gateway.settings.retention();
    let mut writer = store.write_file(&account.owner, account.settings.stored_bytes, &id, retention).await?;
    match read_form(caller, form, &mut writer).await {
        Ok(record) => Ok(json_reply(&describe_input(&id, &record, writer.expires))),
        Err(error) => {
            // What cannot be deleted now expires.
            let _deleted = store.delete_file(&account.owner, &id).await;
            Err(error)
        }
    }
}

async fn read_form(
    caller: &Caller<'_>,
    mut form: Multipart<'_>,
    writer: &mut FileWriter<'_>,
) -> Result<FileRecord, ApiError> {
    let (mut purpose, mut file) = (None, None);
    while let Some(field) = patiently(caller, form.next_field()).await? {
        match field.name() {
            Some("purpose") => purpose = Some(patiently(caller, field.text()).await?),
            Some("file") if file.is_none() => file = Some(read_file(caller, field, writer).await?),
            Some("file") => return Err(ApiError::invalid("Send one file at a time.")),
            _ => {}
        }
    }
    if purpose.as_deref() != Some("batch") {
        return Err(ApiError::invalid("purpose must be batch."));
    }
    let (record, custom_ids) = file.ok_or_else(|| ApiError::invalid("The form has no field named file."))?;
    writer.finish(&records::encode(&record), &records::encode(&custom_ids)).await?;
    Ok(record)
}

/// Each part is a request's line with the blank lines before it, so that the parts add up to the very file.
async fn read_file(
    caller: &Caller<'_>,
    mut field: Field<'_>,
    writer: &mut FileWriter<'_>,
) -> Result<(FileRecord, Vec<String>), ApiError> {
    let filename = field.file_name().unwrap_or("batch.jsonl").chars().take(LONGEST_FILENAME).collect();
    let most_line_bytes = caller.gateway.proxy.config.max_body_bytes;
    let (mut checker, mut part, mut number, mut bytes) = (Checker::default(), Vec::new(), 1, 0);
    while let Some(chunk) = patiently(caller, field.chunk()).await? {
        bytes += chunk.len();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            part.extend_from_slice(piece);
            if part.len() > most_line_bytes {
                return Err(ApiError::TooLarge(format!("Line {number} is over the limit of {most_line_bytes} bytes.")));
            }
            if piece.ends_with(b"\n") {
                if has_request(&part) {
                    add_request(&mut checker, number, &part, writer).await?;
                    part.clear();
                }
                number += 1;
            }
        }
    }
    if has_request(&part) {
        add_request(&mut checker, number, &part, writer).await?;
    } else if !part.is_empty() {
        writer.add(&part).await?;
    }
    let Checker { requests, custom_ids, urls, errors, .. } = checker;
    Ok((
        FileRecord { filename, created: writer.created, bytes, parts: writer.parts(), requests, urls, errors },
        custom_ids,
    ))
}

/// Only the last line of a part can hold one, and to look no further keeps a file of blank lines cheap.
fn has_request(part: &[u8]) -> bool {
    let last_line = part.strip_suffix(b"\n").unwrap_or(part).rsplit(|byte| *byte == b'\n').next();
    !lines::content(last_line.unwrap_or_default()).is_empty()
}

async fn add_request(
    checker: &mut Checker,
    number: usize,
    part: &[u8],
    writer: &mut FileWriter<'_>,
) -> Result<(), ApiError> {
    if checker.requests == MOST_REQUESTS {
        return Err(ApiError::TooLarge(format!(
            "Line {number} is past the limit of {MOST_REQUESTS} requests in a file."
        )));
    }
    checker.check(number, part);
    Ok(writer.add(part).await?)
}

async fn patiently<T>(caller: &Caller<'_>, reading: impl Future<Output = multer::Result<T>>) -> Result<T, ApiError> {
    match timeout(caller.gateway.proxy.config.client_timeout, reading).await {
        Ok(Ok(read)) => Ok(read),
        Ok(Err(multer::Error::FieldSizeExceeded { .. } | multer::Error::StreamSizeExceeded { .. })) => Err(too_large()),
        Ok(Err(_)) => Err(Rejection::BodyBroken.into()),
        Err(_) => Err(Rejection::BodyTimedOut.into()),
    }
}

fn too_large() -> ApiError {
    ApiError::TooLarge(format!("The file is over the limit of {MOST_FILE_BYTES} bytes."))
}

pub(super) async fn find_input(caller: &Caller<'_>, id: &str) -> Result<Option<(FileRecord, i64)>, ApiError> {
    if !is_id(FILE, id) {
        return Ok(None);
    }
    let Some(file) = caller.store.file(&caller.account.owner, id).await? else { return Ok(None) };
    Ok(Some((records::decode(&file.record)?, file.expires)))
}

fn describe_input(id: &str, record: &FileRecord, expires: i64) -> Value {
    file_object(id, "batch", &record.filename, record.bytes, record.created..expires)
}

pub(super) fn file_object(id: &str, purpose: &str, filename: &str, bytes: usize, life: Range<i64>) -> Value {
    json!({
        "id": id, "object": "file", "purpose": purpose, "filename": filename, "bytes": bytes,
        "created_at": life.start, "expires_at": life.end, "status": "processed",
    })
}

async fn find(caller: &Caller<'_>, id: &str) -> Result<Option<Value>, ApiError> {
    match find_input(caller, id).await? {
        Some((record, expires)) => Ok(Some(describe_input(id, &record, expires))),
        None => Ok(Output::find(caller, id).await?.map(|output| output.describe())),
    }
}

pub(super) async fn describe(caller: &Caller<'_>, id: &str) -> Answer {
    Ok(json_reply(&find(caller, id).await?.ok_or(ApiError::NotFound)?))
}

pub(super) async fn list(caller: &Caller<'_>) -> Answer {
    let (store, owner) = (caller.store, &caller.account.owner);
    let mut ids = store.list(owner, "files").await?;
    ids.extend(store.list(owner, "batches").await?.iter().flat_map(|batch| outputs::ids_of(batch)));
    ids.sort_unstable_by(|a, b| b.cmp(a));
    let purpose = caller.query()?.remove("purpose");
    let has_purpose = |file: &Value| purpose.as_ref().is_none_or(|purpose| file["purpose"] == *purpose);
    let mut page = caller.page(ids, LONGEST_PAGE)?;
    while let Some(id) = page.next_id() {
        page.add(find(caller, &id).await?.filter(has_purpose));
    }
    Ok(page.into_reply())
}

pub(super) async fn delete(caller: &Caller<'_>, id: &str) -> Answer {
    if let Some(output) = Output::find(caller, id).await? {
        caller.store.delete_answers(&output.job, output.outcome).await?;
    } else if find_input(caller, id).await?.is_none() {
        return Err(ApiError::NotFound);
    } else if !caller.store.delete_file(&caller.account.owner, id).await? {
        return Err(ApiError::Conflict("A batch still reads this file; cancel it first."));
    }
    Ok(json_reply(&json!({"id": id, "object": "file", "deleted": true})))
}

pub(super) async fn download(caller: &Caller<'_>, id: &str) -> Answer {
    let (store, owner) = (Arc::clone(caller.store), caller.account.owner.clone());
    if let Some(output) = Output::find(caller, id).await? {
        let (count, bytes) = (output.job.total, output.stored_bytes());
        let reader = Arc::new(output.into_reader(store, owner).await?);
        return stream(caller, count, bytes, move |range| Arc::clone(&reader).read(range));
    }
    let (record, _) = find_input(caller, id).await?.ok_or(ApiError::NotFound)?;
    let id = id.to_owned();
    stream(caller, record.parts, record.bytes, move |range| {
        let (store, owner, id) = (Arc::clone(&store), owner.clone(), id.clone());
        async move {
            let parts: Option<Vec<_>> = store.parts(&owner, &id, range).await?.into_iter().collect();
            parts.map(|parts| parts.concat()).ok_or(StoreError::Unreadable)
        }
    })
}

/// Sends `count` parts of about `bytes` in all, a few at a time. A fault breaks the response off, so that it cannot
/// pass for a whole file.
fn stream<F>(
    caller: &Caller<'_>,
    count: usize,
    bytes: usize,
    read: impl Fn(Range<usize>) -> F + Send + 'static,
) -> Answer
where
    F: Future<Output = Result<Vec<u8>, StoreError>> + Send,
{
    let place = caller.gateway.proxy.open_request()?;
    let (step, patience) =
        ((BYTES_A_READ * count / bytes.max(1)).clamp(1, 1000), caller.gateway.proxy.config.client_timeout);
    let (sender, frames) = mpsc::channel(1);
    tokio::spawn(async move {
        for first in (0..count).step_by(step) {
            let frame = read(first..count.min(first + step)).await.map(|data| Frame::data(Bytes::from(data)));
            if sender.send_timeout(Some(frame.map_err(|_| CutShort)), patience).await.is_err() {
                return;
            }
        }
        let _has_left = sender.send_timeout(None, patience).await;
        drop(place);
    });
    let mut response = Response::new(Reply::Pumped(frames));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    Ok(response)
}
