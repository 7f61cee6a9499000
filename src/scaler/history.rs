//! A scaler's minutes of demand, from its own readings and from what the store holds.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::measure::ABSURD_RATE;
use crate::units::{LEAST_COVERED_SECONDS, MINUTE, Sample, Series, floor_minute};

/// The store is read again for a few minutes only, so no more need be remembered.
const MOST_DOUBTED: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct History {
    series: Series,
    open: OpenMinute,
    /// Whether any minute has been known.
    known: bool,
    /// The latest minutes whose rate was not believed. The store holds the same false figure.
    doubted: VecDeque<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
struct OpenMinute {
    start: Timestamp,
    seconds: f64,
    requests: f64,
    lower_bound: bool,
}

impl History {
    pub fn new() -> Self {
        Self {
            series: Series::empty(Timestamp::UNIX_EPOCH, MINUTE),
            open: OpenMinute::default(),
            known: false,
            doubted: VecDeque::new(),
        }
    }

    pub fn series(&self) -> &Series {
        &self.series
    }

    pub fn has_demand(&self) -> bool {
        self.known
    }

    /// Keeps the store's figures out of the minutes that a rate read `now` reaches back into.
    pub fn doubt(&mut self, now: Timestamp) {
        for minute in [floor_minute(now) - MINUTE, floor_minute(now)] {
            if !self.doubted.contains(&minute) {
                if self.doubted.len() == MOST_DOUBTED {
                    self.doubted.pop_front();
                }
                self.doubted.push_back(minute);
            }
        }
    }

    /// Returns how many minutes became known.
    pub fn merge(&mut self, minutes: &Series, keep: SignedDuration) -> usize {
        let mut minutes = minutes.clone();
        let end = if self.series.is_empty() { minutes.end() } else { minutes.end().max(self.series.end()) };
        minutes.forget_before(end - keep);
        self.series.forget_before(end - keep);
        let mut gained = 0;
        for index in 0..minutes.len() {
            let own = self.series.index_of(minutes.time_at(index)).map_or(Sample::Missing, |it| self.series.sample(it));
            match (minutes.rate(index), own) {
                (Some(rate), _) if rate > ABSURD_RATE || self.doubted.contains(&minutes.time_at(index)) => {
                    minutes.set(index, Sample::Missing);
                }
                // The store does not know that capacity was the limit.
                (Some(rate), Sample::AtLeast(_)) => minutes.set(index, Sample::AtLeast(rate)),
                (Some(_), Sample::Missing) => gained += 1,
                _ => {}
            }
        }
        self.series.merge(&minutes);
        self.known |= gained > 0;
        gained
    }

    /// Takes the rate of the `seconds` up to `now`. Returns whether the series has gained a minute.
    pub fn record(&mut self, now: Timestamp, seconds: f64, rate: Sample, keep: SignedDuration) -> bool {
        let end = self.series.end();
        let minute = floor_minute(now);
        if now < self.series.start() || self.series.is_empty() && self.open.start < minute - MINUTE {
            self.series = Series::empty(minute - MINUTE, MINUTE);
        }
        self.series.forget_before(minute - keep);

        let in_this_minute = seconds.min(now.duration_since(minute).as_secs_f64());
        if minute != self.open.start {
            if self.open.start != minute - MINUTE {
                self.close(minute - MINUTE);
            }
            self.open.add(seconds - in_this_minute, rate);
            self.close(minute);
        }
        self.open.add(in_this_minute, rate);
        if let Some(last) = self.series.index_of(minute - MINUTE).filter(|&last| last >= self.series.len()) {
            self.series.set(last, Sample::Missing);
        }
        self.series.end() != end
    }

    fn close(&mut self, next: Timestamp) {
        let minute = std::mem::replace(&mut self.open, OpenMinute { start: next, ..OpenMinute::default() });
        let Some(index) = self.series.index_of(minute.start).filter(|_| minute.start < next) else { return };
        let own = (minute.seconds >= LEAST_COVERED_SECONDS as f64).then(|| minute.requests / minute.seconds);
        // The store's figure is the better one.
        if let Some(rate) = self.series.rate(index).or(own) {
            self.series.set(index, if minute.lower_bound { Sample::AtLeast(rate) } else { Sample::Measured(rate) });
            self.known = true;
        }
    }
}

impl OpenMinute {
    fn add(&mut self, seconds: f64, sample: Sample) {
        if let Some(rate) = sample.rate().filter(|_| seconds > 0.0) {
            self.seconds += seconds;
            self.requests += rate * seconds;
            self.lower_bound |= matches!(sample, Sample::AtLeast(_));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn from(history: &History, second: i64) -> Vec<Sample> {
        history.series.samples().skip(history.series.index_of(at(second)).unwrap()).collect()
    }

    #[test]
    fn readings_are_split_between_minutes_and_silence_is_a_gap() {
        let mut history = History::new();
        for (second, rate) in [(40, 3.0), (80, 6.0), (120, 12.0)] {
            history.record(at(second), 40.0, Sample::Measured(rate), DAY);
        }
        history.record(at(250), 15.0, Sample::Measured(1.0), DAY);
        assert_eq!(
            from(&history, 0),
            [Sample::Measured(4.0), Sample::Measured(10.0), Sample::Missing, Sample::Missing]
        );
    }

    #[test]
    fn the_store_corrects_a_minute_but_it_stays_a_lower_bound() {
        let mut history = History::new();
        history.record(at(60), 60.0, Sample::AtLeast(5.0), DAY);
        let gained = history.merge(&Series::new(at(-120), MINUTE, [Some(1.0), Some(1e9), Some(6.0)]), DAY);
        assert_eq!(from(&history, -120), [Sample::Measured(1.0), Sample::Missing, Sample::AtLeast(6.0)]);
        assert_eq!(gained, 1);
    }

    #[test]
    fn a_clock_that_jumps_by_years_costs_no_memory() {
        let mut history = History::new();
        for second in [60, 1_000_000_020, 120, 180] {
            history.record(at(second), 60.0, Sample::Measured(2.0), DAY);
            assert!(history.series.len() <= 1440);
            assert_eq!(history.series.end(), at(second));
        }
    }
}
