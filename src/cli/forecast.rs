//! `foresail forecast`: what comes after the end of a demand file.

mod printed;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use jiff::SignedDuration;

use self::printed::Outlook;
use super::{
    inputs::{self, LONGEST_NEAR_HORIZON},
    many,
    output::{self, Format},
    pinned,
};
use crate::{
    files::{self, DemandFile, DemandOptions, LongFile, SeriesForecasts},
    forecast::{
        ModelKind,
        backtest::{self, Forecaster},
        long_range,
    },
    report::{self, Page},
    spec::ForecastSettings,
    units::{Series, minute, number},
};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Forecast the minutes, or up to 90 days, after the end of a demand file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresail forecast demand.csv --html forecast.html
  foresail forecast demand.csv --horizon 30d --by day")]
pub struct Args {
    #[command(flatten)]
    demand: inputs::DemandArgs,
    /// blend, regression, network, lstm, last, yesterday, or a file from `train` [default: the scaler's, or blend]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    settings: inputs::SettingsArgs,
    /// The step of a forecast for planning [default: hour, for a horizon beyond 2h]
    #[arg(long, value_name = "STEP")]
    by: Option<By>,
    /// Also write the forecast as origin,timestamp,p50,p90,p95: CSV, or Parquet for a name that ends in .parquet
    #[arg(long, value_name = "FILE")]
    forecasts: Option<PathBuf>,
    /// Also write a page with the forecast and what it is made of
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The format of the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    reading: DemandOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Hour,
    Day,
}

