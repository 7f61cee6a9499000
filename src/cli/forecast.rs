//! `foresail forecast`: what comes after the end of a demand file.

use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    inputs,
    output::{self, Format},
};
use crate::{
    files::DemandOptions,
    forecast::{ModelKind, backtest},
    spec::ForecastSettings,
    units::number,
};

/// Forecast the 15 minutes after the end of a demand file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail forecast demand.csv --model llama.safetensors")]
pub struct Args {
    #[command(flatten)]
    demand: inputs::DemandArgs,
    /// blend, regression, network, lstm, last, yesterday, or a file from `train`
    #[arg(long, default_value = ModelKind::default().name())]
    model: String,
    #[command(flatten)]
    settings: inputs::SettingsArgs,
    /// The format of the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    reading: DemandOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outlook {
    model: String,
    origin: Timestamp,
    step_seconds: i64,
    /// Values are requests in this many seconds, as in the file.
    unit_seconds: i64,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    timestamp: Timestamp,
    p50: f32,
    p90: f32,
    p95: f32,
    p99: f32,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let settings = self.settings.over(ForecastSettings::default())?;
        let forecaster = inputs::forecaster(&self.model)?;
        let demand = self.demand.read(&self.reading)?;
        let forecast = backtest::next(&demand.series, &settings, &forecaster).with_context(|| self.model.clone())?;
        let steps = forecast.steps.iter().enumerate().map(|(lead, quantiles)| {
            let [p50, p90, p95, p99] = quantiles.to_array().map(|rate| demand.unit.express(rate) as f32);
            Step { timestamp: forecast.time_at(lead), p50, p90, p95, p99 }
        });
        let outlook = Outlook {
            model: self.model,
            origin: forecast.start,
            step_seconds: forecast.step.as_secs(),
            unit_seconds: demand.unit.0.as_secs(),
            steps: steps.collect(),
        };
        match self.output {
            Format::Json => output::print_json(&outlook)?,
            Format::Text => {
                let rows: Vec<_> = outlook.steps.iter().map(Step::cells).collect();
                let table = output::table(&["TIME", "P50", "P90", "P95", "P99"], &rows);
                output::print(&format!("Forecast by {}, in {}\n\n{table}", outlook.model, demand.unit))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Step {
    fn cells(&self) -> Vec<String> {
        let values = [self.p50, self.p90, self.p95, self.p99].map(|value| number(value.into()));
        std::iter::once(self.timestamp.to_string()).chain(values).collect()
    }
}
