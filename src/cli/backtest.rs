//! `foresail backtest`: how models would have done on past demand.

mod json;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;

use super::{
    inputs, many,
    output::{self, Format},
    pinned,
};
use crate::{
    evaluate::backtest::Comparison,
    files::{self, DemandFile, DemandOptions, LongFile, ScalerFile, SeriesForecasts, table::parse_time},
    forecast::{
        Forecast, ModelKind,
        backtest::{self, Baseline, Forecaster},
    },
    report::backtest::{BacktestReport, HEADER, Replica, Sheet},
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
    /// Requests a second that one replica serves, to turn errors into GPU-hours [default: the scaler's]
    #[arg(long, value_name = "RATE", value_parser = inputs::positive)]
    replica_rate: Option<f64>,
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

/// What every series is tested with.
struct Contest {
    settings: ForecastSettings,
    models: Vec<(String, Forecaster)>,
    scaler: Option<ScalerFile>,
}

type Entrants = Vec<(String, Vec<Forecast>)>;

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (settings, scaler) = self.settings.over(ForecastSettings::default())?;
        let mut contest = Contest { settings, models: self.models_to_walk()?, scaler };
        if let Some(file) = many::open(&self.demand.file, &self.reading)? {
            return self.run_many(&file, &contest);
        }
        let demand = self.demand.read(&self.reading)?;
        self.add_pinned(&mut contest, &demand.series);
        let own = self.compare.iter().map(|path| {
            let forecasts = output::told(files::read_forecasts(path, &self.reading.table, &demand)?);
            Ok((path.display().to_string(), forecasts))
        });
        let entrants = self.walk(&demand.series, &contest, own.collect::<anyhow::Result<_>>()?)?;
        if let Some(path) = &self.forecasts {
            files::write_forecasts(
                path,
                &[SeriesForecasts { series: None, forecasts: &entrants[0].1, unit: demand.unit }],
            )?;
        }
        let comparison = match Comparison::new(&demand.series, entrants) {
            Ok(comparison) => comparison,
            // Forecasts into a gap or a saturated stretch are still worth having.
            Err(nothing) if self.only_writes_forecasts() && self.output == Format::Text => {
                eprintln!("note: {nothing}");
                return Ok(ExitCode::SUCCESS);
            }
            Err(nothing) => return Err(nothing.into()),
        };
        let (report, unit) = (self.report(&comparison, &demand, &contest), demand.unit.to_string());
        if let Some(path) = &self.html {
            files::write_atomically(path, report.page(&self.demand.file.display().to_string(), &unit).as_bytes())?;
        }
        match self.output {
            Format::Json => output::print_json(&json::Backtest::new(&report))?,
            Format::Text => output::print(&text(&report, &unit))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn run_many(&self, file: &LongFile, contest: &Contest) -> anyhow::Result<ExitCode> {
        let is_plain = self.html.is_none() && self.forecasts.is_none() && self.compare.is_empty();
        anyhow::ensure!(
            is_plain,
            "--html, --forecasts and --compare are for one series; choose it with --where COLUMN=NAME"
        );
        let results = many::each(file, &self.reading, |series, demand| {
            let demand = self.demand.weighed(demand)?;
            let comparison = Comparison::new(&demand.series, self.walk(&demand.series, contest, Vec::new())?)?;
            Ok(json::Backtest::new(&self.report(&comparison, &demand, contest)).of_series(series))
        });
        let tests: Vec<_> = results.done.iter().map(|(_, test)| test).collect();
        match self.output {
            Format::Json => output::print_json(&serde_json::json!({"series": tests, "failed": results.failed}))?,
            Format::Text => {
                output::print(&output::table(
                    &json::SUMMARY,
                    &tests.iter().map(|it| it.summary()).collect::<Vec<_>>(),
                ))?;
            }
        }
        Ok(results.exit_code())
    }

    fn add_pinned(&self, contest: &mut Contest, series: &Series) {
        let Some(model) = contest.scaler.as_ref().filter(|_| self.models.is_empty()).and_then(pinned::find_or_warn)
        else {
            return;
        };
        let until = model.description().until;
        if until > self.from.unwrap_or(series.end() - series.step()) {
            eprintln!(
                "warning: the pinned model is left out, since it was trained until {until} and has seen the test"
            );
        } else {
            contest.models.insert(0, (model.pinned_name(), Forecaster::File(model)));
        }
    }

    /// The models' forecasts, and then `own`.
    fn walk(&self, series: &Series, contest: &Contest, own: Entrants) -> anyhow::Result<Entrants> {
        let from = self.from.unwrap_or_else(|| default_start(series, &contest.models, &own));
        check_size(series, from, &contest.settings)?;
        let walked = contest.models.par_iter().map(|(name, forecaster)| {
            if let Forecaster::File(model) = forecaster {
                pinned::warn_of_another_service(
                    model,
                    contest.scaler.as_ref().map(|it| it.name.as_str()),
                    Some(series),
                );
            }
            let forecasts = backtest::walk(series, from, &contest.settings, forecaster)
                .with_context(|| format!("cannot test {name} on {}", self.demand.file.display()))?;
            Ok((name.clone(), forecasts))
        });
        // Collected in two goes so that the error shown is the first in order, not the first in time.
        walked.collect::<Vec<_>>().into_iter().chain(own.into_iter().map(Ok)).collect()
    }

    fn report<'a>(&self, comparison: &'a Comparison, demand: &DemandFile, contest: &'a Contest) -> BacktestReport<'a> {
        let declared = contest.scaler.as_ref().map(|scaler| scaler.settings.replica);
        let stated = self.replica_rate.or(declared.and_then(|it| it.max_requests_per_second));
        let assumed = demand.series.mean().filter(|mean| *mean > 0.0).map_or(1.0, |mean| mean / Replica::ASSUMED_FLEET);
        let replica = Replica {
            requests_per_second: stated.unwrap_or(assumed),
            gpus: declared.and_then(|it| it.gpus).unwrap_or(1.0),
            is_assumed: stated.is_none(),
        };
        BacktestReport { comparison, unit: demand.unit.0, zone: &contest.settings.time_zone, replica }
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

fn text(report: &BacktestReport, unit: &str) -> String {
    let table = |(header, rows): Sheet| {
        let header: Vec<String> = header.into_iter().map(str::to_uppercase).collect();
        output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), &rows)
    };
    let ranking = [report.scope(), table((HEADER.into(), report.rows())), BacktestReport::legend(unit).join("\n")];
    let findings = [report.verdict().join("\n"), report.about_errors()].into_iter().filter(|block| !block.is_empty());
    ranking.into_iter().chain(findings).chain(report.error_sheets().map(table)).collect::<Vec<_>>().join("\n\n")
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
