//! Counting a request's tokens from its answer as that passes, and changing nothing in it.

use std::{
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, Response, header::CONTENT_TYPE};
use http_body::{Body, Frame, SizeHint};
use memchr::{memchr_iter, memmem};
use serde::Deserialize;

use super::{cache::Filling, tenants::Account};
use crate::proxy::{Call, CutShort, Reply};

/// About what English takes.
const BYTES_PER_TOKEN: usize = 4;
/// Every engine puts `usage` this near the end of its answer.
const TAIL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Count {
    pub value: u64,
    pub is_estimate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tokens {
    pub input: Count,
    pub output: Count,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.value + self.output.value
    }
}

pub(super) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

pub(super) fn estimate_prompt(call: &Call) -> u64 {
    let is_list_of_tokens = call.prompt.trim_start_matches(['[', ' ']).starts_with(|c: char| c.is_ascii_digit());
    if is_list_of_tokens {
        memchr_iter(b',', call.prompt.as_bytes()).count() as u64 + 1
    } else {
        tokens_in(call.prompt.len())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Usage {
    #[serde(alias = "input_tokens")]
    prompt_tokens: Option<u64>,
    #[serde(alias = "output_tokens")]
    completion_tokens: Option<u64>,
}

/// What has been seen of an answer.
#[derive(Default)]
pub(super) struct Tally {
    is_stream: bool,
    /// A stream's events, which hold about a token each.
    events: u64,
    is_within_a_line: bool,
    tail: Vec<u8>,
}

impl Tally {
    pub fn begin(headers: &HeaderMap) -> Self {
        let is_stream = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        Self { is_stream, ..Self::default() }
    }

    pub fn see(&mut self, data: &[u8]) {
        if self.is_stream && !data.is_empty() {
            let first = (!self.is_within_a_line).then_some(0);
            let line_starts = first.into_iter().chain(memchr_iter(b'\n', data).map(|end| end + 1));
            // Of the fields of an event, only `data` begins so.
            self.events += line_starts.filter(|start| data.get(*start) == Some(&b'd')).count() as u64;
            self.is_within_a_line = !data.ends_with(b"\n");
        }
        if self.tail.len() > TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
        self.tail.extend_from_slice(&data[data.len().saturating_sub(TAIL_BYTES)..]);
    }

    /// What the engine reported, or else an estimate.
    pub fn tokens(&self, estimated_prompt: u64) -> Tokens {
        let usage = self.usage().unwrap_or_default();
        let events = self.events.saturating_sub(self.tail.trim_ascii_end().ends_with(b"[DONE]").into());
        let count = |reported: Option<u64>, estimate: u64| Count {
            // No answer is this long, and a sum of them must not overflow.
            value: reported.unwrap_or(estimate).min(u32::MAX.into()),
            is_estimate: reported.is_none(),
        };
        Tokens { input: count(usage.prompt_tokens, estimated_prompt), output: count(usage.completion_tokens, events) }
    }

    /// Quotes in a JSON string are escaped, so no generated text can pass for this key.
    fn usage(&self) -> Option<Usage> {
        const KEY: &[u8] = br#""usage":"#;
        static FINDER: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(KEY));
        // Only the search forwards is vectorised.
        let value = &self.tail[FINDER.find_iter(&self.tail).last()? + KEY.len()..];
        Usage::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok()
    }
}

/// Charges its tenant when dropped, however the request ended.
pub(super) struct Meter {
    pub account: Arc<Account>,
    admitted_with: u64,
    /// Set while a replica may be working on the request, and kept unless that ends in an error.
    work: Option<(u64, Tally)>,
    pub filling: Option<Box<Filling>>,
}

impl Meter {
    pub fn new(account: Arc<Account>, admitted_with: u64) -> Self {
        Self { account, admitted_with, work: None, filling: None }
    }

    pub fn begin_work(&mut self, estimated_prompt: u64) {
        self.account.metrics.live.inc();
        self.work = Some((estimated_prompt, Tally::default()));
    }

    pub fn waive(&mut self) {
        (self.work, self.filling) = (None, None);
    }

    pub fn follow(mut self, response: Response<Reply>) -> Response<Metered> {
        if response.status().as_u16() >= 400 {
            self.waive();
        }
        if let Some((_, tally)) = &mut self.work {
            *tally = Tally::begin(response.headers());
        }
        self.filling = self.filling.take().filter(|_| Filling::is_fit(&response));
        response.map(|reply| Metered { reply, meter: Some(self) })
    }

    fn see(&mut self, data: Option<&Bytes>, is_whole: bool) {
        if let Some((data, (_, tally))) = data.zip(self.work.as_mut()) {
            tally.see(data);
            self.filling.take_if(|filling| !filling.add(data));
        }
        if let Some(filling) = self.filling.take_if(|_| is_whole) {
            filling.finish();
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let tokens = self.work.as_ref().map(|(prompt, tally)| tally.tokens(*prompt)).unwrap_or_default();
        self.account.count(tokens);
        self.account.quota().end(self.admitted_with, tokens.total());
    }
}

/// The body of any response that the gateway sends.
pub(super) struct Metered {
    reply: Reply,
    meter: Option<Meter>,
}

impl Metered {
    pub fn free(response: Response<Reply>) -> Response<Self> {
        response.map(|reply| Self { reply, meter: None })
    }
}

impl Body for Metered {
    type Data = Bytes;
    type Error = CutShort;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, CutShort>>> {
        let Self { reply, meter } = self.get_mut();
        let frame = ready!(Pin::new(&mut *reply).poll_frame(context));
        match (meter, &frame) {
            (Some(meter), Some(Ok(frame))) => meter.see(frame.data_ref(), reply.is_end_stream()),
            (Some(meter), None) => meter.see(None, true),
            _ => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.reply.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.reply.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_counts_the_same_however_it_is_cut_and_its_text_cannot_pass_for_usage() {
        let event = r#"data: {"text":"\"usage\":{\"prompt_tokens\":1}\ndata:"}"#.to_owned() + "\r\n\r\n";
        let without_usage = event.repeat(100) + "data: [DONE]\n\n";
        let with_usage = event.repeat(100) + r#"data: {"usage": {"prompt_tokens":7,"completion_tokens":300}}"# + "\n\n";
        for (answer, expected) in [(without_usage, [(50, true), (100, true)]), (with_usage, [(7, false), (300, false)])]
        {
            for size in [1, 7, 1000, 100_000] {
                let mut tally = Tally { is_stream: true, ..Tally::default() };
                answer.as_bytes().chunks(size).for_each(|piece| tally.see(piece));
                let Tokens { input, output } = tally.tokens(50);
                assert_eq!([input, output].map(|count| (count.value, count.is_estimate)), expected, "{size}");
            }
        }
    }
}
