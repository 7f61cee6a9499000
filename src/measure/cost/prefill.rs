//! How fast a replica that only reads prompts does so.
//!
//! It writes no stream, so there is no time between tokens to fit a [`Pace`] to. But it reads at one speed whenever it
//! has a request, so it is at least as fast as its tokens over the time in which it had one. That bound is close under
//! a light load, and exact behind a queue.

use serde::{Deserialize, Serialize};

use super::{Pace, Profile, ReplicaModel, Savings};
use crate::{
    measure::{ReplicaReading, Source, Sourced, validation::sound},
    tuning,
    units::{Streak, smoothing},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadingSpeed {
    pub tokens_per_second: f64,
    /// It has been measured behind a queue.
    pub saturated: bool,
}

impl ReadingSpeed {
    pub(super) fn is_sound(self) -> bool {
        (1e-3..1e9).contains(&self.tokens_per_second)
    }

    pub(super) fn profile(self, limit: Sourced<f64>, savings: Savings) -> Profile {
        let probe = if savings.may_probe && !self.saturated { tuning::PROBE } else { 1.0 };
        let token = (probe * self.tokens_per_second).recip();
        let pace = Pace {
            step: token,
            per_input_token: token,
            prefill_per_token: token,
            counts_tokens: true,
            ..Pace::default()
        };
        Profile {
            model: ReplicaModel { pace, most_requests: limit.value, cache_tokens: None },
            concurrency: Some(limit.source),
            capacity: if self.saturated { Source::Measured } else { Source::Cautious },
            is_unproven: !self.saturated,
            headroom: 1.0,
            assumed_beyond: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ReadingMeter {
    pub speed: Option<ReadingSpeed>,
    blocked: Streak,
}

impl ReadingMeter {
    pub fn resume(speed: Option<ReadingSpeed>) -> Self {
        Self { speed, blocked: Streak::default() }
    }

    pub fn start_over(&mut self) {
        self.speed = self.speed.map(|speed| ReadingSpeed { saturated: false, ..speed });
    }

    pub fn record(&mut self, replicas: &[ReplicaReading], elapsed: f64) {
        let is_blocked = |replica: &&ReplicaReading| replica.is_working() && replica.has_long_queue();
        let blocked = replicas.iter().filter(is_blocked).filter_map(tokens_and_busy_share);
        let at_limit =
            blocked.filter(|(_, busy)| *busy >= tuning::FULL).map(|(tokens, busy)| tokens / busy).reduce(f64::max);
        // A rate shows the limit only once the queue has stood for its whole window.
        let has_stood = self.blocked.record(at_limit.is_some(), elapsed) > tuning::RATE_WINDOW;

        let each = replicas.iter().filter_map(tokens_and_busy_share);
        let (tokens, busy) = each.fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
        let at_least = ReadingSpeed { tokens_per_second: tokens / busy, saturated: false };
        if !at_least.is_sound() {
            return;
        }
        let speed = self.speed.get_or_insert(at_least);
        let shown = match at_limit.filter(|_| has_stood) {
            Some(limit) => limit,
            None => at_least.tokens_per_second.max(speed.tokens_per_second),
        };
        speed.tokens_per_second +=
            smoothing(elapsed * busy.min(1.0), tuning::RATE_WINDOW) * (shown - speed.tokens_per_second);
        speed.saturated |= has_stood;
    }
}

/// The tokens that a replica read in a second, and the most of that second in which it can have had a request.
fn tokens_and_busy_share(replica: &ReplicaReading) -> Option<(f64, f64)> {
    let timed = sound(replica.completed_per_second).zip(sound(replica.service_seconds));
    let running = timed.map(|(completed, seconds)| completed * seconds).or(sound(replica.running))?;
    Some((sound(replica.input_tokens_per_second).filter(|tokens| *tokens > 0.0)?, running.min(1.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After ten minutes of this replica.
    fn speed(meter: &mut ReadingMeter, tokens: f64, running: f64, waiting: f64) -> (f64, bool) {
        let replica = ReplicaReading {
            input_tokens_per_second: Some(tokens),
            running: Some(running),
            waiting: Some(waiting),
            ..ReplicaReading::default()
        };
        (0..40).for_each(|_| meter.record(&[replica], 15.0));
        meter.speed.map(|speed| (speed.tokens_per_second.round(), speed.saturated)).unwrap()
    }

    #[test]
    fn any_load_can_show_a_replica_to_be_faster_and_only_a_queue_to_be_slower() {
        let mut meter = ReadingMeter::default();
        assert_eq!(speed(&mut meter, 2000.0, 0.25, 0.0), (8000.0, false));
        assert_eq!(speed(&mut meter, 6000.0, 3.0, 0.0), (8000.0, false));
        assert_eq!(speed(&mut meter, 9000.0, 4.0, 0.0), (9000.0, false));
        assert_eq!(speed(&mut meter, 7000.0, 4.0, 50.0), (7000.0, true));
    }
}