/// What every series is forecast with.
struct Method {
    settings: ForecastSettings,
    name: String,
    forecaster: Forecaster,
    scaler: Option<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let method = self.method()?;
        if let Some(file) = many::open(&self.demand.file, &self.reading)? {
            return self.run_many(&file, &method);
        }
        let demand = self.demand.read(&self.reading)?;
        let outlook = self.forecast(&demand, &method)?;
        outlook.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        self.save([(None, &outlook)].into_iter())?;
        if let Some(path) = &self.html {
            files::write_atomically(path, self.page(&demand.series, &outlook).as_bytes())?;
        }
        match self.output {
            Format::Json => output::print_json(&outlook.json(None))?,
            Format::Text => output::print(&outlook.text())?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn run_many(&self, file: &LongFile, method: &Method) -> anyhow::Result<ExitCode> {
        ensure!(self.html.is_none(), "--html shows one series; choose it with --where COLUMN=NAME");
        let results = many::each(file, &self.reading, |_, demand| self.forecast(&self.demand.weighed(demand)?, method));
        for (series, outlook) in &results.done {
            outlook.warnings.iter().for_each(|warning| eprintln!("warning: {series}: {warning}"));
        }
        self.save(results.done.iter().map(|(series, outlook)| (Some(series.as_str()), outlook)))?;
        match self.output {
            Format::Json => output::print_json(&printed::ManyJson::new(&results))?,
            Format::Text => output::print(&printed::summary(&results.done))?,
        }
        Ok(results.exit_code())
    }

    fn is_far(&self, settings: &ForecastSettings) -> bool {
        self.by.is_some() || settings.horizon > LONGEST_NEAR_HORIZON
    }

    fn method(&self) -> anyhow::Result<Method> {
        let (settings, scaler) = self.settings.with_any_horizon(ForecastSettings::default())?;
        let is_far = self.is_far(&settings);
        ensure!(!is_far || self.model.is_none(), "--model is for a horizon of up to 2h, without --by");
        let pinned = scaler.as_ref().filter(|_| !is_far && self.model.is_none()).and_then(pinned::find_or_warn);
        scaler.iter().for_each(pinned::note_external);
        let name = self.model.clone().unwrap_or_else(|| ModelKind::default().to_string());
        let (name, forecaster) = match pinned {
            Some(model) => (model.pinned_name(), Forecaster::File(model)),
            None => (name.clone(), inputs::forecaster(&name)?),
        };
        Ok(Method { settings, name, forecaster, scaler: scaler.map(|scaler| scaler.name) })
    }

    fn forecast(&self, demand: &DemandFile, method: &Method) -> anyhow::Result<Outlook> {
        let Method { settings, name, forecaster, scaler } = method;
        let (series, unit) = (&demand.series, demand.unit);
        let is_by_day = series.step() >= DAY && self.model.is_none() && series.known() > 1;
        if self.is_far(settings) || is_by_day {
            return self.forecast_far(demand, settings);
        }
        if let Forecaster::File(model) = forecaster {
            pinned::warn_of_another_service(model, scaler.as_deref(), Some(series));
        }
        let (forecast, explanation) = backtest::next(series, settings, forecaster).with_context(|| name.clone())?;
        let is_flat = explanation.is_none() && !matches!(forecaster, Forecaster::Baseline(_));
        let warning =
            is_flat.then(|| "the history is too short for a forecast, so its last value is repeated".to_owned());
        Ok(Outlook { model: name.clone(), forecast, explanation, unit, warnings: warning.into_iter().collect() })
    }

    fn forecast_far(&self, demand: &DemandFile, settings: &ForecastSettings) -> anyhow::Result<Outlook> {
        let step = match self.by {
            Some(By::Hour) => HOUR,
            None if demand.series.step() <= HOUR => HOUR,
            Some(By::Day) | None => DAY,
        };
        // A scaler's history is chosen for the next minutes.
        let settings =
            ForecastSettings { history: self.settings.history.unwrap_or(SignedDuration::MAX), ..settings.clone() };
        let far = long_range::forecast(&demand.series, &settings, step)?;
        let days = |span: SignedDuration| number(span.div_duration_f64(DAY));
        let (history, horizon) = (days(far.history), days(settings.horizon.max(step)));
        let warning = if far.history < 6 * DAY + 12 * HOUR {
            Some(format!("the history of {history} days is too short to show every day of the week"))
        } else {
            (settings.horizon > far.history + DAY).then(|| {
                format!("the history of {history} days is too short for a horizon of {horizon} days: it cannot show growth or seasons over that long, so the bands are partly assumed")
            })
        };
        // Counts in a step become counts in the new step, and rates stay as they are.
        let unit = if demand.unit.0 == demand.series.step() { files::Unit(step) } else { demand.unit };
        let (forecast, explanation) = (far.forecast, Some(far.explanation));
        Ok(Outlook {
            model: "long-range".to_owned(),
            forecast,
            explanation,
            unit,
            warnings: warning.into_iter().collect(),
        })
    }

    fn save<'a>(&self, outlooks: impl Iterator<Item = (Option<&'a str>, &'a Outlook)>) -> anyhow::Result<()> {
        let Some(path) = &self.forecasts else { return Ok(()) };
        let one = |(series, it): (_, &'a Outlook)| SeriesForecasts {
            series,
            forecasts: std::slice::from_ref(&it.forecast),
            unit: it.unit,
        };
        Ok(files::write_forecasts(path, &outlooks.map(one).collect::<Vec<_>>())?)
    }

    fn page(&self, history: &Series, outlook: &Outlook) -> String {
        let (forecast, explanation) = outlook.in_its_unit();
        let (unit, period) =
            (outlook.unit.to_string(), format!("{} to {}", minute(forecast.start), minute(forecast.end())));
        let mut page = Page::new(
            &format!("Forecast of {}", self.demand.file.display()),
            &format!("By {}, for {period}", outlook.model),
        );
        if !outlook.warnings.is_empty() {
            page.banner(report::Tone::Warning, "Before you rely on this", &outlook.warnings);
        }
        let history = history.scaled(std::iter::repeat(outlook.unit.express(1.0)));
        report::forecast::add_chart(&mut page, &history, &forecast, &unit);
        if let Some(explanation) = &explanation {
            report::forecast::add_explanation(&mut page, &forecast, explanation, &unit);
        }
        page.finish()
    }
}
