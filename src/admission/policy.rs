//! The queue's settings.

use std::time::Duration;

use super::ByClass;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The most requests that run at once.
    pub concurrency: usize,
    pub max_waiting: usize,
    /// For this long after it was last empty, the queue holds more than `max_waiting`, unless requests take longer.
    pub burst: Duration,
    pub max_waiting_bytes: usize,
    /// The fullness, from 0 to 1, from which the lowest rank is refused.
    pub shed_from: f64,
    /// The longest that each class waits.
    pub deadlines: ByClass<Duration>,
    /// Added to those for the size of the body.
    pub deadline_per_kibibyte: Duration,
    /// The longest wait of a request that finds no replica at all.
    pub hold: Duration,
    /// Whether a request that cannot start by its deadline is refused as it arrives.
    pub refuses_early: bool,
    pub weights: Weights,
    /// A request that has waited this long at batch rank moves up to standard.
    pub promote_after: Duration,
    /// Interactive requests that queue faster than this rank as standard.
    pub interactive_limit: Option<RateLimit>,
    /// The part of the slots, from 0 to 1, that batch requests may hold while others wait.
    pub batch_share: f64,
    /// The same for long requests.
    pub long_share: f64,
    /// A request is long from this size.
    pub long_bytes: usize,
}

/// The ratio in which standard and batch requests start while both wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weights {
    pub standard: u32,
    pub batch: u32,
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub per_second: f64,
    pub burst: f64,
}

impl Policy {
    /// The defaults for a replica that runs `concurrency` requests at once.
    pub fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            max_waiting: concurrency.saturating_mul(2),
            burst: Duration::from_secs(1),
            max_waiting_bytes: 64 << 20,
            shed_from: 0.8,
            deadlines: ByClass {
                interactive: Duration::from_secs(10),
                standard: Duration::from_secs(30),
                batch: Duration::from_mins(5),
            },
            deadline_per_kibibyte: Duration::ZERO,
            hold: Duration::ZERO,
            refuses_early: false,
            weights: Weights { standard: 4, batch: 1 },
            promote_after: Duration::from_mins(1),
            interactive_limit: None,
            batch_share: 0.5,
            long_share: 0.5,
            // About 16,000 tokens of English.
            long_bytes: 64 << 10,
        }
    }

    /// The gateway's defaults. Its slots come and go with the replicas, so deadlines bound its queue before the length does.
    pub fn for_a_fleet() -> Self {
        Self {
            max_waiting: 10_000,
            burst: Duration::ZERO,
            max_waiting_bytes: 256 << 20,
            hold: Duration::from_mins(10),
            refuses_early: true,
            ..Self::new(0)
        }
    }
}
