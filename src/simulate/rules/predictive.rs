//! Peers that keep a forecast of the work as a floor under a quick loop on token load. Work is in full replicas.

use super::{Conditions, PeerSettings, WorkloadRule, is_tick, profile::Profile, recent::Recent};
use crate::{actuate::HpaLimits, measure::Observation, simulate::SimulatedFleet, units::Highest};

const LOOP_SECONDS: u32 = 5;
const DAY_MINUTES: usize = 1440;

pub(super) trait Predictor {
    const INTERVAL_MINUTES: u32;

    /// Takes the mean work of the interval that has just ended, and gives the work to be ready for.
    fn update(&mut self, work: Option<f64>) -> f64;
}

/// The Dynamo planner's filter on a level and a trend, with its default variances.
#[derive(Clone, Debug)]
pub(super) struct Kalman {
    level: Option<f64>,
    trend: f64,
    level_variance: f64,
    trend_variance: f64,
    covariance: f64,
}

impl Kalman {
    const LEVEL_NOISE: f64 = 1.0;
    const TREND_NOISE: f64 = 0.1;
    const MEASUREMENT_NOISE: f64 = 10.0;
}

impl Default for Kalman {
    fn default() -> Self {
        Self { level: None, trend: 0.0, level_variance: 1000.0, trend_variance: 1000.0, covariance: 0.0 }
    }
}

impl Predictor for Kalman {
    const INTERVAL_MINUTES: u32 = 3;

    fn update(&mut self, work: Option<f64>) -> f64 {
        let Some(level) = self.level else {
            self.level = work;
            return work.unwrap_or(0.0);
        };
        let expected = level + self.trend;
        self.level_variance += 2.0 * self.covariance + self.trend_variance + Self::LEVEL_NOISE;
        self.covariance += self.trend_variance;
        self.trend_variance += Self::TREND_NOISE;

        let level_gain = self.level_variance / (self.level_variance + Self::MEASUREMENT_NOISE);
        let trend_gain = self.covariance / (self.level_variance + Self::MEASUREMENT_NOISE);
        let error = work.map_or(0.0, |work| work - expected);
        let level = *self.level.insert(expected + level_gain * error);
        self.trend += trend_gain * error;
        self.trend_variance -= trend_gain * self.covariance;
        self.level_variance *= 1.0 - level_gain;
        self.covariance *= 1.0 - level_gain;
        (level + self.trend).max(0.0)
    }
}

/// Additive, with a damped trend and a daily season. It gives the peak over a start-up, as Crane does.
#[derive(Clone, Debug)]
pub(super) struct HoltWinters {
    smoothing: f64,
    lead_minutes: usize,
    level: Option<f64>,
    trend: f64,
    season: Vec<f64>,
    minutes: usize,
}

impl HoltWinters {
    const TREND_SMOOTHING: f64 = 0.02;
    const TREND_DAMPING: f64 = 0.95;
    const SEASON_SMOOTHING: f64 = 0.3;

    /// The first day of history, if it has more than one, is the first guess at the season.
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        let history = past_work(conditions);
        let first_day =
            if history.len() > DAY_MINUTES { history[..DAY_MINUTES].to_vec() } else { vec![None; DAY_MINUTES] };
        let level = mean_of_known(&first_day);
        Self {
            smoothing: settings.smoothing,
            lead_minutes: conditions.blueprint.pools[0].startup.minutes_for_slowest(),
            level,
            trend: 0.0,
            season: first_day.iter().map(|work| work.zip(level).map_or(0.0, |(work, level)| work - level)).collect(),
            minutes: 0,
        }
    }
}

impl Predictor for HoltWinters {
    const INTERVAL_MINUTES: u32 = 1;

