//! Peers that keep a forecast as a floor under a quick reactive loop.

use super::{Dials, Ground, Rule, reactive::Recent};
use crate::{
    actuate::HpaLimits,
    measure::Observation,
    simulate::{Fleet, hpa::Highest},
};

const LOOP_SECONDS: u32 = 5;
const DAY_MINUTES: usize = 1440;

pub(super) trait Predictor {
    const INTERVAL_MINUTES: u32;

    /// Takes the mean rate of the interval that has just ended, and gives the rate to be ready for.
    fn update(&mut self, rate: Option<f64>) -> f64;
}

/// The Dynamo planner's filter on a level and a trend, with its default variances.
#[derive(Clone, Debug, Default)]
pub(super) struct Kalman {
    /// The level and trend, then their variances and their covariance.
    state: Option<([f64; 2], [f64; 3])>,
}

impl Predictor for Kalman {
    const INTERVAL_MINUTES: u32 = 3;

    fn update(&mut self, rate: Option<f64>) -> f64 {
        const PROCESS: [f64; 2] = [1.0, 0.1];
        const MEASUREMENT: f64 = 10.0;
        let Some(([level, trend], [of_level, of_trend, between])) = self.state else {
            self.state = rate.map(|rate| ([rate, 0.0], [1000.0, 1000.0, 0.0]));
            return rate.unwrap_or(0.0);
        };
        let expected = level + trend;
        let (of_level, of_trend, between) =
            (of_level + 2.0 * between + of_trend + PROCESS[0], of_trend + PROCESS[1], between + of_trend);
        let [level_gain, trend_gain] = [of_level, between].map(|variance| variance / (of_level + MEASUREMENT));
        let error = rate.map_or(0.0, |rate| rate - expected);
        let (level, trend) = (expected + level_gain * error, trend + trend_gain * error);
        let variances = [(1.0 - level_gain) * of_level, of_trend - trend_gain * between, (1.0 - level_gain) * between];
        self.state = Some(([level, trend], variances));
        (level + trend).max(0.0)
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
    pub fn new(ground: Ground, dials: Dials) -> Self {
        let history = &ground.workload.history;
        let first_day = || (0..DAY_MINUTES).map(|minute| history.rate(minute).filter(|_| history.len() > DAY_MINUTES));
        let known = first_day().flatten().count();
        let level = (known > 0).then(|| first_day().flatten().sum::<f64>() / known as f64);
        Self {
            smoothing: dials.smoothing,
            lead_minutes: ground.slowest_startup_minutes() + 1,
            level,
            trend: 0.0,
            season: first_day().map(|rate| rate.zip(level).map_or(0.0, |(rate, level)| rate - level)).collect(),
            minutes: 0,
        }
    }
}

impl Predictor for HoltWinters {
    const INTERVAL_MINUTES: u32 = 1;

    fn update(&mut self, rate: Option<f64>) -> f64 {
        let slot = self.minutes % DAY_MINUTES;
        self.minutes += 1;
        let Some(level) = self.level.or(rate) else { return 0.0 };
        let error = rate.map_or(0.0, |rate| rate - level - self.trend - self.season[slot]);
        let level = *self.level.insert(level + self.trend + self.smoothing * error);
        self.trend = Self::TREND_DAMPING * self.trend + self.smoothing * Self::TREND_SMOOTHING * error;
        self.season[slot] += Self::SEASON_SMOOTHING * (1.0 - self.smoothing) * error;
        let ahead = |minutes: usize| level + minutes as f64 * self.trend + self.season[(slot + minutes) % DAY_MINUTES];
        (1..=self.lead_minutes).map(ahead).fold(0.0, f64::max)
    }
}

/// It reads the replicas and sets their count itself, so it meets no scrape delay and no dead band.
#[derive(Clone, Debug)]
pub(super) struct Predictive<P> {
    predictor: P,
    predicted: f64,
    /// The fleet's count of arrivals when the predictor's interval began, and at the last loop.
    arrived: (u64, u64),
    rate: Recent,
    hold: Highest,
    target: f64,
    capacity: f64,
    queue_per_replica: f64,
    limits: HpaLimits,
}

impl<P: Predictor> Predictive<P> {
    pub fn new(mut predictor: P, ground: Ground, dials: Dials) -> Self {
        let mut predicted = 0.0;
        for interval in ground.workload.history.raw_rates().chunks(P::INTERVAL_MINUTES as usize) {
            let mean = f64::from(interval.iter().sum::<f32>()) / interval.len() as f64;
            predicted = predictor.update(mean.is_finite().then_some(mean));
        }
        Self {
            predictor,
            predicted,
            arrived: (0, 0),
            rate: Recent::new((60 / LOOP_SECONDS) as usize),
            hold: Highest::within(dials.hold_seconds()),
            target: dials.target,
            capacity: ground.model.max_requests_per_second,
            queue_per_replica: dials.queue_threshold() * f64::from(ground.model.concurrency),
            limits: ground.limits(),
        }
    }
}

impl<P: Predictor> Rule for Predictive<P> {
    fn act(&mut self, _: &Observation, fleet: &Fleet) -> Option<u32> {
        let second = fleet.second();
        if second == 0 || !second.is_multiple_of(LOOP_SECONDS) {
            return None;
        }
        let arrived = fleet.totals().arrived;
        let rate_since =
            |mark: &mut u64, seconds| (arrived - std::mem::replace(mark, arrived)) as f64 / f64::from(seconds);
        if second.is_multiple_of(60 * P::INTERVAL_MINUTES) {
            self.predicted = self.predictor.update(Some(rate_since(&mut self.arrived.0, 60 * P::INTERVAL_MINUTES)));
        }
        let rate = self.rate.push(rate_since(&mut self.arrived.1, LOOP_SECONDS)).mean();
        let for_rate = rate.max(self.predicted / self.target) / self.capacity;
        let want = for_rate.max(fleet.waiting() as f64 / self.queue_per_replica).ceil() as u32;
        Some(self.hold.with(second, want).clamp(self.limits.min_replicas, self.limits.max_replicas))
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
