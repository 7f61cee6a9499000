//! Demand over time on a regular grid, where a gap is not a zero.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

/// The step at which a scaler keeps history.
pub const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// A minute is known when readings cover this much of it.
pub const LEAST_COVERED_SECONDS: i64 = 30;

/// What is known of the arrival rate in one step, in requests a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    Missing,
    Measured(f64),
    /// Capacity was the limit, so demand was this or more.
    AtLeast(f64),
}

impl Sample {
    pub fn rate(self) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Measured(rate) | Self::AtLeast(rate) => Some(rate),
        }
    }
}

impl From<Option<f64>> for Sample {
    fn from(rate: Option<f64>) -> Self {
        rate.map_or(Self::Missing, Self::Measured)
    }
}

/// Arrival rates in requests a second. Step `i` covers `[start + i * step, start + (i + 1) * step)`.
#[derive(Clone, Debug)]
pub struct Series {
    start: Timestamp,
    /// Whole seconds, at least one.
    step: i64,
    /// Finite and not negative, or NaN for a gap. Single precision halves the largest thing that a
    /// scaler keeps.
    rates: Vec<f32>,
    lower_bounds: Vec<bool>,
}

impl Series {
    pub fn empty(start: Timestamp, step: SignedDuration) -> Self {
        assert!(step.as_secs() >= 1, "a step is at least a second");
        Self { start, step: step.as_secs(), rates: Vec::new(), lower_bounds: Vec::new() }
    }

    pub fn new<S: Into<Sample>>(start: Timestamp, step: SignedDuration, samples: impl IntoIterator<Item = S>) -> Self {
        let mut series = Self::empty(start, step);
        samples.into_iter().for_each(|sample| series.push(sample.into()));
        series
    }

    pub fn start(&self) -> Timestamp {
        self.start
    }

    /// The start of the first step after the series.
    pub fn end(&self) -> Timestamp {
        self.time_at(self.len())
    }

    pub fn step(&self) -> SignedDuration {
        SignedDuration::from_secs(self.step)
    }

    pub fn len(&self) -> usize {
        self.rates.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rates.is_empty()
    }

    /// How many steps are not gaps.
    pub fn known(&self) -> usize {
        self.rates.iter().filter(|rate| !rate.is_nan()).count()
    }

    pub fn time_at(&self, index: usize) -> Timestamp {
        self.start + SignedDuration::from_secs(self.step * index as i64)
    }

    /// The step that holds `time`, which may lie past the end. `None` before the start.
    pub fn index_of(&self, time: Timestamp) -> Option<usize> {
        (time >= self.start).then(|| (time.duration_since(self.start).as_secs() / self.step) as usize)
    }

    /// [`Sample::Missing`] past the end.
    pub fn sample(&self, index: usize) -> Sample {
        match self.rates.get(index) {
            Some(rate) if rate.is_nan() => Sample::Missing,
            Some(&rate) if self.lower_bounds[index] => Sample::AtLeast(rate.into()),
            Some(&rate) => Sample::Measured(rate.into()),
            None => Sample::Missing,
        }
    }

    pub fn rate(&self, index: usize) -> Option<f64> {
        self.sample(index).rate()
    }

