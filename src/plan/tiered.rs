//! The tiered queue term: fixed steps at thresholds of concurrency and queue length.

use jiff::{SignedDuration, Timestamp};

use super::{Situation, whole_units};
use crate::spec::Tiered;

const GROWTH_PERIOD: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub(super) struct TieredRule {
    emergency_since: Option<Timestamp>,
    /// When the present period of growth began, and the size then.
    period: Option<(Timestamp, u32)>,
}

impl TieredRule {
    /// Steps count from the ready units, so those that are starting already answer for them.
    pub fn units(&mut self, now: &Situation, rule: &Tiered, most: u32) -> Option<u32> {
        let slots = now.slots?;
        let ready = now.ready.round() as u32;
        let all_slots = now.ready.max(1.0) * slots;
        let queue = now.traffic.waiting.unwrap_or(0.0) / all_slots;
        self.emergency_since = (queue > rule.emergency_factor).then(|| self.emergency_since.unwrap_or(now.at));
        let is_emergency =
            self.emergency_since.is_some_and(|since| now.at.duration_since(since) >= rule.emergency_after);

        let wanted = if is_emergency {
            most
        } else if queue > rule.queue_factor {
            ready + rule.queue_step
        } else {
            let running_by_load = || Some(now.load()? / now.supply?.full_unit * slots);
            let running = now.traffic.running.or_else(running_by_load)?;
            if running >= rule.busy * all_slots {
                ready + rule.busy_step
            } else {
                whole_units(running / (rule.busy * slots))
            }
        };
        Some(wanted.min(whole_units(f64::from(self.size_at_period_start(now)) * (1.0 + rule.max_growth))))
    }

    fn size_at_period_start(&mut self, now: &Situation) -> u32 {
        let open = self.period.filter(|(since, _)| now.at.duration_since(*since) < GROWTH_PERIOD);
        self.period.insert(open.unwrap_or((now.at, now.size.max(1)))).1
    }
}
