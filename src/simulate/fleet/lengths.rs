//! How long requests are.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::spec::RoleKind;

/// One request, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    pub input: u32,
    pub output: u32,
}

impl Length {
    /// Every request gets at least one token.
    pub(super) fn times(self, stretch: Stretch) -> Self {
        // Adding a half rounds, and is much quicker than `round`.
        let stretched = |tokens: u32, factor: f64| (f64::from(tokens) * factor + 0.5) as u32;
        Self { input: stretched(self.input, stretch.input), output: stretched(self.output, stretch.output).max(1) }
    }

    pub(super) fn tokens(self) -> u64 {
        u64::from(self.input) + u64::from(self.output)
    }
}

/// The mean over many requests, in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeanLength {
    pub input: f64,
    pub output: f64,
}

/// Factors on the lengths of prompts and of answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub input: f64,
    pub output: f64,
}

impl Stretch {
    pub const NONE: Self = Self { input: 1.0, output: 1.0 };

    /// Prefill writes one token of each answer.
    pub fn seen_by(role: Option<RoleKind>) -> Self {
        if role == Some(RoleKind::Prefill) { Self { output: 0.0, ..Self::NONE } } else { Self::NONE }
    }
}

/// A sample to draw from, never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Lengths {
    sample: Arc<[Length]>,
    mean: MeanLength,
}

impl Lengths {
    pub fn new(sample: Vec<Length>) -> Option<Self> {
        (!sample.is_empty()).then(|| Self::of(sample.into_iter().map(|length| length.times(Stretch::NONE)).collect()))
    }

    /// Synthetic conversations: log-normal, with medians of 700 tokens in and 150 out.
    pub fn chat() -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(0);
        let mut tokens = |median: f64| (median * (0.9 * random.sample::<f64, _>(StandardNormal)).exp()).ceil() as u32;
        Self::of((0..4096).map(|_| Length { input: tokens(700.0), output: tokens(150.0) }).collect())
    }

    pub fn mean(&self) -> MeanLength {
        self.mean
    }

    pub fn times(&self, stretch: Stretch) -> Self {
        Self::of(self.sample.iter().map(|length| length.times(stretch)).collect())
    }

    /// What gives the sample this mean.
    pub fn stretch_to(&self, mean: MeanLength) -> Stretch {
        let input = if self.mean.input > 0.0 { mean.input / self.mean.input } else { 1.0 };
        Stretch { input, output: mean.output / self.mean.output }
    }

    pub(super) fn draw(&self, random: &mut impl Rng) -> Length {
        self.sample[random.random_range(0..self.sample.len())]
    }

    fn of(sample: Arc<[Length]>) -> Self {
        let count = sample.len() as f64;
        let mean = MeanLength {
            input: sample.iter().map(|length| f64::from(length.input)).sum::<f64>() / count,
            output: sample.iter().map(|length| f64::from(length.output)).sum::<f64>() / count,
        };
        Self { sample, mean }
    }
}

impl Default for Lengths {
    fn default() -> Self {
        Self::chat()
    }
}
