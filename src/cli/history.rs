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
    units::{Demand, MINUTE, Sample, Series, parse_duration},
};

const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 731);

/// Export a scaler's demand from Prometheus, a row a minute
///
/// In a saturated minute the fleet was the limit, so demand was that much or more. A minute with no
/// complete reading has no row. Where the engine counts tokens, two more columns have the
/// input and output tokens of the minute's requests.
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
    /// The role to read, of a scaler that has roles [default: the first that requests reach]
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    input_tokens: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_tokens: Option<f32>,
}

impl Minute {
    fn of(demand: &Demand, index: usize) -> Option<Self> {
        let total = |series: &Series| series.rate(index).map(|rate| Unit(MINUTE).express(rate) as f32);
        let tokens = demand.tokens.as_ref();
        Some(Self {
            timestamp: demand.requests.time_at(index),
            requests: total(&demand.requests)?,
            saturated: matches!(demand.requests.sample(index), Sample::AtLeast(_)),
            input_tokens: tokens.and_then(|tokens| total(&tokens.input)).map(f32::round),
            output_tokens: tokens.and_then(|tokens| total(&tokens.output)).map(f32::round),
        })
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(self.since.is_none_or(|since| since <= LONGEST), "--since is more than the limit of two years");
        let demand = block_on(async {
            let scaler = LiveScaler::find(&self.name, self.namespace.as_deref(), self.role.as_deref()).await?;
            let length = self.since.unwrap_or(scaler.settings.forecast.kept_history());
            scaler.demand_before(&self.prometheus, length, self.until).await
        })?;
        let length = demand.requests.len();
        let minutes: Vec<Minute> = (0..length).filter_map(|index| Minute::of(&demand, index)).collect();
        let (saturated, missing) = (minutes.iter().filter(|minute| minute.saturated).count(), length - minutes.len());
        eprintln!("{} minutes, of which {saturated} saturated; {missing} more have no reading", minutes.len());
        match self.output {
            Format::Json => output::print_json(&History { minutes })?,
            Format::Csv => output::print(&to_csv(&minutes, demand.tokens.is_some()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn to_csv(minutes: &[Minute], with_tokens: bool) -> String {
    let token_columns = if with_tokens { ",input_tokens,output_tokens" } else { "" };
    let mut lines = vec![format!("timestamp,requests,saturated{token_columns}")];
    for minute in minutes {
        let mut cells = vec![minute.timestamp.to_string(), minute.requests.to_string(), minute.saturated.to_string()];
        if with_tokens {
            let tokens = [minute.input_tokens, minute.output_tokens];
            cells.extend(tokens.map(|count| count.map(|count| count.to_string()).unwrap_or_default()));
        }
        lines.push(cells.join(","));
    }
    lines.join(
        "
",
    )
}