    fn update(&mut self, work: Option<f64>) -> f64 {
        let slot = self.minutes % DAY_MINUTES;
        self.minutes += 1;
        let Some(level) = self.level.or(work) else { return 0.0 };
        let error = work.map_or(0.0, |work| work - level - self.trend - self.season[slot]);
        let level = *self.level.insert(level + self.trend + self.smoothing * error);
        self.trend = Self::TREND_DAMPING * self.trend + self.smoothing * Self::TREND_SMOOTHING * error;
        self.season[slot] += Self::SEASON_SMOOTHING * (1.0 - self.smoothing) * error;
        let ahead = |minutes: usize| level + minutes as f64 * self.trend + self.season[(slot + minutes) % DAY_MINUTES];
        (1..=self.lead_minutes).map(ahead).fold(0.0, f64::max)
    }
}

fn past_work(conditions: Conditions) -> Vec<Option<f64>> {
    conditions.scenario.past_loads().map(|load| Some(conditions.blueprint.replicas_filled_by(load?))).collect()
}

fn mean_of_known(values: &[Option<f64>]) -> Option<f64> {
    let known = values.iter().flatten().count();
    (known > 0).then(|| values.iter().flatten().sum::<f64>() / known as f64)
}

/// It counts requests at the router and sets the size itself, so it meets no scrape delay and no dead band.
#[derive(Clone, Debug)]
pub(super) struct Predictive<P> {
    predictor: P,
    predicted: f64,
    profile: Profile,
    /// The fleet's count of arrivals when the predictor's interval began, and at the last loop.
    arrived_by_interval: u64,
    arrived_by_loop: u64,
    rate: Recent,
    hold: Highest<u32>,
    settings: PeerSettings,
    limits: HpaLimits,
}

impl<P: Predictor> Predictive<P> {
    pub fn new(mut predictor: P, conditions: Conditions, settings: PeerSettings) -> Self {
        let mut predicted = 0.0;
        for interval in past_work(conditions).chunks(P::INTERVAL_MINUTES as usize) {
            predicted = predictor.update(mean_of_known(interval));
        }
        Self {
            predictor,
            predicted,
            profile: Profile::new(conditions),
            arrived_by_interval: 0,
            arrived_by_loop: 0,
            rate: Recent::new((60 / LOOP_SECONDS) as usize),
            hold: settings.hold(),
            settings,
            limits: conditions.limits(),
        }
    }
}

impl<P: Predictor> WorkloadRule for Predictive<P> {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        let second = fleet.second();
        if second == 0 || !second.is_multiple_of(LOOP_SECONDS) {
            return None;
        }
        if is_tick(fleet) {
            self.profile.follow(scraped);
        }
        let (arrived, capacity) = (fleet.totals().arrived, self.profile.capacity());
        let interval_seconds = 60 * P::INTERVAL_MINUTES;
        if second.is_multiple_of(interval_seconds) {
            let rate = (arrived - self.arrived_by_interval) as f64 / f64::from(interval_seconds);
            self.predicted = self.predictor.update(Some(rate / capacity));
            self.arrived_by_interval = arrived;
        }
        self.rate.push((arrived - self.arrived_by_loop) as f64 / f64::from(LOOP_SECONDS));
        self.arrived_by_loop = arrived;

        let present = (self.rate.mean() + self.settings.rate_to_clear(fleet.waiting() as f64)) / capacity;
        let want = present.max(self.predicted / self.settings.target).ceil() as u32;
        Some(self.hold.record(second.into(), want).clamp(self.limits.min_replicas, self.limits.max_replicas))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_extends_a_line_and_never_goes_negative() {
        let after = |rates: &[f64]| {
            let mut filter = Kalman::default();
            rates.iter().fold(f64::NAN, |_, rate| filter.update(Some(*rate)))
        };
        assert!((after(&[10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0]) - 90.0).abs() < 1.0);
        assert!(after(&[100.0, 80.0, 60.0, 40.0, 20.0, 10.0, 0.0, 0.0]).abs() < f64::EPSILON);
    }
}
