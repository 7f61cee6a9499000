//! What the clients ask for, and when. Times are in seconds from the start of the load.

use std::{ops::Range, path::Path, time::Duration};

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use rand::Rng;
use rand_distr::Exp1;
use serde::Deserialize;

use crate::engine::CONTEXT_TOKENS;

pub type Random = rand_pcg::Pcg64Mcg;

/// Counts from the start of the load, and is negative before it.
#[derive(Clone, Copy)]
pub struct Clock {
    pub start: Timestamp,
}

impl Clock {
    pub fn now(self) -> f64 {
        Timestamp::now().duration_since(self.start).as_secs_f64()
    }

    pub fn timestamp(self, seconds: f64) -> Timestamp {
        self.start + SignedDuration::from_secs_f64(seconds)
    }

    pub fn time_until(self, seconds: f64) -> Duration {
        Duration::from_secs_f64((seconds - self.now()).max(0.0))
    }

    pub fn sleep_until(self, seconds: f64) {
        std::thread::sleep(self.time_until(seconds));
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Length {
    pub input_tokens: u32,
    pub output_tokens: u32,
}

/// The lengths of real requests.
pub struct Lengths(Vec<Length>);

impl Lengths {
    /// A prompt that would overflow the context is cut to fit.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let mut lengths = Vec::new();
        for row in csv::Reader::from_path(path).with_context(cannot_read)?.deserialize() {
            let Length { input_tokens, output_tokens } = row.with_context(cannot_read)?;
            let possible = input_tokens > 0 && (1..CONTEXT_TOKENS).contains(&output_tokens);
            ensure!(possible, "{} has a request of {input_tokens} and {output_tokens} tokens", path.display());
            lengths.push(Length { input_tokens: input_tokens.min(CONTEXT_TOKENS - output_tokens), output_tokens });
        }
        ensure!(!lengths.is_empty(), "{} has no requests", path.display());
        Ok(Self(lengths))
    }

    pub fn draw(&self, random: &mut Random) -> Length {
        self.0[random.random_range(0..self.0.len())]
    }
}

#[derive(Clone, Copy)]
pub struct Request {
    pub at: f64,
    pub length: Length,
    /// The client leaves if it has no token after this many seconds.
    pub patience: f64,
    /// The client leaves this many seconds after its first token.
    pub attention: Option<f64>,
    /// Chooses the prompt's tokens and the replica.
    pub seed: u64,
}

/// How long a client waits for its first token.
pub const PATIENCE_SECONDS: f64 = 10.0;

/// Poisson arrivals.
pub fn arrivals(seconds: Range<f64>, per_second: f64, lengths: &Lengths, random: &mut Random) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut at = seconds.start;
    loop {
        at += random.sample::<f64, _>(Exp1) / per_second;
        if at >= seconds.end {
            return requests;
        }
        let length = lengths.draw(random);
        requests.push(Request { at, length, patience: PATIENCE_SECONDS, attention: None, seed: random.random() });
    }
}

#[derive(Clone)]
pub struct Phase {
    pub name: &'static str,
    pub seconds: Range<f64>,
    pub per_second: f64,
}

impl Phase {
    pub fn first(name: &'static str, minutes: u32, per_second: f64) -> Self {
        Self { name, seconds: 0.0..f64::from(60 * minutes), per_second }
    }

    pub fn then(&self, name: &'static str, minutes: u32, per_second: f64) -> Self {
        Self { name, seconds: self.seconds.end..self.seconds.end + f64::from(60 * minutes), per_second }
    }

    pub fn arrivals(&self, lengths: &Lengths, random: &mut Random) -> Vec<Request> {
        arrivals(self.seconds.clone(), self.per_second, lengths, random)
    }
}
