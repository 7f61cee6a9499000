//! When replicas may go. A fall that the forecast expected is followed at once. One that it did not
//! might be broken monitoring, so the fleet waits and then sheds gradually.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{Demand, Situation};
use crate::{spec::QueueRule, units::floor_minute};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const WAIT_AFTER_SURPRISE: SignedDuration = SignedDuration::from_mins(5);
/// A planner that has just started, or has just got its readings back, waits this long.
const WAIT_AFTER_START: SignedDuration = SignedDuration::from_mins(2);
/// The forecast takes about this long to come round to a new level, and its own fall is no expected one.
const WARY_FOR: SignedDuration = SignedDuration::from_mins(20);
/// With no forecast every fall is a surprise, and the highest need of this long is kept.
const WINDOW_WITHOUT_FORECAST: SignedDuration = SignedDuration::from_mins(10);
const MOST_SHED_A_MINUTE: f64 = 0.2;

/// A fall is a surprise when it is both this share below the median and this many spreads.
const SURPRISING_SHARE: f64 = 0.15;
const SURPRISING_SPREADS: f64 = 2.0;
/// Demand is compared with what was forecast this long before.
const NOTICE: SignedDuration = SignedDuration::from_mins(3);

#[derive(Clone, Debug, Default)]
pub(super) struct Descent {
    /// Nothing is let go before this.
    pub hold_until: Option<Timestamp>,
    /// Until this, and then until the fleet is down to the plan, an unexpected fall is being followed.
    wary_until: Option<Timestamp>,
    last_reading: Option<Timestamp>,
    needs: Highest,
    sizes: Highest,
    expected: VecDeque<(Timestamp, Demand)>,
    ready: u32,
}

impl Descent {
    pub fn hold(&mut self, until: Timestamp) {
        self.hold_until = self.hold_until.max(Some(until));
    }

    pub fn is_wary(&self) -> bool {
        self.wary_until.is_some()
    }

    /// Takes a trusted reading.
    pub fn watch(&mut self, now: &Situation) {
        if self.last_reading.replace(now.at).is_none_or(|last| now.at.duration_since(last).abs() > MINUTE * 6) {
            self.hold(now.at + WAIT_AFTER_START);
            self.wary_until = self.wary_until.max(Some(now.at));
            // The fleet may have been warmed for a rise that this planner cannot see yet.
            self.needs.record(now.at, now.size, WINDOW_WITHOUT_FORECAST);
        }
        if self.surprised(now) && self.wary_until.is_none_or(|until| until <= now.at) {
            self.hold(now.at + WAIT_AFTER_SURPRISE);
            self.wary_until = Some(now.at + WARY_FOR);
        }
    }

    /// The fewest replicas allowed now, when the terms ask for `needed`.
    pub fn floor(&mut self, now: &Situation, needed: u32, rule: &QueueRule) -> u32 {
        let (window, most_shed) = match rule {
            QueueRule::Tiered(tiered) => {
                if now.ready > self.ready || now.ready < now.size && needed >= now.size {
                    self.hold(now.at + tiered.keep_for);
                }
                (MINUTE, tiered.max_shrink)
            }
            QueueRule::Drain if now.outlook.is_none() => (WINDOW_WITHOUT_FORECAST, MOST_SHED_A_MINUTE),
            QueueRule::Drain => (SignedDuration::ZERO, if self.is_wary() { MOST_SHED_A_MINUTE } else { 1.0 }),
        };
        self.ready = now.ready;
        let recent_need = self.needs.record(now.at, needed, window);
        let recent_size = self.sizes.record(now.at, now.size, MINUTE);
        if needed > now.size {
            self.hold(now.at + MINUTE);
        }
        self.hold_until = self.hold_until.filter(|&until| now.at < until);
        self.wary_until = self.wary_until.filter(|&until| now.at < until || needed < now.size);
        if self.hold_until.is_some() || now.is_queueing() {
            return now.size;
        }
        let shed = ((f64::from(recent_size) * most_shed) as u32).max(1);
        recent_need.max(recent_size.saturating_sub(shed)).min(now.size)
    }

    fn surprised(&mut self, now: &Situation) -> bool {
        let ahead = now.at + NOTICE;
        if let Some(demand) = now.outlook.and_then(|outlook| outlook.at(ahead))
            && self.expected.back().is_none_or(|last| floor_minute(last.0) != floor_minute(ahead))
        {
            self.expected.push_back((ahead, demand));
        }
        // The minutes on both sides of now, so that a fall which comes a little early is still expected.
        self.expected.retain(|(at, _)| (-MINUTE..=NOTICE).contains(&at.duration_since(now.at)));
        let low = |(_, it): &(Timestamp, Demand)| {
            let far_below = (it.median - SURPRISING_SPREADS * it.spread()).max(0.0).powi(2);
            far_below.min((1.0 - SURPRISING_SHARE) * it.expected_rate())
        };
        let low = self.expected.iter().take(2).map(low).reduce(f64::min);
        // One reading counts few requests, so it is given two standard deviations.
        now.traffic.arrivals.zip(low).is_some_and(|(rate, low)| rate + 2.0 * (rate / now.elapsed).sqrt() < low)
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
