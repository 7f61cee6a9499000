//! Trains a model to keep in a file.

use std::sync::Arc;

use super::features::{Past, retention};
use super::hindcast::Trial;
use super::model::Model;
use super::net::{Lessons, Network};
use super::quantiles::steps_in;
use super::score::Tally;
use super::{Description, ModelFile, ModelKind};
use crate::spec::ForecastSettings;
use crate::units::{Sample, Series};

const FEWEST_STEPS: usize = 60;
/// The LSTM learns from this share of history, and is scored on the rest.
const LSTM_SHARE: f64 = 0.85;
const LSTM_ORIGINS: usize = 40_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TrainError {
    #[error("training needs at least {needed} measured steps outside the exclusions, and there are {found}")]
    TooLittleHistory { needed: usize, found: usize },
}

/// Trains on the last `settings.history` of `series`. `progress` hears the share done, from 0 to 1.
pub fn train(
    series: &Series,
    settings: &ForecastSettings,
    kind: ModelKind,
    seed: u64,
    progress: &mut dyn FnMut(f64),
) -> Result<ModelFile, TrainError> {
    let history = retained(series, series.len(), settings);
    let past = Past::new(&history, settings);
    let measured = |steps: std::ops::Range<usize>| steps.filter(|&at| past.target(at as i64).is_some()).count();
    let known_steps = measured(0..history.len());
    let leads = steps_in(settings.horizon, history.step());
    let too_little = TrainError::TooLittleHistory { needed: FEWEST_STEPS.max(2 * leads), found: known_steps };
    if known_steps < FEWEST_STEPS.max(2 * leads) {
        return Err(too_little);
    }

    progress(0.0);
    let (mut model, frame, fitted) = Model::fit(kind, &past, leads);
    let mut scored_from = history.start();
    if kind == ModelKind::Lstm {
        let learned = (0..history.len()).filter(|&at| past.target(at as i64).is_some());
        let split = learned.take((known_steps as f64 * LSTM_SHARE) as usize).last().unwrap_or(0);
        let origins = split.saturating_sub(LSTM_ORIGINS).max(1)..split.saturating_sub(leads);
        // Two leads from each origin, which move on by one each step.
        let cases = origins.flat_map(|at| [at, at + leads / 2].map(|turn| (at, turn % leads, fitted.blind_to(at))));
        let mut lessons = Lessons::new(true);
        lessons.add(&past, &frame, cases);
        model.network = Some(Arc::new(Network::with_lstm(&lessons, seed, progress)));
        scored_from = history.time_at(split);
    }

    let trial = Trial::held_out(&past, (model, frame, fitted));
    let mut tally = Tally::default();
    for forecast in trial.replay(leads).0.iter().filter(|forecast| forecast.start >= scored_from) {
        let origin = history.index_of(forecast.start).unwrap_or(0);
        for (lead, &quantiles) in forecast.steps.iter().enumerate() {
            if let Sample::Measured(actual) = past.usable((origin + lead) as i64) {
                tally.add(quantiles, actual);
            }
        }
    }
    progress(1.0);

    let description = Description {
        kind,
        from: history.start(),
        until: history.end(),
        step: history.step(),
        horizon: history.step() * leads as i32,
        known_steps,
        time_zone: settings.time_zone.iana_name().unwrap_or("UTC").to_owned(),
        seed,
        score: tally.score().ok_or(too_little)?,
        written_by: concat!("foresail ", env!("CARGO_PKG_VERSION")).to_owned(),
        scaler: None,
    };
    Ok(ModelFile::new(description, trial.model))
}

/// What a scaler would still hold of `series` just before step `end`.
pub(super) fn retained(series: &Series, end: usize, settings: &ForecastSettings) -> Series {
    series.slice(end.saturating_sub(steps_in(retention(settings, series.step()), series.step()))..end)
}
