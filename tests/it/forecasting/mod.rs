//! The forecaster, through its tracker, its backtest and its files.

mod backtests;
mod calendars;
mod level_shifts;
mod long_range;
mod model_files;
mod steering;
mod tracking;
mod weekends;

use std::ops::Range;
use std::sync::Arc;

use foresail::internal::forecast::backtest::{Forecaster, next};
use foresail::internal::forecast::{Forecast, ModelFile, ModelKind, Tracker, train};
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
    next(history, settings, &Forecaster::default()).unwrap().0
}

/// A tracker's forecast from each of `origins`, in minutes, fitted once on what came before the first.
fn tracked(series: &Series, origins: Range<usize>) -> Vec<Forecast> {
    let until = |origin: usize| series.slice(0..series.index_of(minute(origin)).unwrap());
    let mut tracker = Tracker::new(ForecastSettings::default());
    let job = tracker.update(&until(origins.start)).unwrap();
    tracker.install(job.run());
    let forecast_from = |origin| {
        tracker.update(&until(origin));
        tracker.forecast().unwrap().clone()
    };
    origins.step_by(series.step().as_mins() as usize).map(forecast_from).collect()
}

/// Every step's median is within `share` of `pattern`, and its P90 is no more than `headroom` above it.
#[track_caller]
fn assert_follows(forecasts: &[Forecast], pattern: impl Fn(usize) -> f64, share: f64, headroom: f64) {
    for forecast in forecasts {
        for (lead, step) in forecast.steps.iter().enumerate() {
            let time = forecast.time_at(lead);
            let rate = pattern(time.duration_since(monday()).as_mins() as usize);
            let holds = (step.p50 - rate).abs() <= share * rate && (0.95 * rate..=headroom * rate).contains(&step.p90);
            assert!(holds, "{rate} at {time} was forecast at {} as {step:?}", forecast.start);
        }
    }
}

fn model(history: &Series, kind: ModelKind) -> Arc<ModelFile> {
    Arc::new(train(history, &ForecastSettings::default(), kind, 1, &mut |_| ()).unwrap())
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, share: f64) {
    assert!((actual - expected).abs() <= share * expected, "{actual} is not within {share} of {expected}");
}
