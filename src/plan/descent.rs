//! When replicas may go. A fall that the forecast expected is followed at once. One that it did not
//! might be broken monitoring, so the fleet waits and then sheds gradually.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{Demand, Situation};
use crate::spec::QueueRule;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const WAIT_AFTER_SURPRISE: SignedDuration = SignedDuration::from_mins(3);
/// With no forecast every fall is a surprise, and the highest need of this long is kept.
const WINDOW_WITHOUT_FORECAST: SignedDuration = SignedDuration::from_mins(10);
const MOST_SHED_A_MINUTE: f64 = 0.2;

#[derive(Clone, Debug, Default)]
pub(super) struct Descent {
    /// Nothing is let go before this.
    pub hold_until: Option<Timestamp>,
    /// An unexpected fall is being followed.
    pub wary: bool,
    needs: Highest,
    sizes: Highest,
    /// What the forecast said of now, before it had seen the last minutes.
    expected: VecDeque<(Timestamp, Demand)>,
    ready: u32,
}

impl Descent {
    pub fn hold(&mut self, until: Timestamp) {
        self.hold_until = self.hold_until.max(Some(until));
    }

    /// The fewest replicas allowed now, when the terms ask for `needed`.
    pub fn floor(&mut self, now: &Situation, needed: u32, rule: &QueueRule) -> u32 {
        let window = if now.outlook.is_some() || *rule != QueueRule::Drain { MINUTE } else { WINDOW_WITHOUT_FORECAST };
        let recent_need = self.needs.record(now.at, needed, window);
        let recent_size = self.sizes.record(now.at, now.size, MINUTE);
        if self.surprised(now) && !self.wary && needed < now.size {
            self.wary = true;
            self.hold(now.at + WAIT_AFTER_SURPRISE);
        }
        let mut most_shed = if self.wary || now.outlook.is_none() { MOST_SHED_A_MINUTE } else { 1.0 };
        if let QueueRule::Tiered(tiered) = rule {
            most_shed = tiered.max_shrink;
            if now.ready > self.ready || now.ready < now.size && needed >= now.size {
                self.hold(now.at + tiered.keep_for);
            }
        }
        self.ready = now.ready;

        self.hold_until = self.hold_until.filter(|&until| now.at < until);
        if self.hold_until.is_some() {
            return now.size;
        }
        let shed = ((f64::from(recent_size) * most_shed) as u32).max(1);
        self.wary &= needed < now.size;
        recent_need.max(recent_size.saturating_sub(shed)).min(now.size)
    }

    fn surprised(&mut self, now: &Situation) -> bool {
        let ahead = now.at + MINUTE * 3;
        if let Some(demand) = now.outlook.and_then(|outlook| outlook.at(ahead))
            && self.expected.back().is_none_or(|last| last.0.as_second() / 60 != ahead.as_second() / 60)
        {
            self.expected.push_back((ahead, demand));
        }
        self.expected.retain(|(at, _)| (-MINUTE..=MINUTE * 3).contains(&at.duration_since(now.at)));
        let lows = self.expected.iter().take(2).map(|(_, it)| (it.p50 - 2.0 * (it.p90 - it.p50)).min(0.75 * it.p50));
        now.traffic.arrivals.zip(lows.reduce(f64::min)).is_some_and(|(rate, low)| rate < low)
    }
}

/// The highest value in a sliding window.
#[derive(Clone, Debug, Default)]
struct Highest(VecDeque<(Timestamp, u32)>);

impl Highest {
    fn record(&mut self, now: Timestamp, value: u32, window: SignedDuration) -> u32 {
        self.0.retain(|&(at, kept)| kept > value && at <= now && now.duration_since(at) < window);
        self.0.push_back((now, value));
        self.0[0].1
    }
}
