//! `foresail backtest`: how models would have done on past demand.

mod json;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;

use super::{
    inputs,
    output::{self, Format},
};
use crate::{
    evaluate::backtest::Comparison,
    files::{self, DemandOptions, table::parse_time},
    forecast::{
        Forecast, ModelKind,
        backtest::{self, Baseline, Forecaster},
    },
    report::backtest::{BacktestReport, HEADER},
    spec::ForecastSettings,
    units::Series,
};

const LONGEST_DEFAULT_TEST: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Every forecast step is held in memory: this many take about 2 GB for each model.
const MOST_FORECAST_STEPS: i64 = 50_000_000;

/// Compare models on past demand, each seeing only what came before its forecast
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail backtest demand.csv --model llama.safetensors --html backtest.html")]
pub struct Args {
    #[command(flatten)]
    demand: inputs::DemandArgs,
    /// The first time to forecast [default: where the model files' training ends, else the last third, at most 7d]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Timestamp>,
    /// Also test this: a file from `train`, or lstm, which takes a minute or so. May be repeated
    #[arg(long = "model", value_name = "MODEL")]
    models: Vec<String>,
    /// Also score your own forecasts, with the columns origin,timestamp,p50,p90,p95. May be repeated
    #[arg(long, value_name = "FILE")]
    compare: Vec<PathBuf>,
    /// Write every forecast of the first --model, or of the default one. No other model runs, except for
    /// --compare or --html
    #[arg(long, value_name = "FILE")]
    forecasts: Option<PathBuf>,
    /// Write a report with plots of forecast, actual and calibration
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    settings: inputs::SettingsArgs,
    /// The format of the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    reading: DemandOptions,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let settings = self.settings.over(ForecastSettings::default())?;
        let models = self.models_to_walk()?;
        let demand = self.demand.read(&self.reading)?;
        let series = &demand.series;
        let own = self.compare.iter().map(|path| {
            let forecasts = super::output::told(files::read_forecasts(path, &self.reading.table, &demand)?);
            Ok((path.display().to_string(), forecasts))
        });
        let own = own.collect::<anyhow::Result<Vec<_>>>()?;
        let from = self.from.unwrap_or_else(|| default_start(series, &models, &own));
        check_size(series, from, &settings)?;

        let walked = models.into_par_iter().map(|(name, forecaster)| {
            let forecasts = backtest::walk(series, from, &settings, &forecaster)
                .with_context(|| format!("cannot test {name} on {}", self.demand.file.display()))?;
            Ok((name, forecasts))
        });
        // Collected in two goes so that the error shown is the first in order, not the first in time.
        let mut entrants = walked.collect::<Vec<_>>().into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        if let Some(path) = &self.forecasts {
            files::write_forecasts(path, &entrants[0].1, demand.unit)?;
        }
        entrants.extend(own);

        let comparison = match Comparison::new(series, entrants) {
            Ok(comparison) => comparison,
            // Forecasts into a gap or a saturated stretch are still worth having.
            Err(nothing) if self.only_writes_forecasts() && self.output == Format::Text => {
                eprintln!("note: {nothing}");
                return Ok(ExitCode::SUCCESS);
            }
            Err(nothing) => return Err(nothing.into()),
        };
        let report = BacktestReport { comparison: &comparison, unit: demand.unit.0 };
        let unit = demand.unit.to_string();
        if let Some(path) = &self.html {
            files::write_atomically(path, report.page(&self.demand.file.display().to_string(), &unit).as_bytes())?;
        }
        match self.output {
            Format::Json => output::print_json(&json::Backtest::new(&comparison, demand.unit))?,
            Format::Text => {
                let header = HEADER.map(str::to_uppercase);
                let table = output::table(&header.each_ref().map(String::as_str), &report.rows());
                output::print(&format!(
                    "{}\n\n{table}\n\n{}",
                    report.scope(),
                    BacktestReport::legend(&unit).join("\n")
                ))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn only_writes_forecasts(&self) -> bool {
        self.forecasts.is_some() && self.compare.is_empty() && self.html.is_none()
    }

    /// Those asked for, then the default, then the other quick ones.
    fn models_to_walk(&self) -> anyhow::Result<Vec<(String, Forecaster)>> {
        let quick = [ModelKind::default(), ModelKind::Regression, ModelKind::Network].map(ModelKind::name);
        let mut names: Vec<&str> = self.models.iter().map(String::as_str).collect();
        if !self.only_writes_forecasts() {
            names.extend(quick.into_iter().chain(Baseline::ALL.map(Baseline::name)));
        } else if names.is_empty() {
            names.push(ModelKind::default().name());
        }
        let distinct = names.iter().enumerate().filter(|(index, name)| !names[..*index].contains(name));
        distinct.map(|(_, name)| Ok(((*name).to_owned(), inputs::forecaster(name)?))).collect()
    }
}

/// The first time that is fair to every model file and covered by every file of forecasts.
fn default_start(series: &Series, models: &[(String, Forecaster)], own: &[(String, Vec<Forecast>)]) -> Timestamp {
    let test = (series.len() / 3).min((LONGEST_DEFAULT_TEST.as_secs() / series.step().as_secs()) as usize);
    let last_part = series.time_at(series.len() - test.max(1));
    let trained_until = models.iter().filter_map(|(_, forecaster)| match forecaster {
        Forecaster::File(file) => Some(file.description().until),
        _ => None,
    });
    let first_origins = own.iter().filter_map(|(_, forecasts)| Some(forecasts.first()?.start));
    trained_until.chain(first_origins).max().filter(|from| *from > series.start()).unwrap_or(last_part)
}

fn check_size(series: &Series, from: Timestamp, settings: &ForecastSettings) -> anyhow::Result<()> {
    let step = series.step().as_secs();
    let origins = series.end().duration_since(from.max(series.start())).as_secs() / step;
    anyhow::ensure!(
        origins * (settings.horizon.as_secs() / step).max(1) <= MOST_FORECAST_STEPS,
        "the test has more than the limit of {MOST_FORECAST_STEPS} forecast steps; pass --step 1m or a later --from"
    );
    Ok(())
}
