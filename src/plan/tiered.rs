//! The tiered queue term: fixed steps at thresholds of concurrency and queue length.

use jiff::{SignedDuration, Timestamp};

use super::{Situation, whole_replicas};
use crate::spec::Tiered;

const GROWTH_PERIOD: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub(super) struct Tiers {
    emergency_since: Option<Timestamp>,
    /// When the present period of growth began, and the size then.
    period: Option<(Timestamp, u32)>,
}

impl Tiers {
    /// Steps count from the ready replicas, so those that are starting already answer for them.
    pub fn replicas(&mut self, now: &Situation, rule: &Tiered, most: u32) -> Option<u32> {
        let concurrency = now.concurrency?;
        let (running, waiting) = (now.traffic.running, now.traffic.waiting);
        let slots = f64::from(now.ready.max(1)) * concurrency;
        let queue = waiting.unwrap_or(0.0) / slots;
        self.emergency_since = (queue > rule.emergency_factor).then(|| self.emergency_since.unwrap_or(now.at));
        let by_rate = || Some(now.traffic.arrivals? / now.service?.requests_per_second * concurrency);

        let wanted = if self.emergency_since.is_some_and(|since| now.at.duration_since(since) >= rule.emergency_after) {
            most
        } else if queue > rule.queue_factor {
            now.ready + rule.queue_step
        } else {
            match running.or_else(by_rate)? {
                running if running >= rule.busy * slots => now.ready + rule.busy_step,
                running => whole_replicas(running / (rule.busy * concurrency)),
            }
        };
        let open = |&(since, _): &(Timestamp, u32)| now.at.duration_since(since) < GROWTH_PERIOD;
        let (_, base) = *self.period.insert(self.period.filter(open).unwrap_or((now.at, now.size.max(1))));
        Some(wanted.min(whole_replicas(f64::from(base) * (1.0 + rule.max_growth))))
    }
}
