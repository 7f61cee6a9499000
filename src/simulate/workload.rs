//! The traffic of one simulation: the history that rules may learn from, then the minutes to run.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};
use rand_distr::Poisson;
use rand_pcg::Pcg64Mcg;

use crate::units::{MINUTE, Series, format_duration};

/// Run before the window and not scored, so that no rule is judged on the fleet it was handed.
pub(super) const WARM_UP_MINUTES: usize = 30;
const SHORTEST_WINDOW_MINUTES: usize = 60;
const DEFAULT_WINDOW_MINUTES: usize = 2 * 1440;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkloadError {
    #[error("the trace is too short: it covers {}, and a simulation needs 3h", format_duration(*.0))]
    TooShort(SignedDuration),
    #[error("the window must be at least 1h long and lie between {} and {}", .0.start, .0.end)]
    Window(Range<Timestamp>),
    #[error("the trace has no requests between {} and {}", .0.start, .0.end)]
    NoRequests(Range<Timestamp>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minute {
    /// Requests a second.
    pub rate: f64,
    /// False in a gap of the trace, which is bridged by a straight line and not scored.
    pub known: bool,
    pub gpus_available: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// In minutes, ending where `minutes` begin.
    pub history: Series,
    /// The warm-up, then the window that is scored.
    pub minutes: Vec<Minute>,
}

impl Workload {
    /// The window is by default the last two days, or the last third of a trace shorter than six.
    pub fn from_trace(trace: &Series, from: Option<Timestamp>, to: Option<Timestamp>) -> Result<Self, WorkloadError> {
        let minutes = smooth_minutes(trace);
        if minutes.len() < 3 * SHORTEST_WINDOW_MINUTES {
            return Err(WorkloadError::TooShort(trace.end().duration_since(trace.start())));
        }
        let index = |time| minutes.index_of(time).unwrap_or(0);
        let end = to.map_or(minutes.len(), index);
        let start = from.map_or(end - (end / 3).min(DEFAULT_WINDOW_MINUTES), index);
        if start < WARM_UP_MINUTES || end > minutes.len() || start + SHORTEST_WINDOW_MINUTES > end {
            return Err(WorkloadError::Window(minutes.time_at(WARM_UP_MINUTES)..minutes.end()));
        }
        if !(start..end).any(|minute| minutes.rate(minute) > Some(0.0)) {
            return Err(WorkloadError::NoRequests(minutes.time_at(start)..minutes.time_at(end)));
        }
        let first = start - WARM_UP_MINUTES;
        Ok(Self { history: minutes.slice(0..first), minutes: bridged(&minutes)[first..end].to_vec() })
    }

    pub fn scaled(mut self, factor: f64) -> Self {
        let rates = self.history.samples().map(|sample| sample.rate().map(|rate| factor * rate));
        self.history = Series::new(self.history.start(), MINUTE, rates);
        self.minutes.iter_mut().for_each(|minute| minute.rate *= factor);
        self
    }

    /// Draws history's arrivals at random as the fleet will, so that it is as noisy as what follows.
    pub fn with_drawn_history(mut self, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed ^ 2);
        let mut draw = |rate: f64| Poisson::new(60.0 * rate).map_or(rate, |count| random.sample(count) / 60.0);
        let rates = self.history.samples().map(|sample| sample.rate().map(&mut draw));
        self.history = Series::new(self.history.start(), MINUTE, rates);
        self
    }

    /// When the warm-up begins.
    pub fn start(&self) -> Timestamp {
        self.history.end()
    }

    /// The part that is scored.
    pub fn window(&self) -> Range<Timestamp> {
        self.start() + MINUTE * WARM_UP_MINUTES as i32..self.start() + MINUTE * self.minutes.len() as i32
    }

    pub fn peak(&self) -> f64 {
        self.quantile(1.0)
    }

    /// Of the rates in the window.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut rates: Vec<f64> = self.minutes[WARM_UP_MINUTES..].iter().map(|minute| minute.rate).collect();
        let rank = (share * (rates.len() - 1) as f64).round() as usize;
        *rates.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    /// About how many one run simulates.
    pub fn requests(&self) -> f64 {
        self.minutes.iter().map(|minute| 60.0 * minute.rate).sum()
    }
}

/// A coarse trace is joined from the middle of each step to the next: held flat, it would jump.
fn smooth_minutes(trace: &Series) -> Series {
    let flat = trace.to_minutes();
    if trace.step() <= MINUTE {
        return flat;
    }
    let rate = |minute: usize| {
        let middle = flat.time_at(minute) + MINUTE / 2;
        let step = trace.index_of(middle)?;
        let offset = middle.duration_since(trace.time_at(step)).div_duration_f64(trace.step()) - 0.5;
        let neighbour = step.checked_add_signed(if offset < 0.0 { -1 } else { 1 }).and_then(|next| trace.rate(next));
        trace.rate(step).map(|own| own + offset.abs() * (neighbour.unwrap_or(own) - own))
    };
    Series::new(flat.start(), MINUTE, (0..flat.len()).map(rate))
}

fn bridged(series: &Series) -> Vec<Minute> {
    let known: Vec<(usize, f64)> = (0..series.len()).filter_map(|index| Some((index, series.rate(index)?))).collect();
    let minute = |index: usize| {
        let next = known.partition_point(|(at, _)| *at < index);
        let (before, after) = (known[next.saturating_sub(1)], known[next.min(known.len() - 1)]);
        let along = index.saturating_sub(before.0) as f64 / (after.0 - before.0).max(1) as f64;
        let rate = series.rate(index);
        Minute {
            rate: rate.unwrap_or(before.1 + along * (after.1 - before.1)),
            known: rate.is_some(),
            gpus_available: true,
        }
    };
    (0..series.len()).map(minute).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_bridged_and_marked() {
        let rates =
            (0..300).map(|minute| (!(250..259).contains(&minute)).then_some(if minute < 250 { 1.0 } else { 11.0 }));
        let workload = Workload::from_trace(&Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates), None, None).unwrap();
        let middle = workload.minutes[254 - workload.history.len()];
        assert_eq!(middle, Minute { rate: 6.0, known: false, gpus_available: true });
    }

    #[test]
    fn a_coarse_trace_keeps_its_requests_and_loses_its_jumps() {
        let trace = Series::new(Timestamp::UNIX_EPOCH, MINUTE * 10, [0.0, 10.0, 10.0, 0.0].map(Some));
        let minutes = smooth_minutes(&trace);
        assert!((minutes.raw_rates().iter().sum::<f32>() - 200.0).abs() < 0.01);
        assert!(minutes.raw_rates().windows(2).all(|pair| (pair[1] - pair[0]).abs() < 1.01));
    }
}