    pub fn samples(&self) -> impl DoubleEndedIterator<Item = Sample> + ExactSizeIterator + '_ {
        (0..self.len()).map(|index| self.sample(index))
    }

    /// For numeric loops: every rate, with NaN for a gap.
    pub fn raw_rates(&self) -> &[f32] {
        &self.rates
    }

    pub fn push(&mut self, sample: Sample) {
        self.set(self.len(), sample);
    }

    /// Grows with gaps up to `index`. A rate that is negative or not finite becomes a gap.
    pub fn set(&mut self, index: usize, sample: Sample) {
        if index >= self.rates.capacity() {
            // Doubling would waste up to a history's length for each scaler.
            let more = index + 1 + index / 16 - self.len();
            self.rates.reserve_exact(more);
            self.lower_bounds.reserve_exact(more);
        }
        if index >= self.len() {
            self.rates.resize(index + 1, f32::NAN);
            self.lower_bounds.resize(index + 1, false);
        }
        let rate = sample.rate().map(|rate| rate as f32);
        self.rates[index] = rate.filter(|rate| rate.is_finite() && *rate >= 0.0).unwrap_or(f32::NAN);
        self.lower_bounds[index] = matches!(sample, Sample::AtLeast(_));
    }

    /// A copy of these steps, cut at the end of the series.
    pub fn slice(&self, steps: Range<usize>) -> Self {
        let end = steps.end.min(self.len());
        let start = steps.start.min(end);
        Self {
            start: self.time_at(start),
            step: self.step,
            rates: self.rates[start..end].to_vec(),
            lower_bounds: self.lower_bounds[start..end].to_vec(),
        }
    }

    /// Zero with no known step.
    pub fn highest(&self) -> f64 {
        // A gap compares as false, and this form compiles to vector instructions where `f32::max` does not.
        self.rates.iter().fold(0.0, |highest, rate| if *rate > highest { *rate } else { highest }).into()
    }

    /// Of the known steps.
    pub fn mean(&self) -> Option<f64> {
        let sum: f64 = self.rates.iter().map(|rate| if rate.is_nan() { 0.0 } else { f64::from(*rate) }).sum();
        Some(self.known()).filter(|known| *known > 0).map(|known| sum / known as f64)
    }

    /// Each step times its factor.
    pub fn scaled(&self, factors: impl Iterator<Item = f64>) -> Self {
        let rates = self.rates.iter().zip(factors).map(|(rate, factor)| rate * factor as f32).collect();
        Self { rates, lower_bounds: self.lower_bounds.clone(), ..*self }
    }

    /// Drops the steps that end at or before `time`. Past the end, the series restarts there, empty.
    pub fn forget_before(&mut self, time: Timestamp) {
        let steps = self.index_of(time).unwrap_or(0);
        let stored = steps.min(self.len());
        self.start = self.time_at(steps);
        self.rates.drain(..stored);
        self.lower_bounds.drain(..stored);
    }

    /// Takes every known step of `other`, which must lie on the same grid, growing at either end.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!(self.step, other.step, "merged series share a step");
        if self.is_empty() {
            self.start = other.start;
        }
        if other.start < self.start {
            let missing = other.index_of(self.start).unwrap_or(0);
            self.rates.splice(..0, std::iter::repeat_n(f32::NAN, missing));
            self.lower_bounds.splice(..0, std::iter::repeat_n(false, missing));
            self.start = other.start;
        }
        let offset = self.index_of(other.start).unwrap_or(0);
        for (index, sample) in other.samples().enumerate() {
            if sample != Sample::Missing {
                self.set(offset + index, sample);
            }
        }
    }

    /// The same demand on the clock's minutes. A coarser step is held flat, and finer ones are
    /// averaged by overlap; a minute less than half covered is a gap.
    pub fn to_minutes(&self) -> Self {
        let origin = self.start.as_second();
        let first = floor_minute(self.start);
        let minutes = (first.as_second()..self.end().as_second()).step_by(60).map(|from| {
            let (mut covered, mut requests, mut bounded) = (0, 0.0, false);
            for index in ((from - origin).max(0) / self.step)..=((from + 59 - origin) / self.step) {
                let sample = self.sample(index as usize);
                let Some(rate) = sample.rate() else { continue };
                let begins = origin + index * self.step;
                let overlap = (begins + self.step).min(from + 60) - begins.max(from);
                covered += overlap;
                requests += rate * overlap as f64;
                bounded |= matches!(sample, Sample::AtLeast(_));
            }
            match (covered >= LEAST_COVERED_SECONDS, bounded) {
                (false, _) => Sample::Missing,
                (true, false) => Sample::Measured(requests / covered as f64),
                (true, true) => Sample::AtLeast(requests / covered as f64),
            }
        });
        Self::new(first, MINUTE, minutes)
    }
}

impl PartialEq for Series {
    fn eq(&self, other: &Self) -> bool {
        self.start == other.start && self.step == other.step && self.samples().eq(other.samples())
    }
}

/// The start of the minute that holds `time`.
pub fn floor_minute(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second().div_euclid(60) * 60).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn rates(series: &Series) -> Vec<Option<f64>> {
        series.samples().map(Sample::rate).collect()
    }

    #[test]
    fn impossible_rates_become_gaps_and_zero_does_not() {
        let series = Series::new(at(0), MINUTE, [0.0, -1.0, f64::NAN, 1e308, 2.0].map(Some));
        assert_eq!(rates(&series), [Some(0.0), None, None, None, Some(2.0)]);
        assert_eq!(series.known(), 2);
    }

    #[test]
    fn merging_grows_both_ways_and_a_gap_erases_nothing() {
        let mut series = Series::new(at(120), MINUTE, [Some(1.0), Some(2.0)]);
        series.merge(&Series::new(at(0), MINUTE, [Some(5.0), None, None, Some(6.0), Some(7.0)]));
        assert_eq!(series.start(), at(0));
        assert_eq!(rates(&series), [Some(5.0), None, Some(1.0), Some(6.0), Some(7.0)]);
    }

    #[test]
    fn forgetting_keeps_the_grid_even_past_the_end() {
        let mut series = Series::new(at(0), MINUTE, [1.0, 2.0, 3.0].map(Some));
        series.forget_before(at(90));
        assert_eq!((series.start(), rates(&series)), (at(60), vec![Some(2.0), Some(3.0)]));
        series.forget_before(at(6030));
        assert_eq!((series.start(), series.len()), (at(6000), 0));
    }

    #[test]
    fn coarse_steps_are_held_and_fine_ones_averaged() {
        let coarse = Series::new(at(0), MINUTE * 2, [Sample::AtLeast(4.0), Sample::Missing]);
        let held: Vec<_> = coarse.to_minutes().samples().collect();
        assert_eq!(held, [Sample::AtLeast(4.0), Sample::AtLeast(4.0), Sample::Missing, Sample::Missing]);

        let fine = [Some(1.0), Some(3.0), None, Some(5.0), Some(9.0)];
        let fine = Series::new(at(0), SignedDuration::from_secs(15), fine);
        assert_eq!(rates(&fine.to_minutes()), [Some(3.0), None]);
    }
}
