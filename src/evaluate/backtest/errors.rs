//! Where a forecaster errs, whether its lead is more than chance, and what that is worth.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::{Comparison, Entry};
use crate::{forecast::Quantiles, units::Sample};

/// Neighbouring forecasts err together, so the test is cut into this many stretches, which count as independent.
const STRETCHES: usize = 20;
/// Student's t for so many, at 95% on both sides.
const BEYOND_CHANCE: f64 = 2.09;
/// A smaller lead is no reason to change models, however steady it is.
const LEAST_LEAD: f64 = 0.01;
const WORST_MISSES: usize = 5;
/// Misses that are closer than this are one.
const APART: SignedDuration = SignedDuration::from_hours(2);

/// One forecast step that was measured.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub time: Timestamp,
    pub lead: usize,
    pub forecast: Quantiles,
    pub actual: f64,
}

/// Means over some steps, in requests a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Errors {
    pub pinball: f64,
    /// The median less the demand, so below zero where it was too low.
    pub bias: f64,
    pub median_error: f64,
    pub under_p90: f64,
}

/// A fleet that is always sized for the P95 of the furthest step, with no queue and no start-ups.
#[derive(Clone, Copy, Debug)]
pub struct Worth {
    pub replica_hours: f64,
    /// Those beyond its capacity.
    pub late_requests: f64,
}

impl Comparison<'_> {
    fn outcomes<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = Outcome> + 'a {
        let steps =
            entry.forecasts.iter().flat_map(|it| it.steps.iter().enumerate().map(move |(lead, step)| (it, lead, step)));
        steps.filter_map(|(whole, lead, &forecast)| {
            let time = whole.time_at(lead);
            let Sample::Measured(actual) = self.series.sample(self.series.index_of(time)?) else { return None };
            Some(Outcome { time, lead, forecast, actual })
        })
    }

    fn errors_by<K: Ord>(&self, entry: &Entry, key: impl Fn(&Outcome) -> K) -> BTreeMap<K, Errors> {
        let mut sums: BTreeMap<K, (f64, [f64; 4])> = BTreeMap::new();
        for it in self.outcomes(entry) {
            let (count, sums) = sums.entry(key(&it)).or_default();
            let off = it.forecast.p50 - it.actual;
            let values = [
                it.forecast.pinball(it.actual),
                off,
                off.abs(),
                f64::from(it.actual <= it.forecast.p90 * (1.0 + 1e-5)),
            ];
            *count += 1.0;
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        let means = |(key, (count, sums)): (K, (f64, [f64; 4]))| {
            let [pinball, bias, median_error, under_p90] = sums.map(|sum| sum / count);
            (key, Errors { pinball, bias, median_error, under_p90 })
        };
        sums.into_iter().map(means).collect()
    }

    pub fn by_hour(&self, entry: &Entry, zone: &TimeZone) -> BTreeMap<i8, Errors> {
        self.errors_by(entry, |it| zone.to_datetime(it.time).hour())
    }

    /// From 0 for Monday.
    pub fn by_weekday(&self, entry: &Entry, zone: &TimeZone) -> BTreeMap<i8, Errors> {
        self.errors_by(entry, |it| zone.to_datetime(it.time).weekday().to_monday_zero_offset())
    }

    /// By the time to the end of the step.
    pub fn by_lead(&self, entry: &Entry) -> BTreeMap<SignedDuration, Errors> {
        self.errors_by(entry, |it| self.series.step() * (it.lead as i32 + 1))
    }

    /// The furthest steps with the highest loss, worst first.
    pub fn worst_misses(&self, entry: &Entry) -> Vec<Outcome> {
        let loss = |it: &Outcome| it.forecast.pinball(it.actual);
        let mut all: Vec<Outcome> = self.furthest(entry).filter(|it| loss(it) > 0.0).collect();
        all.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
        let mut worst: Vec<Outcome> = Vec::new();
        for miss in all {
            if worst.len() < WORST_MISSES && worst.iter().all(|it| it.time.duration_since(miss.time).abs() >= APART) {
                worst.push(miss);
            }
        }
        worst
    }

    fn furthest<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = Outcome> + 'a {
        let last = self.leads() - 1;
        self.outcomes(entry).filter(move |it| it.lead == last)
    }

    /// A replica serves `capacity` requests a second.
    pub fn worth(&self, entry: &Entry, capacity: f64) -> Worth {
        let seconds = self.series.step().as_secs_f64();
        let (mut replica_hours, mut late_requests) = (0.0, 0.0);
        for it in self.furthest(entry) {
            let replicas = (it.forecast.p95 / capacity).ceil().max(1.0);
            replica_hours += replicas * seconds / 3600.0;
            late_requests += (it.actual - replicas * capacity).max(0.0) * seconds;
        }
        Worth { replica_hours, late_requests }
    }

    /// The best, and those whose distance from it may be chance. It has won if it is alone.
    pub fn leaders(&self) -> Vec<&Entry> {
        let window = self.window();
        let span = window.end.duration_since(window.start);
        // A stretch shorter than the horizon would share its errors with the next.
        let is_long = span >= self.series.step() * (STRETCHES * self.leads()) as i32;
        let stretch = |it: &Outcome| {
            ((STRETCHES as f64 * it.time.duration_since(window.start).div_duration_f64(span)) as usize)
                .min(STRETCHES - 1)
        };
        let best = self.errors_by(self.best(), stretch);
        let is_behind = |entry: &Entry| {
            let theirs = self.errors_by(entry, stretch);
            let gaps: Vec<f64> =
                theirs.values().zip(best.values()).map(|(it, best)| it.pinball - best.pinball).collect();
            let count = gaps.len() as f64;
            let mean = gaps.iter().sum::<f64>() / count;
            let variance = gaps.iter().map(|gap| (gap - mean).powi(2)).sum::<f64>() / (count - 1.0);
            let is_material = entry.accuracy.pinball > (1.0 + LEAST_LEAD) * self.best().accuracy.pinball;
            is_long && is_material && mean > BEYOND_CHANCE * (variance / count).sqrt()
        };
        self.entries().iter().filter(|entry| !is_behind(entry)).collect()
    }
}
