//! What a model server's forward pass costs, and what limits its batch.

use super::MeanLength;

/// vLLM's default for `max_num_batched_tokens` on large GPUs.
const USUAL_PREFILL_TOKENS: u32 = 8192;
/// In a generic engine, a token of the prompt takes this share of the time of a token of the answer.
const GENERIC_PROMPT_COST: f64 = 0.02;

/// A pass writes one token for each running request, and reads waiting prompts up to a budget. Times are seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Engine {
    /// What every pass takes, to read the weights. Above zero.
    pub per_pass: f64,
    pub per_prompt_token: f64,
    /// For each request in the pass.
    pub per_request: f64,
    /// For each token in the KV cache, which attention reads.
    pub per_cached_token: f64,
    /// A request starts only once its prompt and its answer fit. `None` for a cache that never fills.
    pub cache_tokens: Option<u64>,
    pub max_requests: u32,
    /// The most prompt tokens that one pass reads.
    pub prefill_tokens: u32,
}

impl Engine {
    /// Every pass takes the same time, whatever is in it.
    pub fn flat(per_pass: f64, max_requests: u32) -> Self {
        Self {
            per_pass,
            per_prompt_token: 0.0,
            per_request: 0.0,
            per_cached_token: 0.0,
            cache_tokens: None,
            max_requests,
            prefill_tokens: USUAL_PREFILL_TOKENS,
        }
    }

    /// For a replica of which only these two figures are known. A full batch decodes at about half speed.
    pub fn generic(max_requests: u32, requests_per_second: f64, length: MeanLength) -> Self {
        let slots = f64::from(max_requests);
        let shape = Self {
            per_request: 0.5 / slots,
            per_prompt_token: GENERIC_PROMPT_COST / slots,
            ..Self::flat(0.5, max_requests)
        };
        shape.times_as_fast(requests_per_second / shape.capacity(length))
    }

    pub fn times_as_fast(self, factor: f64) -> Self {
        Self {
            per_pass: self.per_pass / factor,
            per_prompt_token: self.per_prompt_token / factor,
            per_request: self.per_request / factor,
            per_cached_token: self.per_cached_token / factor,
            ..self
        }
    }

    /// How many requests of this length run at once.
    pub fn full_batch(&self, length: MeanLength) -> f64 {
        let fitting = self.cache_tokens.map_or(f64::INFINITY, |cache| cache as f64 / (length.input + length.output));
        fitting.clamp(1.0, self.max_requests.into())
    }

    /// The requests a second that a full replica completes, were they all of this length. Where the cache counts,
    /// a mix of lengths with this mean gives somewhat less.
    pub fn capacity(&self, length: MeanLength) -> f64 {
        let cached = length.input + length.output / 2.0;
        let per_output_token =
            self.per_pass / self.full_batch(length) + self.per_request + self.per_cached_token * cached;
        (self.per_prompt_token * length.input + per_output_token * length.output.max(1.0)).recip()
    }

    pub(super) fn pass_seconds(&self, prompt_tokens: u32, requests: usize, cached_tokens: u64) -> f64 {
        self.per_pass
            + self.per_prompt_token * f64::from(prompt_tokens)
            + self.per_request * requests as f64
            + self.per_cached_token * cached_tokens as f64
    }
}
