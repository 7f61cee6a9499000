//! The arguments that `forecast`, `backtest` and `train` share.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;

use super::calendar::CalendarArgs;
use crate::{
    files::{self, DemandFile, DemandOptions, ScalerFile},
    forecast::{
        ModelKind,
        backtest::{Baseline, Forecaster},
    },
    scaler::work_of,
    spec::{ForecastFields, ForecastSettings},
    units::{MINUTE, parse_duration},
};

/// The furthest that the models for minutes look.
pub const LONGEST_NEAR_HORIZON: SignedDuration = SignedDuration::from_hours(2);
const LONGEST_HORIZON: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// A scaler's YAML, for its forecast settings and the model that it pins
    #[arg(long, value_name = "FILE")]
    scaler: Option<PathBuf>,
    /// How much history to learn from [default: the scaler's, or 7d]
    #[arg(long, value_name = "DURATION", value_parser = history)]
    pub history: Option<SignedDuration>,
    /// How far to look ahead: up to 2h, or 90d for `forecast` [default: the scaler's, or 15m]
    #[arg(long, value_name = "DURATION", value_parser = horizon)]
    horizon: Option<SignedDuration>,
    #[command(flatten)]
    calendar: CalendarArgs,
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0).ok_or("must be a number above 0")
}

fn history(text: &str) -> Result<SignedDuration, String> {
    let fields = ForecastFields { history: text.to_owned(), ..ForecastFields::default() };
    ForecastSettings::new(&fields).map(|settings| settings.history).map_err(|error| error.problem)
}

fn horizon(text: &str) -> Result<SignedDuration, String> {
    let within = Some(parse_duration(text)?).filter(|horizon| (MINUTE..=LONGEST_HORIZON).contains(horizon));
    within.ok_or_else(|| "must be from 1m to 2h, or to 90d for `forecast`".to_owned())
}

impl SettingsArgs {
    /// The flags over `--scaler`, or over `otherwise` when there is none. The scaler comes too, since a pipe is read once.
    pub fn with_any_horizon(
        &self,
        otherwise: ForecastSettings,
    ) -> anyhow::Result<(ForecastSettings, Option<ScalerFile>)> {
        let scaler = self.scaler.as_deref().map(files::read_scaler).transpose()?;
        let mut base = scaler.as_ref().map_or(otherwise, |scaler| scaler.settings.forecast.clone());
        self.calendar.add_to(&mut base);
        let (history, horizon) = (self.history.unwrap_or(base.history), self.horizon.unwrap_or(base.horizon));
        Ok((ForecastSettings { history, horizon, ..base }, scaler))
    }

    /// The same, for the models that a scaler runs.
    pub fn over(&self, otherwise: ForecastSettings) -> anyhow::Result<(ForecastSettings, Option<ScalerFile>)> {
        let (settings, scaler) = self.with_any_horizon(otherwise)?;
        ensure!(
            settings.horizon <= LONGEST_NEAR_HORIZON,
            "--horizon must be from 1m to 2h; only `forecast` looks further"
        );
        Ok((settings, scaler))
    }
}

/// Reads a demand file, and says on stderr how it was understood.
pub fn read_demand(path: &Path, options: &DemandOptions) -> anyhow::Result<DemandFile> {
    let demand = files::read_demand(path, options)?;
    for note in &demand.notes {
        eprintln!("note: {}: {note}", path.display());
    }
    Ok(demand)
}

/// What `forecast` and `backtest` work on.
#[derive(clap::Args)]
pub struct DemandArgs {
    /// Demand: `timestamp,requests`, a Grafana or Prometheus export, or a request log
    pub file: PathBuf,
    /// Weigh requests by their tokens, as a scaler does. Results are then in requests of the file's mean lengths
    #[arg(long)]
    work: bool,
}

impl DemandArgs {
    pub fn read(&self, options: &DemandOptions) -> anyhow::Result<DemandFile> {
        let file = read_demand(&self.file, options)?;
        if file.tokens.is_some() && !self.work {
            let name = self.file.display();
            eprintln!("note: {name}: requests are counted whatever their lengths; --work weighs them by their tokens");
        }
        self.weighed(file)
    }

    pub fn weighed(&self, file: DemandFile) -> anyhow::Result<DemandFile> {
        if !self.work {
            return Ok(file);
        }
        let (work, name) = (work_of(&file.clone().into_demand()), self.file.display());
        let series =
            work.with_context(|| format!("{name}: --work needs the columns input_tokens and output_tokens"))?;
        Ok(DemandFile { series, ..file })
    }
}

/// What `--model` names: a built-in model, a baseline, or else a file.
pub fn forecaster(name: &str) -> anyhow::Result<Forecaster> {
    let built_in = ModelKind::ALL.into_iter().map(|kind| (kind.name(), Forecaster::BuiltIn(kind)));
    let baselines = Baseline::ALL.into_iter().map(|baseline| (baseline.name(), Forecaster::Baseline(baseline)));
    let known: Vec<_> = built_in.chain(baselines).collect();
    if let Some((_, forecaster)) = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(forecaster.clone());
    }
    if !Path::new(name).exists() {
        let names: Vec<&str> = known.iter().map(|(name, _)| *name).collect();
        bail!("--model {name:?} is neither a file nor one of: {}", names.join(", "));
    }
    Ok(Forecaster::File(Arc::new(files::read_model(Path::new(name))?)))
}
