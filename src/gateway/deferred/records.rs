//! What is stored about a file, a job and an answer. These are part of the stored format: a field may be added, with a default.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::gateway::store::StoreError;

pub(super) const FILE: &str = "file-";
pub(super) const BATCH: &str = "batch_";
pub(super) const REQUEST: &str = "request_";

#[derive(Serialize, Deserialize)]
pub(super) struct FileRecord {
    pub filename: String,
    pub created: i64,
    pub bytes: usize,
    pub parts: usize,
    /// The first parts are one each. A last one may hold only blank lines.
    pub requests: usize,
    /// The first line with each `url`. Two are enough to show that they differ.
    pub urls: Vec<(usize, String)>,
    pub errors: Vec<LineError>,
}

/// In the shape of the Batch API.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LineError {
    pub line: Option<usize>,
    pub code: String,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub tenant: String,
    /// Tells a repeat of a call from another call with the same idempotency key.
    pub fingerprint: String,
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: Headers,
    /// `None` for a single request.
    pub batch: Option<BatchRecord>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct BatchRecord {
    pub input_file_id: String,
    pub metadata: Option<BTreeMap<String, String>>,
    pub errors: Vec<LineError>,
}

/// A single request's answer is this, a newline, and its body. A batch's is its line of the output file.
#[derive(Serialize, Deserialize)]
pub(super) struct AnswerHead {
    pub status: u16,
    pub headers: Headers,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Headers(Vec<(String, String)>);

impl Headers {
    pub fn of(headers: &HeaderMap) -> Self {
        let as_text = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Self(headers.iter().map(as_text).collect())
    }

    pub fn to_map(&self) -> HeaderMap {
        let parse = |(name, value): &(String, String)| {
            Some((name.parse().ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
        };
        self.0.iter().filter_map(parse).collect()
    }
}

pub(super) fn fingerprint(target: &str, body: &[u8]) -> String {
    hex::encode(Sha256::new().chain_update(target).chain_update(" ").chain_update(body).finalize())
}

pub(super) fn encode(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("a record has only text for keys")
}

pub(super) fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(stored).map_err(|_| StoreError::Unreadable)
}
