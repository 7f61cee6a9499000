//! How long requests are.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

/// Reading a token of the prompt takes this share of the time of writing one.
pub(super) const PREFILL_COST: f64 = 0.02;

/// One request, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    pub input: u32,
    pub output: u32,
}

impl Length {
    /// In decoding steps. Every request takes at least one.
    pub(super) fn work(self) -> f64 {
        PREFILL_COST * f64::from(self.input) + f64::from(self.output.max(1))
    }
}

/// A sample to draw from, never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Lengths(Arc<[Length]>);

impl Lengths {
    pub fn new(sample: Vec<Length>) -> Option<Self> {
        (!sample.is_empty()).then(|| Self(sample.into()))
    }

    /// Synthetic conversations: log-normal, with medians of 700 tokens in and 150 out.
    pub fn chat() -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        let mut tokens = |median: f64| (median * (0.9 * random.sample::<f64, _>(StandardNormal)).exp()).ceil() as u32;
        Self((0..4096).map(|_| Length { input: tokens(700.0), output: tokens(150.0) }).collect())
    }

    pub fn with_outputs_times(&self, factor: f64) -> Self {
        let scaled = |length: &Length| Length { output: (f64::from(length.output) * factor).round() as u32, ..*length };
        Self(self.0.iter().map(scaled).collect())
    }

    pub(super) fn mean_work(&self) -> f64 {
        self.0.iter().map(|length| length.work()).sum::<f64>() / self.0.len() as f64
    }

    /// In decoding steps.
    pub(super) fn mean_prefill(&self) -> f64 {
        PREFILL_COST * self.0.iter().map(|length| f64::from(length.input)).sum::<f64>() / self.0.len() as f64
    }

    pub(super) fn draw(&self, random: &mut impl Rng) -> Length {
        self.0[random.random_range(0..self.0.len())]
    }
}
