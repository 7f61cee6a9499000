//! Rates over time: the token bucket, and the estimate behind `Retry-After`.

use std::time::Duration;

use super::{ByClass, Class, RateLimit};

/// `Retry-After` counts whole seconds, and common clients ignore one above a minute.
const RETRY_AFTER_SECONDS: (f64, f64) = (1.0, 60.0);
/// The time constant of the arrival rates.
const ARRIVAL_MEMORY_SECONDS: f64 = 10.0;
/// The mean service time follows about this many of the latest requests.
const SERVICE_MEMORY: u32 = 64;
/// A mean of fewer is no ground to refuse a request on.
const FEWEST_SERVICES: u32 = 4;

#[derive(Clone, Debug)]
pub(super) struct Bucket {
    limit: RateLimit,
    tokens: f64,
    filled_at: Duration,
}

impl Bucket {
    pub fn new(limit: RateLimit) -> Self {
        Self { limit, tokens: limit.burst, filled_at: Duration::ZERO }
    }

    pub fn take(&mut self, now: Duration) -> bool {
        let granted = self.wait_for(now, 1.0).is_none();
        if granted {
            self.charge(1.0);
        }
        granted
    }

    /// How long it is until it holds `tokens`. `None` if it does now.
    pub fn wait_for(&mut self, now: Duration, tokens: f64) -> Option<Duration> {
        let earned = now.saturating_sub(self.filled_at).as_secs_f64() * self.limit.per_second;
        self.tokens = (self.tokens + earned).min(self.limit.burst);
        self.filled_at = now;
        let seconds = (tokens - self.tokens) / self.limit.per_second;
        (seconds > 0.0).then(|| Duration::try_from_secs_f64(seconds.ceil()).unwrap_or(Duration::MAX))
    }

    /// It may go into debt.
    pub fn charge(&mut self, tokens: f64) {
        self.tokens -= tokens;
    }
}

/// How fast requests have lately been queueing and finishing.
#[derive(Clone, Debug, Default)]
pub(super) struct Pace {
    arrivals_per_second: ByClass<f64>,
    arrivals_at: Duration,
    service_seconds: f64,
    services: u32,
}

impl Pace {
    pub fn arrived(&mut self, now: Duration, rank: Class) {
        let kept = (-now.saturating_sub(self.arrivals_at).as_secs_f64() / ARRIVAL_MEMORY_SECONDS).exp();
        self.arrivals_per_second = ByClass::from_fn(|class| self.arrivals_per_second[class] * kept);
        self.arrivals_per_second[rank] += 1.0 / ARRIVAL_MEMORY_SECONDS;
        self.arrivals_at = now;
    }

    pub fn served(&mut self, held: Duration) {
        self.services = (self.services + 1).min(SERVICE_MEMORY);
        self.service_seconds += (held.as_secs_f64() - self.service_seconds) / f64::from(self.services);
    }

    /// False until a request has finished.
    pub fn is_slower_than(&self, time: Duration) -> bool {
        self.service_seconds > time.as_secs_f64()
    }

    /// `None` until enough have finished, and while there is no slot.
    pub fn time_to_serve(&self, requests: usize, slots: usize) -> Option<Duration> {
        let seconds = || Duration::from_secs_f64(requests as f64 * self.service_seconds / slots as f64);
        (self.services >= FEWEST_SERVICES && slots > 0).then(seconds)
    }

    /// How long `slots` take to clear `backlog` with what the ranks above `rank` leave over. Until a
    /// request has finished, the only evidence is how long the oldest has waited.
    pub fn time_to_clear(&self, backlog: usize, rank: Class, slots: usize, oldest_wait: Duration) -> Duration {
        let (least, most) = RETRY_AFTER_SECONDS;
        let seconds = if self.services == 0 {
            oldest_wait.as_secs_f64()
        } else {
            let above = Class::ALL.into_iter().filter(|&class| class > rank);
            let taken: f64 = above.map(|class| self.arrivals_per_second[class]).sum();
            let spare = slots as f64 / self.service_seconds - taken;
            if spare > 0.0 { backlog as f64 / spare } else { most }
        };
        Duration::from_secs(seconds.clamp(least, most).ceil() as u64)
    }
}
