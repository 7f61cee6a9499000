//! What an engine that batches can serve.
//!
//! Each step of such an engine writes a token for every running request. A step has a fixed cost, and each token read,
//! written or held in the cache adds to it. Those additions take a share of every second, and the steps get the rest:
//!
//! ```text
//! time between tokens = step / (1 - share of the second that tokens take)
//! ```
//!
//! An engine that counts no tokens fits the same law, with a whole request as its one step.

use serde::{Deserialize, Serialize};

use crate::measure::Lengths;

/// Seconds of a replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    pub step: f64,
    pub per_input_token: f64,
    pub per_output_token: f64,
    /// For each token that a request holds, at each of its steps.
    pub per_cached_token: f64,
    /// What a token of its own prompt adds to a request's first step. It matters where batches are small.
    pub prefill_per_token: f64,
    pub counts_tokens: bool,
}

impl Pace {
    /// Tokens' costs over a step's, as is usual for a transformer on a GPU: reading the weights once takes as long as
    /// computing a few hundred tokens, or as reading a few hundred thousand from the cache.
    pub(super) const USUAL_RATIOS: [f64; 3] = [3e-3, 3e-3, 4e-6];

    pub(super) fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self {
            step: change(self.step),
            per_input_token: change(self.per_input_token),
            per_output_token: change(self.per_output_token),
            per_cached_token: change(self.per_cached_token),
            prefill_per_token: change(self.prefill_per_token),
            ..self
        }
    }

    pub(super) fn is_sound(self) -> bool {
        let costs = [self.per_input_token, self.per_output_token, self.per_cached_token, self.prefill_per_token];
        (1e-9..1e6).contains(&self.step) && costs.iter().all(|cost| (0.0..1e6).contains(cost))
    }

    fn counted(self, lengths: Lengths) -> Lengths {
        if self.counts_tokens { lengths } else { Lengths::UNCOUNTED }
    }

    /// What a request's tokens take, however large the batch.
    fn token_seconds(self, lengths: Lengths) -> f64 {
        let lengths = self.counted(lengths);
        let each_output = self.per_output_token + self.per_cached_token * lengths.context();
        self.per_input_token * lengths.input + each_output * lengths.output
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaModel {
    pub pace: Pace,
    pub most_requests: f64,
    /// The tokens that fit in the cache, where it is read.
    pub cache_tokens: Option<f64>,
}

impl ReplicaModel {
    /// Slots of one speed, for requests of one size.
    pub(super) fn unmeasured(most_requests: f64) -> Self {
        Self { pace: Pace { step: 1.0, ..Pace::default() }, most_requests, cache_tokens: None }
    }

    /// Weighs lengths against each other before any replica has been read. Its speed means nothing.
    pub fn usual() -> Self {
        let [per_input_token, per_output_token, per_cached_token] = Pace::USUAL_RATIOS;
        let pace = Pace {
            step: 1.0,
            per_input_token,
            per_output_token,
            per_cached_token,
            counts_tokens: true,
            ..Pace::default()
        };
        Self { pace, most_requests: 128.0, cache_tokens: None }
    }

    /// The same engine, as much faster or slower as it takes to serve `rate` when full.
    pub(super) fn with_rate(self, rate: f64, lengths: Lengths) -> Self {
        let slowdown = self.full_rate(lengths) / rate;
        Self { pace: self.pace.map(|seconds| seconds * slowdown), ..self }
    }

    /// The requests that a full replica runs.
    pub fn batch(&self, lengths: Lengths) -> f64 {
        // On average half a request's room is left over.
        let fitting = self.cache_tokens.map(|cache| cache / (lengths.input + lengths.output) - 0.5);
        fitting.unwrap_or(f64::INFINITY).min(self.most_requests).max(1.0)
    }

    /// Requests a second.
    pub fn full_rate(&self, lengths: Lengths) -> f64 {
        self.rate_at(self.batch(lengths), lengths)
    }

    /// Solves Little's law for the rate: `batch = rate * (prefill + steps / (1 - rate * tokens))`.
    pub(super) fn rate_at(&self, batch: f64, lengths: Lengths) -> f64 {
        let (prefill, tokens) = (self.prefill_seconds(lengths), self.pace.token_seconds(lengths));
        let sum = self.idle_service_seconds(lengths) + batch * tokens;
        2.0 * batch / (sum + (sum * sum - 4.0 * prefill * tokens * batch).max(0.0).sqrt())
    }

    /// The rate at which the mean time between tokens reaches `seconds`, were the batch unlimited. `None` if no load
    /// reaches it, or if an idle replica is already there.
    pub fn rate_within(&self, seconds: f64, lengths: Lengths) -> Option<f64> {
        let tokens = self.pace.token_seconds(lengths);
        let is_reached = self.pace.counts_tokens && tokens > 0.0 && seconds > self.idle_token_seconds(lengths);
        is_reached.then(|| (1.0 - self.pace.step / seconds) / tokens)
    }

    /// The requests that run at this rate, which must be one that the replica can serve.
    pub fn batch_at(&self, rate: f64, lengths: Lengths) -> f64 {
        let steps = self.pace.counted(lengths).output * self.pace.step;
        rate * (self.prefill_seconds(lengths) + steps * self.slowdown_at(rate, lengths))
    }

    /// How many times as long a step takes at this rate as on an idle replica.
    pub fn slowdown_at(&self, rate: f64, lengths: Lengths) -> f64 {
        (1.0 - rate * self.pace.token_seconds(lengths)).max(1e-3).recip()
    }

    pub fn idle_service_seconds(&self, lengths: Lengths) -> f64 {
        self.prefill_seconds(lengths) + self.pace.counted(lengths).output * self.pace.step
    }

    pub fn idle_first_token_seconds(&self, lengths: Lengths) -> f64 {
        if self.pace.counts_tokens { self.prefill_seconds(lengths) + self.pace.step } else { 0.0 }
    }

    pub fn idle_token_seconds(&self, lengths: Lengths) -> f64 {
        let own = self.pace.per_output_token + self.pace.per_cached_token * lengths.context();
        if self.pace.counts_tokens { self.pace.step + own } else { 0.0 }
    }

    fn prefill_seconds(&self, lengths: Lengths) -> f64 {
        self.pace.prefill_per_token * self.pace.counted(lengths).input
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHAT: Lengths = Lengths { input: 1000.0, output: 200.0 };

    fn engine(most_requests: f64, cache_tokens: Option<f64>) -> ReplicaModel {
        let pace =
            Pace { step: 0.01, per_input_token: 5e-5, per_output_token: 1e-4, counts_tokens: true, ..Pace::default() };
        ReplicaModel { pace, most_requests, cache_tokens }
    }

    #[test]
    fn a_full_batch_shares_the_fixed_cost_of_its_steps() {
        // 50 ms of prompt, 20 ms of answer, and a twentieth of 200 steps of 10 ms.
        assert!((engine(20.0, None).full_rate(CHAT) - 1.0 / 0.17).abs() < 1e-9);
    }

    #[test]
    fn the_cache_limits_the_batch_sooner_for_longer_requests() {
        let model = engine(256.0, Some(60_600.0));
        assert!((model.batch(CHAT) - 50.0).abs() < 1e-9);
        assert!((model.batch(Lengths::new(10.0, 10.0)) - 256.0).abs() < 1e-9);
    }

    #[test]
    fn a_bound_between_tokens_is_reached_when_tokens_take_the_rest_of_the_second() {
        let model = engine(256.0, None);
        assert!((model.rate_within(0.02, CHAT).unwrap() - 0.5 / 0.07).abs() < 1e-9);
        assert_eq!(model.rate_within(0.01, CHAT), None);
    }
}
