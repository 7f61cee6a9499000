//! What a forecast's median is made of.
//!
//! The models weigh some sixty simple forecasts, which no reader could follow. So the median is set against plain means
//! of the same history, each on top of the one before, and what they leave is the short-term trend.

use super::features::{DAY, Past, Weekend};

/// One day in an earlier week is noisy, so its difference from the other days is averaged over this long to each side.
const SMOOTHING_SECONDS: i64 = 900;
const DAYS: i64 = 7;

/// In requests a second. They add up to the median.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts {
    /// The mean of the last week.
    pub level: f64,
    /// What this time of day adds on an average day.
    pub daily: f64,
    /// What this day of the week adds to that.
    pub weekly: f64,
    pub holiday: f64,
    /// How far the present runs from those patterns, as the models carry it forward.
    pub trend: f64,
    pub events: f64,
    /// What an external forecast adds to the built-in one.
    pub external: f64,
}

impl Parts {
    pub const NAMES: [&str; 7] =
        ["level", "daily pattern", "weekly pattern", "holiday", "short-term trend", "events", "external forecast"];

    pub fn to_array(self) -> [f64; 7] {
        [self.level, self.daily, self.weekly, self.holiday, self.trend, self.events, self.external]
    }

    pub fn scaled(self, factor: f64) -> Self {
        let [level, daily, weekly, holiday, trend, events, external] = self.to_array().map(|part| part * factor);
        Self { level, daily, weekly, holiday, trend, events, external }
    }
}

/// Each model's share in the median. They add up to one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weights {
    pub regression: f64,
    pub network: f64,
    /// It stands in for both while they do badly, and after a level shift.
    pub present_level: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Explanation {
    /// One for each step of the forecast.
    pub parts: Vec<Parts>,
    /// `None` for a forecast that is no blend of models.
    pub weights: Option<Weights>,
}

impl Explanation {
    pub fn scaled(&self, factor: f64) -> Self {
        Self { parts: self.parts.iter().map(|parts| parts.scaled(factor)).collect(), ..*self }
    }
}

/// For each step after the end of history, its median before events and with them.
pub fn split(past: &Past, weekend: Option<Weekend>, medians: impl Iterator<Item = (f64, f64)>) -> Vec<Parts> {
    let (end, step) = (past.len(), past.step_seconds());
    let usual = |at: i64| past.ordinary(at).rate();
    let level = mean((end - DAYS * DAY / step..end).filter_map(usual)).unwrap_or(0.0);
    let on_any_day = |at: i64| mean((1..=DAYS).filter_map(|days| usual(past.days_before(at, days))));
    let weeks = 1..=(end * step / (DAYS * DAY)).clamp(1, 4);
    let on_this_day = |at: i64| mean(weeks.clone().filter_map(|week| usual(past.days_before(at, DAYS * week))));
    let parts = |(at, (plain, median)): (i64, (f64, f64))| {
        let daily = on_any_day(at).map_or(0.0, |usual| usual - level);
        let nearby = at - SMOOTHING_SECONDS / step..=at + SMOOTHING_SECONDS / step;
        let weekly = mean(nearby.filter_map(|at| Some(on_this_day(at)? - on_any_day(at)?))).unwrap_or(0.0);
        let sources = if past.is_holiday(at) { past.like_a_holiday(at, weekend) } else { Vec::new() };
        let on_holidays = mean(sources.into_iter().filter_map(|source| past.usable(source).rate()));
        let holiday = on_holidays.map_or(0.0, |usual| usual - level - daily - weekly);
        let trend = plain - level - daily - weekly - holiday;
        Parts { level, daily, weekly, holiday, trend, events: median - plain, external: 0.0 }
    };
    (end..).zip(medians).map(parts).collect()
}

pub(super) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
