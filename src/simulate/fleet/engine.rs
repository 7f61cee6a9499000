//! One replica's engine: a batch whose requests all advance a token at a time, slower as it fills.
//!
//! Since they advance together, one counter of decoding steps serves the whole batch, and the step at
//! which a request will finish is known when it starts. A request then costs two events, however long.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, VecDeque},
};

use super::{
    SCRAPES_IN_WINDOW,
    lengths::{Length, PREFILL_COST},
};
use crate::measure::ReplicaReading;

/// Seconds for one decoding step, which grow in a line with the size of the batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    fixed: f64,
    per_request: f64,
}

impl Pace {
    /// A step of a full batch takes `full` seconds, which is `slowdown` times as long as a lone request's.
    pub fn new(concurrency: u32, full: f64, slowdown: f64) -> Self {
        let per_request = (full - full / slowdown) / f64::from(concurrency.max(2) - 1);
        Self { fixed: full - per_request * f64::from(concurrency), per_request }
    }

    pub fn step_seconds(self, running: usize) -> f64 {
        self.fixed + self.per_request * running.max(1) as f64
    }
}

#[derive(Clone, Copy, Debug)]
struct Running {
    /// The bits of the last step, which order as the number does since it is positive.
    last_step: u64,
    started: f64,
    tag: u32,
}

impl Ord for Running {
    fn cmp(&self, other: &Self) -> Ordering {
        other.last_step.cmp(&self.last_step)
    }
}

impl PartialOrd for Running {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Running {
    fn eq(&self, other: &Self) -> bool {
        self.last_step == other.last_step
    }
}

impl Eq for Running {}

/// Totals since the replica started, as an engine exposes them.
#[derive(Clone, Copy, Debug, Default)]
struct Counters {
    at: f64,
    started: f64,
    completed: f64,
    input_tokens: f64,
    /// Decoding steps, summed over the requests that took them.
    work: f64,
    running_seconds: f64,
    service_seconds: f64,
    first_token_seconds: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Engine {
    pace: Pace,
    batch: BinaryHeap<Running>,
    steps: f64,
    counters: Counters,
    scraped: VecDeque<Counters>,
}

impl Engine {
    pub fn new(pace: Pace, now: f64) -> Self {
        let counters = Counters { at: now, ..Counters::default() };
        Self { pace, batch: BinaryHeap::new(), steps: 0.0, counters, scraped: VecDeque::new() }
    }

    pub fn running(&self) -> usize {
        self.batch.len()
    }

    /// `tag` comes back from [`Self::finish`].
    #[inline]
    pub fn start(&mut self, now: f64, length: Length, tag: u32) {
        self.catch_up(now);
        self.batch.push(Running { last_step: (self.steps + length.work()).to_bits(), started: now, tag });
        let input = f64::from(length.input);
        self.counters.started += 1.0;
        self.counters.input_tokens += input;
        self.counters.first_token_seconds += (PREFILL_COST * input + 1.0) * self.step_seconds();
    }

    #[inline]
    pub fn next_finish(&self) -> Option<f64> {
        let steps_left = f64::from_bits(self.batch.peek()?.last_step) - self.steps;
        Some(self.counters.at + steps_left.max(0.0) * self.step_seconds())
    }

    /// Ends the request that is due at [`Self::next_finish`].
    #[inline]
    pub fn finish(&mut self, now: f64) -> Option<u32> {
        self.catch_up(now);
        let done = self.batch.pop()?;
        self.counters.completed += 1.0;
        self.counters.service_seconds += now - done.started;
        Some(done.tag)
    }

    /// Rates over the last few scrapes. As in Prometheus, the first scrape gives none.
    pub fn scrape(&mut self, now: f64, waiting: f64) -> ReplicaReading {
        self.catch_up(now);
        let (new, old) = (self.counters, self.scraped.front().copied());
        self.scraped.push_back(new);
        if self.scraped.len() > SCRAPES_IN_WINDOW {
            self.scraped.pop_front();
        }
        let Some(old) = old else {
            return ReplicaReading { waiting: Some(waiting), ..ReplicaReading::default() };
        };
        let rise = |counter: fn(&Counters) -> f64| counter(&new) - counter(&old);
        let per = |total: f64, count: f64| (count > 0.0).then(|| total / count);
        let (seconds, completed, input) = (rise(|c| c.at), rise(|c| c.completed), rise(|c| c.input_tokens));
        let (work, running_seconds) = (rise(|c| c.work), rise(|c| c.running_seconds));
        ReplicaReading {
            waiting: Some(waiting),
            running: per(running_seconds, seconds),
            cache_usage: None,
            completed_per_second: per(completed, seconds),
            input_tokens_per_second: per(input, seconds),
            output_tokens_per_second: per((work - PREFILL_COST * input).max(0.0), seconds),
            service_seconds: per(rise(|c| c.service_seconds), completed),
            first_token_seconds: per(rise(|c| c.first_token_seconds), rise(|c| c.started)),
            inter_token_seconds: per(running_seconds, work),
        }
    }

    fn step_seconds(&self) -> f64 {
        self.pace.step_seconds(self.batch.len())
    }

    #[inline]
    fn catch_up(&mut self, now: f64) {
        let (seconds, running) = (now - self.counters.at, self.batch.len() as f64);
        let steps = seconds / self.step_seconds();
        self.steps += steps;
        self.counters.at = now;
        self.counters.work += running * steps;
        self.counters.running_seconds += running * seconds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_slows_while_another_shares_its_batch() {
        let mut engine = Engine::new(Pace::new(2, 2.0, 2.0), 0.0);
        engine.start(0.0, Length { input: 0, output: 10 }, 1);
        assert_eq!(engine.next_finish(), Some(10.0));
        engine.start(4.0, Length { input: 0, output: 2 }, 2);
        assert_eq!(engine.next_finish(), Some(8.0));
        assert_eq!(engine.finish(8.0), Some(2));
        assert_eq!(engine.next_finish(), Some(12.0));
    }
}
