//! The traffic of one simulation: the history that rules may learn from, then the minutes to run.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};
use rand_distr::Poisson;
use rand_pcg::Pcg64Mcg;

use super::{Lengths, Load, MeanLength, Stretch};
use crate::units::{Demand, MINUTE, Series, Tokens, format_duration};

/// Run before the window and not scored, so that no rule is judged on the fleet it was handed.
pub const WARM_UP_MINUTES: usize = 30;
const SHORTEST_WINDOW_MINUTES: usize = 60;
const DEFAULT_WINDOW_MINUTES: usize = 2 * 1440;
/// Beyond these a run would take hours, or its queue would not fit in memory.
const MOST_REQUESTS: f64 = 5e9;
const MOST_REQUESTS_PER_SECOND: f64 = 2e5;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ScenarioError {
    #[error("the trace is too short: it covers {}, and a simulation needs 3h", format_duration(*.0))]
    TooShort(SignedDuration),
    #[error("the window must be at least 1h long and lie between {} and {}", .0.start, .0.end)]
    Window(Range<Timestamp>),
    #[error("the trace has no requests between {} and {}", .0.start, .0.end)]
    NoRequests(Range<Timestamp>),
    #[error("{requests:.1e} requests, at up to {peak:.1e} a second, are too many to simulate")]
    TooLarge { requests: f64, peak: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minute {
    pub load: Load,
    /// False in a gap of the trace, which is bridged by a straight line and not scored.
    pub known: bool,
    pub gpus_available: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// In minutes, ending where `minutes` begin.
    pub history: Demand,
    /// The warm-up, then the window that is scored.
    pub minutes: Vec<Minute>,
}

impl Scenario {
    /// The window is by default the last two days, or the last third of a trace shorter than six.
    pub fn from_trace(trace: &Demand, from: Option<Timestamp>, to: Option<Timestamp>) -> Result<Self, ScenarioError> {
        let demand = trace.map(smooth_minutes);
        let rates = &demand.requests;
        if rates.len() < 3 * SHORTEST_WINDOW_MINUTES {
            return Err(ScenarioError::TooShort(trace.requests.end().duration_since(trace.requests.start())));
        }
        let index = |time| rates.index_of(time).unwrap_or(0);
        let end = to.map_or(rates.len(), index);
        let start = from.map_or(end - (end / 3).min(DEFAULT_WINDOW_MINUTES), index);
        if start < WARM_UP_MINUTES || end > rates.len() || start + SHORTEST_WINDOW_MINUTES > end {
            return Err(ScenarioError::Window(rates.time_at(WARM_UP_MINUTES)..rates.end()));
        }
        if !(start..end).any(|minute| rates.rate(minute) > Some(0.0)) {
            return Err(ScenarioError::NoRequests(rates.time_at(start)..rates.time_at(end)));
        }
        let first = start - WARM_UP_MINUTES;
        Ok(Self { history: demand.slice(0..first), minutes: bridged(&demand)[first..end].to_vec() })
    }

    /// With this many times the requests.
    pub fn scaled(mut self, factor: f64) -> Self {
        self.history = self.history.map(|series| times(series, |_| factor));
        for minute in &mut self.minutes {
            minute.load.rate *= factor;
        }
        self
    }

    /// With longer or shorter requests, where the trace gives their lengths.
    pub fn stretched(mut self, stretch: Stretch) -> Self {
        self.history.tokens = self.history.tokens.map(|tokens| Tokens {
            input: times(&tokens.input, |_| stretch.input),
            output: times(&tokens.output, |_| stretch.output),
        });
        for length in self.minutes.iter_mut().filter_map(|minute| minute.load.length.as_mut()) {
            length.input *= stretch.input;
            length.output *= stretch.output;
        }
        self
    }

    /// Draws history's arrivals at random as the fleet will, so that it is as noisy as what follows.
    pub fn with_drawn_history(mut self, seed: u64) -> Self {
        let mut random = Pcg64Mcg::seed_from_u64(seed ^ 2);
        let mut luck = |expected: f64| Poisson::new(expected).map_or(1.0, |count| random.sample(count) / expected);
        let factors: Vec<f64> =
            self.history.requests.raw_rates().iter().map(|rate| luck(60.0 * f64::from(*rate))).collect();
        self.history = self.history.map(|series| times(series, |minute| factors[minute]));
        self
    }

    pub fn check_size(&self) -> Result<(), ScenarioError> {
        let requests = self.requests();
        let peak = self.minutes.iter().map(|minute| minute.load.rate).fold(0.0, f64::max);
        let fits = requests <= MOST_REQUESTS && peak <= MOST_REQUESTS_PER_SECOND;
        if fits { Ok(()) } else { Err(ScenarioError::TooLarge { requests, peak }) }
    }

    /// When the warm-up begins.
    pub fn start(&self) -> Timestamp {
        self.history.requests.end()
    }

    /// The part that is scored.
    pub fn window(&self) -> Range<Timestamp> {
        self.start() + MINUTE * WARM_UP_MINUTES as i32..self.start() + MINUTE * self.minutes.len() as i32
    }

    /// Of `measure`, over the minutes of the window.
    pub fn quantile(&self, share: f64, measure: impl Fn(Load) -> f64) -> f64 {
        let mut values: Vec<f64> = self.minutes[WARM_UP_MINUTES..].iter().map(|minute| measure(minute.load)).collect();
        let rank = (share * (values.len() - 1) as f64).round() as usize;
        *values.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    /// About how many one run simulates.
    pub fn requests(&self) -> f64 {
        self.minutes.iter().map(|minute| 60.0 * minute.load.rate).sum()
    }

    /// The sample, stretched to the trace's mean lengths where it gives those.
    pub fn usual_lengths(&self, sample: &Lengths) -> Lengths {
        self.mean_length().map_or_else(|| sample.clone(), |mean| sample.times(sample.stretch_to(mean)))
    }

    /// Over all the requests that are run.
    fn mean_length(&self) -> Option<MeanLength> {
        let mut mean = MeanLength { input: 0.0, output: 0.0 };
        let requests = self.requests();
        for Minute { load, .. } in &self.minutes {
            let (length, share) = (load.length?, 60.0 * load.rate / requests);
            mean.input += share * length.input;
            mean.output += share * length.output;
        }
        Some(mean)
    }

    /// Each minute of history. `None` in a gap.
    pub fn past_loads(&self) -> impl Iterator<Item = Option<Load>> {
        let load =
            |minute| Some(Load { rate: self.history.requests.rate(minute)?, length: length_at(&self.history, minute) });
        (0..self.history.requests.len()).map(load)
    }
}

fn length_at(demand: &Demand, step: usize) -> Option<MeanLength> {
    demand.lengths(step).map(|(input, output)| MeanLength { input, output })
}

fn times(series: &Series, factor: impl Fn(usize) -> f64) -> Series {
    Series::new(series.start(), series.step(), (0..series.len()).map(|step| Some(series.rate(step)? * factor(step))))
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

/// A gap gets a straight line of rates, and the last lengths that were known.
fn bridged(demand: &Demand) -> Vec<Minute> {
    let rates = &demand.requests;
    let known: Vec<(usize, f64)> = (0..rates.len()).filter_map(|index| Some((index, rates.rate(index)?))).collect();
    let mut length = (0..rates.len()).find_map(|index| length_at(demand, index));
    let minute = |index: usize| {
        let next = known.partition_point(|(at, _)| *at < index);
        let (from, rate_before) = known[next.saturating_sub(1)];
        let (to, rate_after) = known[next.min(known.len() - 1)];
        let along = index.saturating_sub(from) as f64 / (to - from).max(1) as f64;
        let rate = rates.rate(index).unwrap_or(rate_before + along * (rate_after - rate_before));
        length = length_at(demand, index).or(length);
        Minute { load: Load { rate, length }, known: rates.rate(index).is_some(), gpus_available: true }
    };
    (0..rates.len()).map(minute).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_bridged_and_marked() {
        let rates =
            (0..300).map(|minute| (!(250..259).contains(&minute)).then_some(if minute < 250 { 1.0 } else { 11.0 }));
        let trace = Series::new(Timestamp::UNIX_EPOCH, MINUTE, rates).into();
        let scenario = Scenario::from_trace(&trace, None, None).unwrap();
        let middle = scenario.minutes[254 - scenario.history.requests.len()];
        assert_eq!(middle, Minute { load: 6.0.into(), known: false, gpus_available: true });
    }

    #[test]
    fn a_coarse_trace_keeps_its_requests_and_loses_its_jumps() {
        let trace = Series::new(Timestamp::UNIX_EPOCH, MINUTE * 10, [0.0, 10.0, 10.0, 0.0].map(Some));
        let minutes = smooth_minutes(&trace);
        assert!((minutes.raw_rates().iter().sum::<f32>() - 200.0).abs() < 0.01);
        assert!(minutes.raw_rates().windows(2).all(|pair| (pair[1] - pair[0]).abs() < 1.01));
    }

    #[test]
    fn more_requests_and_their_luck_leave_the_lengths_as_they_were() {
        let constant = |value: f64| Series::new(Timestamp::UNIX_EPOCH, MINUTE, [Some(value); 300]);
        let tokens = Some(Tokens { input: constant(2000.0), output: constant(200.0) });
        let scenario = Scenario::from_trace(&Demand { requests: constant(2.0), tokens }, None, None).unwrap();
        let scenario = scenario.scaled(3.0).stretched(Stretch { input: 1.0, output: 2.0 }).with_drawn_history(0);
        let past = scenario.past_loads().map(|load| load.unwrap().length);
        for length in past.chain([scenario.mean_length()]).map(Option::unwrap) {
            assert!((length.input - 1000.0).abs() < 0.01 && (length.output - 200.0).abs() < 0.01, "{length:?}");
        }
    }
}
