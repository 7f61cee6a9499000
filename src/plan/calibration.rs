//! Finds the price of lateness that would have met the objective, by replaying the last days.

use std::collections::VecDeque;

use half::f16;
use jiff::{SignedDuration, Timestamp};

use super::{
    LeadTime, Outlook, Projection, Supply,
    outlook::{Estimate, Smoother, Target, Usual},
    sizing::{Risk, choose},
    whole_units,
};
use crate::{
    tuning,
    units::{Sample, Series, Work},
};

const MOST_MINUTES: usize = 2880;
const REPLAY_EVERY: SignedDuration = SignedDuration::from_mins(60);
/// The range of prices, times the share that may be late. At the bottom the plan is about the bare median.
const CHEAPEST: f64 = 0.003;
const DEAREST: f64 = 1e4;

/// What was planned for at the start of a minute, and what then came. Half precision, since each scaler has days.
#[derive(Clone, Copy, Debug)]
struct Minute {
    to_order: [f16; 2],
    to_keep: [f16; 2],
    /// NaN where it is not known.
    load: f32,
}

/// The last days' forecasts and loads, and the price that they called for.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    minutes: VecDeque<Minute>,
    last_start: Option<Timestamp>,
    pub(super) usual: Usual,
    /// The units that it is worth running to spare one unit's load of requests from being late.
    pub price: Option<f64>,
    /// When the price was found, and for what safe load on one unit.
    found: Option<(Timestamp, Work)>,
}

/// What a replay needs besides the minutes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms<'a> {
    pub supply: &'a Supply,
    pub lead_time: LeadTime,
    pub aim: f64,
}

struct Outcome {
    late_share: f64,
    unit_minutes: f64,
}

impl Calibration {
    /// `outlooks` are past forecasts of `history`, one a minute.
    pub fn from_hindcast(outlooks: impl Iterator<Item = Outlook>, history: &Series, lead_time: LeadTime) -> Self {
        let (mut calibration, mut smoother) = (Self::default(), Smoother::default());
        for outlook in outlooks {
            let came = history.index_of(outlook.start).map_or(Sample::Missing, |index| history.sample(index));
            if let Some(target) = smoother.target(&outlook, outlook.start, lead_time, came != Sample::Missing) {
                calibration.open_minute(outlook.start, &target);
                calibration.close_minute(outlook.start, came);
            }
        }
        Self { usual: smoother.usual, ..calibration }
    }

    pub(super) fn open_minute(&mut self, start: Timestamp, target: &Target) {
        if self.last_start.replace(start) != Some(start) {
            if self.minutes.len() == MOST_MINUTES {
                self.minutes.pop_front();
            } else if self.minutes.len() == self.minutes.capacity() {
                self.minutes.reserve_exact(MOST_MINUTES / 8);
            }
            let [to_order, to_keep] = [target.to_order, target.to_keep]
                .map(|estimate| [estimate.median_root, estimate.p90_root].map(f16::from_f64));
            self.minutes.push_back(Minute { to_order, to_keep, load: f32::NAN });
        }
    }

    /// Takes the load of the minute that began at `start`, if that was the last one opened.
    pub fn close_minute(&mut self, start: Timestamp, came: Sample) {
        if let Some(minute) = self.minutes.back_mut().filter(|_| self.last_start == Some(start)) {
            minute.load = came.rate().map_or(f32::NAN, |load| load as f32);
        }
    }

    /// Replays again when the minutes or the fleet's abilities have moved on. `None` with no load to replay.
    pub(super) fn price(&mut self, now: Timestamp, size: u32, terms: Terms) -> Option<f64> {
        let safe_load = terms.supply.safe_load(size.max(1), terms.aim) / f64::from(size.max(1));
        let is_current = self.found.is_some_and(|(at, then)| {
            now.duration_since(at).abs() < REPLAY_EVERY && (safe_load / then).ln().abs() < tuning::CHANGE
        });
        if !is_current && self.minutes.iter().any(|minute| minute.load > 0.0) {
            self.price = Some(self.lowest_sufficient_price(terms));
            self.found = Some((now, safe_load));
        }
        self.price
    }

