//! A series read through its calendar: local days, holidays, events, and the windows kept out of training.

use std::ops::Range;

use jiff::{Timestamp, civil::date};

use super::Weekend;
use crate::spec::ForecastSettings;
use crate::units::{Sample, Series};

pub const DAY: i64 = 86_400;
pub const WEEK: i64 = 7 * DAY;

/// Steps are signed here, because windows and lags reach before the start.
pub struct Past<'a> {
    series: &'a Series,
    start: i64,
    step: i64,
    /// From which second each offset from UTC applies. The first reaches back without limit.
    offsets: Vec<(i64, i64)>,
    excluded: Vec<Range<i64>>,
    /// Local days since the epoch.
    holidays: Vec<i64>,
    events: Vec<(Range<i64>, f64)>,
}

impl<'a> Past<'a> {
    pub fn new(series: &'a Series, settings: &ForecastSettings) -> Self {
        let (start, step) = (series.start().as_second(), series.step().as_secs());
        let zone = &settings.time_zone;
        let last = series.end().as_second() + DAY;
        let changes = zone.following(series.start()).map(|it| (it.timestamp().as_second(), it.offset()));
        let offsets = std::iter::once((i64::MIN, zone.to_offset(series.start())))
            .chain(changes.take_while(|&(second, _)| second <= last))
            .map(|(second, offset)| (second, offset.seconds().into()))
            .collect();

        let step_of = |time: Timestamp, slack: i64| (time.as_second() - start + slack).div_euclid(step);
        let touched = |window: &Range<Timestamp>| step_of(window.start, 0)..step_of(window.end, step - 1);
        let events = settings.events.iter().map(|event| (touched(&event.window), event.factor));
        let events: Vec<_> = events.filter(|(steps, _)| steps.end > 0).collect();
        let excluded = settings.exclusions.iter().map(touched).chain(events.iter().map(|(steps, _)| steps.clone()));
        let excluded = excluded.filter(|steps| steps.end > 0 && steps.start < series.len() as i64).collect();
        let holidays = settings.holidays.iter().map(|day| day.duration_since(date(1970, 1, 1)).as_secs() / DAY);
        let holidays = holidays.filter(|day| (start / DAY - 1..=last / DAY + 1).contains(day)).collect();
        Self { series, start, step, offsets, excluded, holidays, events }
    }

    pub fn is_holiday(&self, at: i64) -> bool {
        let second = self.start + at * self.step;
        !self.holidays.is_empty() && self.holidays.contains(&(second + self.offset(second)).div_euclid(DAY))
    }

    /// What may be learned from about days that are no holidays.
    pub fn ordinary(&self, at: i64) -> Sample {
        if self.is_holiday(at) { Sample::Missing } else { self.usable(at) }
    }

    /// The steps that a step of a holiday is forecast from, nearest first: those of earlier holidays, or of weekends.
    /// Later weekends exist only when history is replayed, and stand in for those that have been forgotten.
    pub fn like_a_holiday(&self, at: i64, weekend: Option<Weekend>) -> Vec<i64> {
        let is_known = |source: &i64| self.usable(*source) != Sample::Missing;
        let earlier = (1..).map(|days| self.days_before(at, days)).take_while(|source| *source >= 0).filter(is_known);
        let later = (1..).map(|days| self.days_before(at, -days)).take_while(|source| *source < self.len());
        let weekend = weekend.unwrap_or(Weekend::SATURDAY_AND_SUNDAY);
        let holidays: Vec<i64> = earlier.clone().filter(|source| self.is_holiday(*source)).collect();
        let is_weekend = |source: &i64| is_known(source) && weekend.contains(self.second_of_week(*source));
        if holidays.is_empty() { earlier.chain(later).filter(is_weekend).take(4).collect() } else { holidays }
    }

    /// Each one's steps and factor.
    pub fn events(&self) -> &[(Range<i64>, f64)] {
        &self.events
    }

    pub fn series(&self) -> &'a Series {
        self.series
    }

    pub(crate) fn len(&self) -> i64 {
        self.series.len() as i64
    }

    pub fn step_seconds(&self) -> i64 {
        self.step
    }

    /// What happened, excluded or not: live demand is followed even during an excluded event.
    pub fn observed(&self, at: i64) -> Sample {
        usize::try_from(at).map_or(Sample::Missing, |at| self.series.sample(at))
    }

    /// What may be learned from.
    pub fn usable(&self, at: i64) -> Sample {
        if self.excluded.iter().any(|steps| steps.contains(&at)) { Sample::Missing } else { self.observed(at) }
    }

    /// The root of a step that was measured in full, to fit to. A holiday would teach a model to distrust its patterns.
    pub fn target(&self, at: i64) -> Option<f32> {
        match self.ordinary(at) {
            Sample::Measured(rate) => Some(root(rate)),
            Sample::AtLeast(_) | Sample::Missing => None,
        }
    }

    /// The step at which local clocks showed the same time `days` earlier.
    pub fn days_before(&self, at: i64, days: i64) -> i64 {
        let now = self.start + at * self.step;
        let back = days * DAY + self.offset(now - days * DAY) - self.offset(now);
        at - (back + self.step / 2).div_euclid(self.step)
    }

    /// The time on local clocks, in seconds after Monday's midnight.
    pub fn second_of_week(&self, at: i64) -> i64 {
        let second = self.start + at * self.step;
        // The epoch was a Thursday.
        (second + self.offset(second) + 3 * DAY).rem_euclid(WEEK)
    }

    fn offset(&self, second: i64) -> i64 {
        self.offsets.iter().rfind(|&&(from, _)| from <= second).map_or(0, |&(_, offset)| offset)
    }
}

pub fn root(rate: f64) -> f32 {
    (rate as f32).sqrt()
}
