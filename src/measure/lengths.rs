//! How long requests are.

use serde::{Deserialize, Serialize};

use super::{ReplicaReading, validation::sound};
use crate::{
    spec::RoleKind,
    tuning,
    units::{FadingRatio, smoothing},
};

/// The mean tokens of a request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub input: f64,
    pub output: f64,
}

impl Lengths {
    /// A request to an engine that counts no tokens is one step of it.
    pub const UNCOUNTED: Self = Self { input: 0.0, output: 1.0 };

    /// Every request takes a step, even one that writes nothing, such as an embedding.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input: input.max(0.0), output: output.max(1.0) }
    }

    /// Of groups of requests, each with its number. `None` for no requests.
    pub fn mean(groups: impl Iterator<Item = (Self, f64)>) -> Option<Self> {
        let (mut input, mut output, mut count) = (0.0, 0.0, 0.0);
        for (lengths, requests) in groups {
            input += requests * lengths.input;
            output += requests * lengths.output;
            count += requests;
        }
        (count > 0.0).then(|| Self::new(input / count, output / count))
    }

    /// The tokens that a request holds in the cache, over its life.
    pub(super) fn context(self) -> f64 {
        self.input + self.output / 2.0
    }
}

/// Follows the lengths of the last few minutes' requests.
#[derive(Clone, Debug, Default)]
pub struct LengthMeter {
    completed: FadingRatio,
    input: FadingRatio,
    output: FadingRatio,
    running: FadingRatio,
    lengths: Option<Lengths>,
    /// The same two, over every request so far.
    all_input: FadingRatio,
    all_output: FadingRatio,
}

impl LengthMeter {
    pub fn lengths(&self) -> Option<Lengths> {
        self.lengths
    }

    /// The mean over every request so far.
    pub fn usual(&self) -> Option<Lengths> {
        Some(Lengths::new(self.all_input.value()?, self.all_output.value()?))
    }

    /// Whether [`Self::usual`] rests on enough requests to stand for others. The first few to end are the shortest.
    pub fn is_settled(&self) -> bool {
        self.all_input.count >= tuning::REQUESTS_FOR_USUAL_LENGTHS
    }

    pub fn record<'a>(
        &mut self,
        replicas: impl Iterator<Item = &'a ReplicaReading>,
        elapsed: f64,
        service_time: f64,
        role: Option<RoleKind>,
    ) {
        let [mut completed, mut input, mut output, mut running] = [0.0; 4];
        for replica in replicas {
            let Some(done) = sound(replica.completed_per_second) else { continue };
            let tokens = [replica.input_tokens_per_second, replica.output_tokens_per_second].map(sound);
            if tokens != [None, None] {
                completed += done;
                input += tokens[0].unwrap_or(0.0);
                output += tokens[1].unwrap_or(0.0);
                running += sound(replica.running).unwrap_or(0.0);
            }
        }
        if completed + input + output <= 0.0 {
            return;
        }

        let for_enough_requests = self.completed.value().map_or(0.0, |rate| tuning::LENGTH_MEMORY_REQUESTS / rate);
        // Prefill counts a prompt and its request at one moment, so there is no lag between the two to average out.
        let shortest = if role == Some(RoleKind::Prefill) { 0.0 } else { tuning::LENGTH_MEMORY };
        let memory = for_enough_requests.clamp(shortest, 3600.0).max(2.0 * service_time);
        let forgotten = smoothing(elapsed, memory);
        self.completed.add(completed * elapsed, elapsed, forgotten);
        self.input.add(input * elapsed, elapsed, forgotten);
        self.output.add(output * elapsed, elapsed, forgotten);
        self.running.add(running * elapsed, elapsed, forgotten);

        // Tokens are counted as they pass and requests as they end, so while the batches fill, the tokens also belong
        // to requests that have yet to end: all of their prompts, and about half of their answers.
        let ended = self.completed.total;
        let added = (running - self.running.value().unwrap_or(running)).max(-ended / 2.0);
        if ended >= 1.0 && self.input.total + self.output.total > 0.0 {
            let input = self.input.total / (ended + added);
            let lengths = *self.lengths.insert(Lengths::new(input, self.output.total / (ended + added / 2.0)));
            let requests = completed * elapsed;
            self.all_input.add(lengths.input * requests, requests, 0.0);
            self.all_output.add(lengths.output * requests, requests, 0.0);
        }
    }
}