    fn lowest_sufficient_price(&self, terms: Terms) -> f64 {
        let range = [CHEAPEST, DEAREST].map(|price| (price / terms.aim).ln());
        let meets = |log_price: f64| self.replay(log_price.exp(), terms).late_share <= terms.aim;
        // The price seldom moves far, so the last one brackets it in two replays.
        let near = self.price.map(|price| [-0.4, 0.4].map(|step| (price.ln() + step).clamp(range[0], range[1])));
        let [mut low, mut high] = near.filter(|[low, high]| meets(*high) && !meets(*low)).unwrap_or(range);
        while high - low > 0.11 {
            let middle = low.midpoint(high);
            if meets(middle) { high = middle } else { low = middle }
        }
        // Where a small or steady fleet comes out the same at a higher price, that price is safety for nothing.
        let cost = self.replay(high.exp(), terms).unit_minutes;
        let is_free = |log_price: &f64| self.replay(log_price.exp(), terms).unit_minutes <= cost;
        (1..=5).map(|step| high + 0.7 * f64::from(step)).take_while(is_free).last().unwrap_or(high).exp()
    }

    /// Lateness comes in a few spells a day, so what came says little by itself. It is weighed against what the
    /// forecasts expected, which is smooth but knows nothing of their rare large errors.
    fn replay(&self, price: f64, terms: Terms) -> Outcome {
        let Terms { supply, lead_time, aim } = terms;
        // The real fleet is steered between the minutes too, so what a minute's target covers is ready in time.
        let startup_seconds = 60.0 * lead_time.ready_after().as_mins() as f64;
        let mut fleet: Option<Projection> = None;
        let (mut size, mut for_queue, mut unit_minutes) = (0, 0, 0.0);
        let (mut known_minutes, mut arrived, mut expected_late) = (0.0, 0.0, 0.0);
        let mut late_by_hour = vec![0.0; self.minutes.len().div_ceil(60)];
        for (index, minute) in self.minutes.iter().enumerate() {
            let [to_order, to_keep] = [minute.to_order, minute.to_keep].map(|[median_root, p90_root]| {
                let estimate = Estimate { median_root: median_root.to_f64(), p90_root: p90_root.to_f64() };
                Risk::new(supply, estimate, estimate.median())
            });
            size = choose(&to_order, &to_keep, size, price, lead_time).max(for_queue);
            let fleet = fleet.get_or_insert_with(|| Projection::new(size));
            fleet.resize(size);
            unit_minutes += f64::from(size);
            if !minute.load.is_nan() {
                let load = Work(minute.load.into());
                late_by_hour[index / 60] += load.0 * fleet.serve(load, 60.0, supply);
                expected_late += load.0 * to_order.late_share(size);
                arrived += load.0;
                known_minutes += 1.0;
                let owed = load + fleet.backlog_over(tuning::DRAIN_TIME);
                for_queue = whole_units(owed / supply.unit / tuning::TOLERATED_OVERLOAD);
            }
            fleet.wait(60.0, startup_seconds);
        }

        let belief = known_minutes / (known_minutes + tuning::EXPECTED_MINUTES);
        // Surges that no margin would have met must not buy the widest one.
        let came_late = without_one_incident(late_by_hour, aim * arrived).min(tuning::MOST_UNEXPECTED * expected_late);
        let late = belief * came_late + (1.0 - belief) * expected_late;
        Outcome { late_share: late / arrived, unit_minutes }
    }
}

/// No margin would have met a one-off incident, so the worst hour counts as the next worst, or as a third of what is
/// allowed if that is more.
fn without_one_incident(mut late_by_hour: Vec<f64>, allowed: f64) -> f64 {
    late_by_hour.sort_by(f64::total_cmp);
    let worst = late_by_hour.pop().unwrap_or(0.0);
    let next_worst = late_by_hour.last().copied().unwrap_or(0.0);
    late_by_hour.iter().sum::<f64>() + worst.min(next_worst.max(allowed / 3.0))
}
