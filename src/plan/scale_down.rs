//! When replicas may go. A fall that the forecast expected is followed at once. One that it did not might be broken
//! monitoring, so the fleet waits and then sheds gradually.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{Situation, outlook::Estimate, seconds};
use crate::{
    spec::QueueRule,
    tuning,
    units::{Highest, MINUTE, floor_minute},
};

/// Readings that return after a longer gap are met as at a start.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(6);
/// A forecast made any later than this has already followed a fall.
const LEAST_NOTICE: SignedDuration = SignedDuration::from_mins(3);

/// Why replicas that the plan does not need are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// History is being read, or its forecast trained.
    Loading,
    /// The planner has just started, or has just got its readings back.
    Start,
    Growth,
    Late,
    UnexpectedFall,
    /// Traffic has stopped unexpectedly, as it has before, and then it came back at once.
    Outage,
    /// The requests that get past a stalled role are no fair sample of those to come.
    EarlierRole,
    /// The built-in forecast has just taken over from an external one.
    HandedBack,
    /// The last replica of a service that may go to zero.
    IdleTime,
    /// They go a few at a time.
    Gradual,
}

#[derive(Clone, Debug)]
pub(super) struct ScaleDownDelay {
    /// Nothing is let go before this.
    pub hold: Option<(Timestamp, Hold)>,
    /// Until this, and then until the fleet is down to the plan, an unexpected fall is being followed.
    unsettled_until: Option<Timestamp>,
    last_reading: Option<Timestamp>,
    needs: Highest<u32>,
    sizes: Highest<u32>,
    expected: VecDeque<(Timestamp, Estimate)>,
    ready: f64,
}

impl Default for ScaleDownDelay {
    fn default() -> Self {
        Self {
            hold: None,
            unsettled_until: None,
            last_reading: None,
            needs: Highest::within(tuning::WINDOW_WITHOUT_FORECAST as i64),
            sizes: Highest::within(60),
            expected: VecDeque::new(),
            ready: 0.0,
        }
    }
}

impl ScaleDownDelay {
    pub fn hold(&mut self, until: Timestamp, why: Hold) {
        if self.hold.is_none_or(|(held_until, _)| held_until < until) {
            self.hold = Some((until, why));
        }
    }

    pub fn is_settled(&self) -> bool {
        self.unsettled_until.is_none()
    }

    /// Takes a complete reading.
    pub fn watch(&mut self, now: &Situation) {
        let last = self.last_reading.replace(now.at);
        if last.is_none_or(|last| !(SignedDuration::ZERO..=LONGEST_GAP).contains(&now.at.duration_since(last))) {
            *self =
                Self { hold: self.hold, last_reading: Some(now.at), unsettled_until: Some(now.at), ..Self::default() };
            self.hold(now.at + seconds(tuning::WAIT_AFTER_START), Hold::Start);
            // The fleet may have been warmed for a rise that this planner cannot see yet.
            self.needs.record(now.at.as_second(), now.size);
        }
        if self.is_surprised(now) && self.unsettled_until.is_none_or(|until| until <= now.at) {
            // To let a replica go by mistake costs a start-up, so that is how long a fall has to last.
            let wait = now.lead_time.startup.max(seconds(tuning::WAIT_AFTER_SURPRISE));
            self.hold(now.at + wait, Hold::UnexpectedFall);
            self.unsettled_until = Some(now.at + seconds(tuning::SURPRISE_MEMORY));
        }
        if !self.is_settled() && now.outages.expects_return() {
            // The forecast has followed the traffic down, and needs a start-up's time to follow it up again.
            self.hold(now.at + now.lead_time.ready_after(), Hold::Outage);
        }
    }

    /// The fewest units allowed now, when the terms ask for `needed`.
    pub fn floor(&mut self, now: &Situation, needed: u32, rule: &QueueRule) -> (u32, Hold) {
        let recent_need = self.needs.record(now.at.as_second(), needed);
        let recent_size = self.sizes.record(now.at.as_second(), now.size);
        let was_ready = std::mem::replace(&mut self.ready, now.ready);
        if needed > now.size {
            self.hold(now.at + seconds(tuning::WAIT_AFTER_GROWTH), Hold::Growth);
        }
        let is_unproven = now.supply.is_some_and(|supply| supply.is_unproven);
        let has_queue = now.queueing_share.map_or(now.traffic.waiting >= Some(1.0), |share| share > 0.1);
        if is_unproven && has_queue {
            self.hold(now.at + seconds(2.0 * tuning::RATE_WINDOW), Hold::Gradual);
        }
        let (kept, most_shed) = match rule {
            QueueRule::Tiered(tiered) => {
                let is_starting = now.ready < f64::from(now.size) && needed >= now.size;
                if now.ready > was_ready || is_starting {
                    self.hold(now.at + tiered.keep_for, Hold::Growth);
                }
                (0, tiered.max_shrink)
            }
            // With no forecast every fall is a surprise.
            QueueRule::Drain if now.outlook.is_none() => (recent_need, tuning::MOST_SHED_A_MINUTE),
            // A limit that is met shows a minute or two later, and the fleet should not be far past it by then.
            QueueRule::Drain if is_unproven => (0, tuning::MOST_SHED_A_MINUTE / 2.0),
            QueueRule::Drain if !self.is_settled() => (0, tuning::MOST_SHED_A_MINUTE),
            QueueRule::Drain => (0, 1.0),
        };

        self.hold = self.hold.filter(|(until, _)| now.at < *until);
        self.unsettled_until = self.unsettled_until.filter(|until| now.at < *until || needed < now.size);
        if now.is_late() {
            return (now.size, Hold::Late);
        }
        if let Some((_, why)) = self.hold {
            return (now.size, why);
        }
        let shed = ((f64::from(recent_size) * most_shed) as u32).max(1);
        (kept.max(recent_size.saturating_sub(shed)).min(now.size), Hold::Gradual)
    }

    /// Compares the load with the forecast that the fleet was ordered for, one start-up ago.
    fn is_surprised(&mut self, now: &Situation) -> bool {
        let ahead = now.at + now.lead_time.startup.max(LEAST_NOTICE);
        if let Some(estimate) = now.outlook.and_then(|outlook| outlook.at(ahead))
            && self.expected.back().is_none_or(|(last, _)| floor_minute(*last) < floor_minute(ahead))
        {
            self.expected.push_back((ahead, estimate));
        }
        // The minutes on both sides of now, so that a fall which comes a little early is still expected.
        self.expected.retain(|(at, _)| now.at - MINUTE <= *at);
        let lowest_expected = |(_, estimate): &(Timestamp, Estimate)| {
            estimate.at_spreads(-tuning::SURPRISING_SPREADS).min(estimate.median() * (1.0 - tuning::SURPRISING_SHARE))
        };
        let Some((supply, rate)) = now.supply.zip(now.traffic.arrivals_per_second) else { return false };
        // One reading counts few requests, so it is given two standard deviations. That of a count's root is a half,
        // even where the count is zero.
        let at_most = supply.request * ((rate * now.elapsed).sqrt() + 1.0).powi(2) / now.elapsed;
        !self.expected.is_empty() && self.expected.iter().take(2).map(lowest_expected).all(|low| at_most < low)
    }
}
