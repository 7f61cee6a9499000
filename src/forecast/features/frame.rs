//! Demand and its seasonal profiles side by side, over a stretch of steps.

use std::ops::Range;

use super::analogues::ByDay;
use super::past::{DAY, Past, root};
use super::seasons::{DAYS, Lags, PROFILES, Profile, Scatter};
use super::{Layout, SMOOTHING, WINDOW};
use crate::units::Sample;

/// In a gap, the last known departure from the daily profile halves in this many seconds.
const DEPARTURE_HALF_LIFE: f32 = 3.0 * 3600.0;

pub struct Frame {
    /// The step of the series that every column starts at.
    first: i64,
    pub(super) step_seconds: i64,
    pub(super) history_days: f32,
    /// Roots of demand, with gaps filled in.
    pub(super) demand: Vec<f32>,
    /// For how many steps demand has been filled in; zero where it was seen.
    pub(super) unseen: Vec<u32>,
    pub(super) profiles: [Vec<f32>; PROFILES],
    pub(super) days: Vec<ByDay>,
    /// How many earlier days there are.
    pub(super) day_count: usize,
    pub(super) scatter: Vec<[Scatter; 3]>,
}

impl Frame {
    /// Enough to forecast from the end of the series.
    pub fn latest(past: &Past, layout: Layout) -> Self {
        Self::new(past, layout, past.len()..past.len() + 1, false)
    }

    /// For forecasts from each of `origins`, to learn from or to calibrate on.
    pub fn for_training(past: &Past, layout: Layout, origins: Range<usize>) -> Self {
        Self::new(past, layout, origins.start as i64..origins.end as i64, true)
    }

    fn new(past: &Past, layout: Layout, origins: Range<i64>, borrow_later_days: bool) -> Self {
        let step = past.step_seconds();
        let radius = (SMOOTHING.as_secs() / step).clamp(1, 30);
        // A day counts once it covers the window too. A profile drawn from more days ahead than
        // behind would show a change that is not there.
        let days = ((past.len() - WINDOW as i64 - radius) * step / DAY).clamp(1, DAYS as i64);
        // The same day of last week is half of what a weekend has to go by.
        let days = if layout.weekend.is_some() { days.max(7) } else { days };
        let leads = layout.leads as i64;
        let cycle = layout.cycle.map(|steps| steps as i64);
        let lags = Lags { past, leads, cycle, weekend: layout.weekend, days, borrow_later_days };

        let steps = origins.start - WINDOW as i64..origins.end - 1 + leads;
        let seasons: Vec<_> = (steps.start - radius..steps.end + radius)
            .map(|at| if steps.contains(&at) { lags.season(at) } else { lags.days(at) })
            .collect();
        let inner = &seasons[radius as usize..seasons.len() - radius as usize];
        let mut profiles = std::array::from_fn(|profile| inner.iter().map(|it| it.profiles[profile]).collect());
        for (sharp, smooth) in
            [(Profile::DailyMean, Profile::SmoothDaily), (Profile::LikeDays, Profile::SmoothLikeDays)]
        {
            let sharp: Vec<_> = seasons.iter().map(|it| it.profiles[sharp as usize]).collect();
            profiles[smooth as usize] = smoothed(&sharp, radius as usize);
        }

        let (demand, unseen) = filled(&lags, steps.start..origins.end - 1, &profiles[Profile::DailyMedian as usize]);
        let scatter = inner.iter().map(|it| it.scatter).collect();
        let (day_count, days) = (days as usize, inner.iter().map(|it| it.days).collect());
        let history_days = (past.len() * step) as f32 / DAY as f32;
        Self {
            first: steps.start,
            step_seconds: step,
            history_days,
            demand,
            unseen,
            profiles,
            days,
            day_count,
            scatter,
        }
    }

    /// Where a step of the series is in the columns.
    pub(super) fn position(&self, step: usize) -> usize {
        (step as i64 - self.first) as usize
    }
}

/// A triangular moving average that skips NaN, shorter than `values` by `radius` at each end.
fn smoothed(values: &[f32], radius: usize) -> Vec<f32> {
    let len = values.len() - 2 * radius;
    let (mut sums, mut weights) = (vec![0.0; len], vec![0.0; len]);
    for shift in 0..=2 * radius {
        let weight = (radius + 1 - shift.abs_diff(radius)) as f32;
        for ((sum, total), value) in sums.iter_mut().zip(&mut weights).zip(&values[shift..]) {
            *sum += if value.is_nan() { 0.0 } else { weight * value };
            *total += if value.is_nan() { 0.0 } else { weight };
        }
    }
    sums.iter().zip(weights).map(|(sum, total)| sum / total).collect()
}

/// Demand over `steps`. A gap follows the daily profile from the last measured step, and a lower
/// bound can only raise that guess.
fn filled(lags: &Lags, steps: Range<i64>, daily: &[f32]) -> (Vec<f32>, Vec<u32>) {
    let past = lags.past;
    let measured = |at: i64| match past.observed(at) {
        Sample::Measured(rate) => Some((at, root(rate))),
        Sample::AtLeast(_) | Sample::Missing => None,
    };
    let mut last = (0..=steps.start).rev().find_map(measured).map(|(at, value)| {
        let usual = lags.days(at).profiles[Profile::DailyMedian as usize];
        (at, value, usual)
    });
    let first_known = steps.clone().find_map(|at| past.observed(at).rate()).map_or(0.0, root);

    let fill = |(at, &usual): (i64, &f32)| {
        if let Some((_, value)) = measured(at) {
            last = Some((at, value, usual));
            return (value, 0);
        }
        let (since, value, usual_then) = last.unwrap_or((steps.start - 1, first_known, f32::NAN));
        let kept = (-((at - since) * past.step_seconds()) as f32 / DEPARTURE_HALF_LIFE).exp2();
        let seasonal = usual + (value - usual_then) * kept;
        let guess = if seasonal.is_nan() { value } else { seasonal.max(0.0) };
        match past.observed(at) {
            Sample::AtLeast(rate) => (guess.max(root(rate)), 0),
            _ => (guess, (at - since) as u32),
        }
    };
    steps.clone().zip(daily).map(fill).unzip()
}
