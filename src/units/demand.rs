//! Requests over time, with their tokens where those are counted.

use std::ops::Range;

use super::Series;

/// The series lie on one grid, and all are per second.
#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub requests: Series,
    /// `None` where requests are all of one size, as far as anyone can tell.
    pub tokens: Option<Tokens>,
}

/// The tokens of the requests in the same step, so that their ratio to those is the mean length.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    pub input: Series,
    pub output: Series,
}

impl Demand {
    /// Applies one change of grid or scale to every series.
    pub fn map(&self, change: impl Fn(&Series) -> Series) -> Self {
        let tokens = |tokens: &Tokens| Tokens { input: change(&tokens.input), output: change(&tokens.output) };
        Self { requests: change(&self.requests), tokens: self.tokens.as_ref().map(tokens) }
    }

    pub fn slice(&self, steps: Range<usize>) -> Self {
        self.map(|series| series.slice(steps.clone()))
    }

    /// The mean input and output tokens of a request in this step.
    pub fn lengths(&self, index: usize) -> Option<(f64, f64)> {
        let (tokens, requests) = (self.tokens.as_ref()?, self.requests.rate(index).filter(|rate| *rate > 0.0)?);
        Some((tokens.input.rate(index)? / requests, tokens.output.rate(index)? / requests))
    }
}

impl From<Series> for Demand {
    fn from(requests: Series) -> Self {
        Self { requests, tokens: None }
    }
}
