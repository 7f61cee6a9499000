//! The flags that say what the simulated fleet is really like.

use std::path::PathBuf;

use jiff::SignedDuration;

use crate::{
    admission::{ByClass, Class},
    files::{read_lengths, table::TableOptions},
    simulate::FleetModel,
    units::parse_duration,
};

#[derive(clap::Args)]
#[group(id = "fleet")]
#[command(next_help_heading = "The simulated fleet")]
pub struct Args {
    /// The most requests that a replica runs at once [default: the scaler's, or 16]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    concurrency: Option<u32>,
    /// What a saturated replica completes [default: the scaler's, or 1.6]
    #[arg(long, value_name = "RATE", value_parser = capacity)]
    max_requests_per_second: Option<f64>,
    /// A replica's mean start-up [default: the scaler's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = startup_time)]
    startup_time: Option<SignedDuration>,
    /// Request lengths to draw from, as input_tokens,output_tokens [default: synthetic conversations]
    #[arg(long, value_name = "FILE")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    requests: Option<PathBuf>,
    /// The dead band of the cluster's HPAs; 0 where they honour `tolerance`
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, value_parser = tolerance)]
    hpa_tolerance: f64,
    /// Put the sidecar before each replica, with this mix, such as interactive=60,standard=30,batch=10
    #[arg(long, value_name = "MIX", num_args = 0..=1, default_missing_value = "standard=1", value_parser = class_mix)]
    sidecar: Option<ByClass<f64>>,
    /// Draws other arrivals, lengths and start-ups
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Args {
    pub fn applied_to(&self, model: FleetModel, reading: &TableOptions) -> anyhow::Result<FleetModel> {
        let lengths = self.requests.as_deref().map(|path| read_lengths(path, reading)).transpose()?;
        Ok(FleetModel {
            concurrency: self.concurrency.unwrap_or(model.concurrency),
            max_requests_per_second: self.max_requests_per_second.unwrap_or(model.max_requests_per_second),
            startup_time: self.startup_time.unwrap_or(model.startup_time),
            lengths: lengths.unwrap_or(model.lengths),
            hpa_tolerance: self.hpa_tolerance,
            sidecar: self.sidecar,
            seed: self.seed,
            ..model
        })
    }
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0).ok_or("must be a number above 0")
}

fn capacity(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (1e-4..=1e6).contains(value)).ok_or("must be a number from 0.0001 to 1000000")
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..1.0).contains(value)).ok_or("must be from 0 to below 1, such as 0.1")
}

fn startup_time(text: &str) -> Result<SignedDuration, String> {
    Some(parse_duration(text)?).filter(|time| *time <= SignedDuration::from_hours(2)).ok_or("must be at most 2h".into())
}

fn class_mix(text: &str) -> Result<ByClass<f64>, String> {
    let mut mix = ByClass::<f64>::default();
    for part in text.split(',') {
        let (name, weight) = part.split_once('=').ok_or(format!("{part:?} is not CLASS=WEIGHT"))?;
        let class = Class::named(name.trim()).ok_or(format!("{name:?} is not interactive, standard or batch"))?;
        let weight = weight.trim().parse::<f64>().ok().filter(|weight| (0.0..=1e9).contains(weight));
        mix[class] += weight.ok_or(format!("the weight of {name} must be a number, 0 or more"))?;
    }
    Some(mix).filter(|mix| Class::ALL.iter().any(|class| mix[*class] > 0.0)).ok_or("every weight is 0".into())
}
