//! How many requests a replica runs at once: as many as its settings allow, or as fit in its cache.

use serde::{Deserialize, Serialize};

use crate::{
    measure::{Lengths, ReplicaReading, Source, Sourced, validation::sound},
    tuning,
    units::{FadingRatio, Streak, smoothing},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BatchLimit {
    /// The most that a replica has been seen to run, since the limit was last found to be lower.
    pub fullest: f64,
    /// Requests queued at that level, with room in the cache.
    pub saturated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_tokens: Option<f64>,
}

impl BatchLimit {
    pub(super) fn is_sound(self) -> bool {
        let is_size = |value: f64| value > 0.0 && value < 1e12;
        is_size(self.fullest) && self.cache_tokens.is_none_or(is_size)
    }
}

/// What the error budget has put by. It pays for trying larger batches than a replica has been seen to run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Savings {
    /// In days' allowances.
    pub days: f64,
    /// They would pay for finding that a replica can do no more at all.
    pub may_probe: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BatchMeter {
    pub limit: BatchLimit,
    /// Tokens held, over the share of the cache that they took.
    cache: FadingRatio,
    /// How often requests queued behind batches of about this size, the largest.
    queues: FadingRatio,
    watched_level: f64,
    blocked: Streak,
    /// The batch that requests have been blocked behind.
    blocked_at: Option<f64>,
    before_lowering: Option<f64>,
}

impl BatchMeter {
    pub fn resume(limit: BatchLimit) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn start_over(&mut self) {
        *self = Self::resume(BatchLimit { saturated: false, ..self.limit });
    }

    pub fn has_seen_a_queue(&self) -> bool {
        self.limit.saturated || self.queues.total >= 0.5
    }

    pub fn restore_limit(&mut self) {
        self.limit.fullest = self.before_lowering.take().unwrap_or(self.limit.fullest);
    }

    pub fn record_replicas(&mut self, replicas: &[ReplicaReading], lengths: Option<Lengths>, elapsed: f64) {
        let running = |replica: &ReplicaReading| sound(replica.running).unwrap_or(0.0);
        let usage = |replica: &ReplicaReading| replica.cache_usage.filter(|usage| (0.0..=1.0).contains(usage));
        let working = || replicas.iter().filter(|replica| replica.is_working());

        if let Some(lengths) = lengths {
            let held: f64 = working().filter(|replica| usage(replica).is_some()).map(running).sum();
            let used: f64 = working().filter_map(usage).sum();
            let forgotten = smoothing(elapsed, 4.0 * tuning::LENGTH_MEMORY);
            self.cache.add(held * (lengths.input + lengths.output), used, forgotten);
            // Until the gauge has shown a whole cache's worth, its rounding and its timing would decide.
            if self.cache.count >= 1.0 && self.cache.total > 0.0 {
                self.limit.cache_tokens = self.cache.value();
            }
        }

        let has_room = |replica: &&ReplicaReading| usage(replica).is_none_or(|usage| usage < tuning::FULL);
        let fullest = working().map(running).fold(0.0, f64::max);
        self.raise(fullest);
        for replica in working().filter(has_room) {
            // A replica that spends most of its time on prompts has a queue behind batches of any size.
            let reading_prompts = replica
                .completed_per_second
                .zip(replica.first_token_seconds)
                .map_or(0.0, |(rate, seconds)| rate * seconds);
            let near = if reading_prompts < 0.5 { tuning::NEAR_THE_LIMIT } else { tuning::SAME_BATCH.recip() };
            if running(replica) >= near * self.limit.fullest {
                self.watch_queue(running(replica), replica.waiting.filter(|_| replica.is_queueing()).unwrap_or(0.0));
            }
        }
        let blocked = working().filter(has_room).filter(|replica| replica.has_long_queue());
        self.watch_for_lower_limit(fullest, blocked.map(running).reduce(f64::max), elapsed);
    }

    pub fn record_totals(&mut self, running: f64, waiting: f64, has_backlog: bool, elapsed: f64) {
        self.raise(running);
        if running * tuning::SAME_BATCH >= self.limit.fullest {
            self.watch_queue(running, waiting);
        }
        self.watch_for_lower_limit(running, has_backlog.then_some(running), elapsed);
    }

    fn raise(&mut self, fullest: f64) {
        if fullest > tuning::SAME_BATCH * self.watched_level {
            self.watched_level = fullest.max(self.limit.fullest).ceil();
            if fullest > tuning::SAME_BATCH * self.limit.fullest.ceil() || !self.limit.saturated {
                (self.limit.saturated, self.queues) = (false, FadingRatio::default());
            }
        }
        self.limit.fullest = self.limit.fullest.max(fullest);
    }

    /// Any batch has a request waiting now and then, for the step under way. At the limit that is common.
    fn watch_queue(&mut self, batch: f64, waiting: f64) {
        if batch >= tuning::NEAR_THE_LIMIT {
            self.queues.add(waiting.min(3.0), 1.0, tuning::QUEUE_LOOKS.recip());
            self.limit.saturated |= self.queues.total >= tuning::COMMON_QUEUES;
        }
    }

    /// `blocked_at` is the largest batch that had a long queue behind it.
    fn watch_for_lower_limit(&mut self, fullest: f64, blocked_at: Option<f64>, elapsed: f64) {
        let limit = &mut self.limit;
        // A limit shows as a batch that stands still, with none larger, for longer than the window of its mean. Long
        // prompts and a full cache also make requests wait, but behind batches of every size.
        let is_at = |level: &f64| {
            blocked_at.is_some_and(|batch| batch * tuning::SAME_BATCH >= *level)
                && fullest <= tuning::SAME_BATCH * level
        };
        let level = self.blocked_at.filter(is_at);
        self.blocked_at = level.or(blocked_at);
        if self.blocked.record(level.is_some(), elapsed) > tuning::RATE_WINDOW && fullest >= tuning::FULL {
            self.before_lowering.get_or_insert(limit.fullest);
            (limit.fullest, limit.saturated, self.watched_level) = (fullest, true, fullest);
        }
        if blocked_at.is_none() {
            self.before_lowering = None;
        }
    }

    pub fn concurrency(&self, stated: Option<u32>, savings: Savings, counts_tokens: bool) -> Option<Sourced<f64>> {
        let BatchLimit { fullest, saturated, cache_tokens } = self.limit;
        if let Some(stated) = stated.map(f64::from) {
            let is_wrong = saturated && fullest < tuning::FULL * stated || tuning::FULL * fullest > stated;
            if !is_wrong {
                return Some(Sourced { value: stated, source: Source::Spec });
            }
        }
        let seen = (fullest > 0.0).then(|| fullest.ceil())?;
        if saturated {
            return Some(Sourced { value: fullest.round().max(1.0), source: Source::Measured });
        }
        // An engine that batches token by token slows gradually as it fills, so a mistake about it is a small one.
        let is_batching = counts_tokens && seen > 1.0;
        let reach = tuning::BATCH_REACH * seen;
        let value = if is_batching && cache_tokens.is_some() {
            // Its cache is the likelier limit, and a fleet kept light for fear of another would never find that out.
            reach + (savings.days * reach).floor()
        } else if is_batching && seen >= 4.0 {
            reach.floor()
        } else if savings.may_probe {
            (tuning::PROBE * seen).ceil()
        } else {
            seen
        };
        Some(Sourced { value, source: Source::Cautious })
    }
}
