//! The lines of a batch's input file.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::records::LineError;

pub(super) const MOST_REQUESTS: usize = 50_000;
const LONGEST_ID: usize = 256;
const LONGEST_URL: usize = 256;
const MOST_ERRORS: usize = 100;

#[derive(Deserialize)]
#[serde(expecting = "an object with custom_id, method, url and body")]
pub(super) struct Line<'a> {
    pub custom_id: String,
    method: String,
    url: String,
    #[serde(borrow)]
    pub body: &'a RawValue,
}

/// Without what an editor may have put around a line.
pub(super) fn content(part: &[u8]) -> &[u8] {
    part.strip_prefix("\u{feff}".as_bytes()).unwrap_or(part).trim_ascii()
}

impl<'a> Line<'a> {
    pub fn parse(part: &'a [u8]) -> Result<Self, String> {
        let is_text = |text: &&str| !text.contains('\0');
        let text = str::from_utf8(content(part))
            .ok()
            .filter(is_text)
            .ok_or("It is not UTF-8 text; save the file as UTF-8.")?;
        serde_json::from_str(text).map_err(|error| {
            // The line's own number is given beside this.
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&message[..], |(cause, _)| cause);
            format!("It is not one request in JSON: {cause:.200}, at column {}.", error.column())
        })
    }
}

/// A batch names a path of the model's API on the replicas, and nothing else.
pub(super) fn is_api_path(url: &str) -> bool {
    let is_plain = |segment: &str| {
        !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    };
    url.len() <= LONGEST_URL && url.strip_prefix("/v1/").is_some_and(|rest| rest.split('/').all(is_plain))
}

/// Checks each line as a file is uploaded.
#[derive(Default)]
pub(super) struct Checker {
    pub requests: usize,
    pub custom_ids: Vec<String>,
    pub urls: Vec<(usize, String)>,
    pub errors: Vec<LineError>,
    first_lines: HashMap<String, usize>,
}

impl Checker {
    pub fn check(&mut self, number: usize, part: &[u8]) {
        self.requests += 1;
        if let Err((code, message)) = self.accept(number, part)
            && self.errors.len() < MOST_ERRORS
        {
            self.errors.push(LineError { line: Some(number), code: code.to_owned(), message });
        }
    }

    fn accept(&mut self, number: usize, part: &[u8]) -> Result<(), (&'static str, String)> {
        #[derive(Deserialize)]
        struct Streaming {
            stream: Option<bool>,
        }
        let line = Line::parse(part).map_err(|message| ("invalid_json_line", message))?;
        if !line.method.eq_ignore_ascii_case("POST") {
            return Err(("invalid_method", "method must be POST.".to_owned()));
        }
        if !is_api_path(&line.url) {
            return Err(("invalid_url", "url must be a path under /v1/, such as /v1/chat/completions.".to_owned()));
        }
        let body = serde_json::from_str::<Streaming>(line.body.get()).ok().filter(|_| line.body.get().starts_with('{'));
        if body.is_none_or(|body| body.stream == Some(true)) {
            return Err(("invalid_request", "body must be an object that does not ask for a stream.".to_owned()));
        }
        if !(1..=LONGEST_ID).contains(&line.custom_id.len()) {
            return Err(("invalid_custom_id", format!("custom_id must be 1 to {LONGEST_ID} bytes.")));
        }
        let first = *self.first_lines.entry(line.custom_id.clone()).or_insert(number);
        if first != number {
            return Err(("duplicate_custom_id", format!("Line {first} has the same custom_id.")));
        }
        if self.urls.len() < 2 && self.urls.iter().all(|(_, url)| *url != line.url) {
            self.urls.push((number, line.url));
        }
        self.custom_ids.push(line.custom_id);
        Ok(())
    }
}
