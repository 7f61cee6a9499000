//! `foresail history`: a scaler's past demand, as `serve` sees it.

use std::process::ExitCode;

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{
    connect::{LiveScaler, PrometheusArgs, block_on},
    output,
};
use crate::{
    files::{Unit, table::parse_time},
    units::{Sample, Series, floor_minute, parse_duration},
};

const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 731);

/// Export a scaler's demand from Prometheus, a row a minute
///
/// In a saturated minute the fleet was the limit, so demand was that much or more. A minute with no
/// complete reading has no row.
#[derive(clap::Args)]
#[command(
    mut_arg("prometheus_url", |url| url.required(true)),
    after_help = "Example:\n  foresail history llama -n serving --prometheus-url http://localhost:9090 > demand.csv"
)]
pub struct Args {
    /// The PredictiveScaler
    name: String,
    /// Its namespace [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// How far back to go [default: the scaler's forecast.history]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<SignedDuration>,
    /// Where to end, and count --since from [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// The format of the result
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Csv,
    Json,
}

#[derive(Serialize)]
struct History {
    minutes: Vec<Minute>,
}

#[derive(Serialize)]
struct Minute {
    timestamp: Timestamp,
    requests: f32,
    saturated: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(self.since.is_none_or(|since| since <= LONGEST), "--since is more than the limit of two years");
        let series = block_on(async {
            let scaler = LiveScaler::find(&self.name, self.namespace.as_deref()).await?;
            read(&scaler, &self.prometheus, self.since.unwrap_or(scaler.settings.forecast.history), self.until).await
        })?;
        let minutes = series.samples().enumerate().filter_map(|(index, sample)| {
            let requests = Unit(series.step()).express(sample.rate()?) as f32;
            Some(Minute { timestamp: series.time_at(index), requests, saturated: matches!(sample, Sample::AtLeast(_)) })
        });
        let minutes: Vec<Minute> = minutes.collect();
        let (saturated, missing) = (minutes.iter().filter(|it| it.saturated).count(), series.len() - minutes.len());
        eprintln!("{} minutes, of which {saturated} saturated; {missing} more have no reading", minutes.len());
        match self.output {
            Format::Json => output::print_json(&History { minutes })?,
            Format::Csv => {
                let rows = minutes.iter().map(|it| format!("{},{},{}", it.timestamp, it.requests, it.saturated));
                output::print(&format!("timestamp,requests,saturated\n{}", rows.collect::<Vec<_>>().join("\n")))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The `length` of demand before `until`, or before now. Finding none is an error.
pub async fn read(
    scaler: &LiveScaler,
    prometheus: &PrometheusArgs,
    length: SignedDuration,
    until: Option<Timestamp>,
) -> anyhow::Result<Series> {
    let now = Timestamp::now();
    let end = floor_minute(until.map_or(now, |until| until.min(now)));
    let start = end.checked_sub(length)?;
    let series = scaler.history(&prometheus.connect()?, start..end).await?;
    let key = &scaler.object.key;
    ensure!(
        series.known() > 0,
        "Prometheus has no demand for {key} from {start} to {end}; `foresail doctor {} -n {}` checks its queries",
        key.name,
        key.namespace
    );
    Ok(series)
}
