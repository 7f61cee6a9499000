//! The forecaster, through its tracker, its backtest and its files.

mod backtests;
mod calendars;
mod model_files;
mod tracking;

use std::sync::Arc;

use foresail::internal::forecast::backtest::{Forecaster, next};
use foresail::internal::forecast::{Forecast, ModelFile, ModelKind, train};
use foresail::internal::spec::ForecastSettings;
use foresail::internal::units::{MINUTE, Sample, Series};
use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};

/// Most tests take a coarse step, since a week of it is fitted ten times sooner.
const TEN_MINUTES: SignedDuration = SignedDuration::from_mins(10);
const HOUR: usize = 60;
const DAY: usize = 24 * HOUR;

fn monday() -> Timestamp {
    "2026-01-05T00:00:00Z".parse().unwrap()
}

fn minute(minutes: usize) -> Timestamp {
    monday() + MINUTE * minutes as i32
}

/// `minutes` of demand from Monday, which is `pattern` of the minute give or take 5%.
fn traffic(step: SignedDuration, minutes: usize, pattern: impl Fn(usize) -> f64) -> Series {
    let mut random = rand_pcg::Pcg64::seed_from_u64(7);
    let minutes = (0..minutes).step_by(step.as_mins() as usize);
    Series::new(monday(), step, minutes.map(|at| Sample::Measured(pattern(at) * random.random_range(0.95..1.05))))
}

/// 10 requests a second, and 40 from 09:00 to 17:00.
fn office_hours(minute: usize) -> f64 {
    if (9 * HOUR..17 * HOUR).contains(&(minute % DAY)) { 40.0 } else { 10.0 }
}

fn forecast_after(history: &Series, settings: &ForecastSettings) -> Forecast {
    next(history, settings, &Forecaster::default()).unwrap()
}

fn model(history: &Series, kind: ModelKind) -> Arc<ModelFile> {
    Arc::new(train(history, &ForecastSettings::default(), kind, 1, &mut |_| ()).unwrap())
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!((actual - expected).abs() <= share * expected, "{actual} is not within {share} of {expected}");
}
