//! Walks through a series step by step, showing a forecaster only what it would have known.

mod baseline;

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;

pub use baseline::Baseline;

use super::features::{Past, retention};
use super::quantiles::steps_in;
use super::score::Tally;
use super::train::retained;
use super::{Explanation, Forecast, ModelFile, ModelKind, Tracker, TrainError, Unsuitable, train};
use crate::spec::ForecastSettings;
use crate::units::{Sample, Series};

#[derive(Clone, Debug)]
pub enum Forecaster {
    /// Retrained as `serve` would. The LSTM is trained once, at the start, and pinned.
    BuiltIn(ModelKind),
    Baseline(Baseline),
    /// Pinned: its weights stay, and its calibration goes on.
    File(Arc<ModelFile>),
}

impl Default for Forecaster {
    fn default() -> Self {
        Self::BuiltIn(ModelKind::default())
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BacktestError {
    #[error("there is no demand before {from} to forecast from")]
    NoHistory { from: Timestamp },
    #[error("there is nothing to forecast from {from} on: the last step starts at {last}")]
    NothingToForecast { from: Timestamp, last: Timestamp },
    #[error("the model was trained on demand until {until}, so it cannot be tested from {from}")]
    TrainedOnTheTest { from: Timestamp, until: Timestamp },
    #[error(transparent)]
    Unsuitable(#[from] Unsuitable),
    #[error(transparent)]
    Train(#[from] TrainError),
}

/// How a set of forecasts did. Rates are in requests a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    /// `pinball` over mean demand.
    pub loss: f64,
    /// The mean pinball loss at P50, P90 and P95.
    pub pinball: f64,
    /// The mean absolute error of P50.
    pub median_error: f64,
    /// The share of steps at or below each quantile.
    pub coverage: [f64; 4],
    /// How many forecast steps were scored.
    pub forecasts: u64,
}

/// A forecast from every step that starts at or after `from`, gaps included.
pub fn walk(
    series: &Series,
    from: Timestamp,
    settings: &ForecastSettings,
    forecaster: &Forecaster,
) -> Result<Vec<Forecast>, BacktestError> {
    let first = series.index_of(from).map_or(0, |step| step + usize::from(series.time_at(step) < from));
    if first >= series.len() {
        return Err(BacktestError::NothingToForecast { from, last: series.end() - series.step() });
    }
    if let Forecaster::File(file) = forecaster
        && file.description().until > series.time_at(first)
    {
        return Err(BacktestError::TrainedOnTheTest { from, until: file.description().until });
    }
    Ok(forecasts(series, first..series.len(), settings, forecaster)?.0)
}

/// The forecast from the end of `series`, and what it is made of if a model made it.
pub fn next(
    series: &Series,
    settings: &ForecastSettings,
    forecaster: &Forecaster,
) -> Result<(Forecast, Option<Explanation>), BacktestError> {
    let (mut forecasts, tracker) = forecasts(series, series.len()..series.len() + 1, settings, forecaster)?;
    let explanation = tracker.and_then(|tracker| tracker.explain(&retained(series, series.len(), settings)));
    Ok((forecasts.swap_remove(0), explanation))
}

/// Scores every forecast step that was measured in full. `None` if there is no such step.
pub fn score(series: &Series, forecasts: &[Forecast]) -> Option<Accuracy> {
    let mut tally = Tally::default();
    for forecast in forecasts {
        for (lead, &quantiles) in forecast.steps.iter().enumerate() {
            if let Some(Sample::Measured(actual)) = series.index_of(forecast.time_at(lead)).map(|at| series.sample(at))
            {
                tally.add(quantiles, actual);
            }
        }
    }
    tally.score().map(|score| Accuracy {
        loss: score.loss,
        pinball: tally.pinball / tally.weight,
        median_error: tally.median_error / tally.weight,
        coverage: tally.covered.map(|covered| covered / tally.weight),
        forecasts: score.forecasts,
    })
}

fn forecasts(
    series: &Series,
    origins: Range<usize>,
    settings: &ForecastSettings,
    forecaster: &Forecaster,
) -> Result<(Vec<Forecast>, Option<Tracker>), BacktestError> {
    if (0..origins.start).all(|step| series.rate(step).is_none()) {
        return Err(BacktestError::NoHistory { from: series.time_at(origins.start) });
    }
    let leads = steps_in(settings.horizon, series.step());
    let mut history = retained(series, origins.start, settings);
    let (kind, pinned) = match forecaster {
        Forecaster::Baseline(baseline) => {
            return Ok((baseline.walk(&Past::new(series, settings), origins, leads), None));
        }
        Forecaster::BuiltIn(ModelKind::Lstm) => {
            (ModelKind::default(), Some(Arc::new(train(&history, settings, ModelKind::Lstm, 0, &mut |_| ())?)))
        }
        Forecaster::BuiltIn(kind) => (*kind, None),
        Forecaster::File(file) => {
            file.suits(series.step(), settings)?;
            (ModelKind::default(), Some(file.clone()))
        }
    };
    let mut tracker = Tracker::of_kind(kind, settings.clone());
    tracker.set_pinned(pinned);

    let kept = steps_in(retention(settings, series.step()), series.step());
    let mut last_known = (0..origins.start).rev().find_map(|step| series.rate(step)).unwrap_or(0.0);
    let mut forecasts = Vec::with_capacity(origins.len());
    for origin in origins.clone() {
        if let Some(job) = tracker.update(&history) {
            tracker.install(job.run_without_hindcast());
            // As in `serve`, a retrained model speaks from the next step; only the first is waited for.
            if origin == origins.start {
                tracker.update(&history);
            }
        }
        let flat =
            || Forecast { start: history.end(), step: series.step(), steps: vec![[last_known; 4].into(); leads] };
        forecasts.push(tracker.forecast().cloned().unwrap_or_else(flat));
        last_known = series.rate(origin).unwrap_or(last_known);
        history.push(series.sample(origin));
        history.forget_before(history.time_at(history.len().saturating_sub(kept)));
    }
    Ok((forecasts, Some(tracker)))
}
