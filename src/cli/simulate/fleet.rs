//! The flags that say what the simulated fleet is really like.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use jiff::SignedDuration;

use crate::{
    admission::{ByClass, Class},
    cli::study::one_of,
    files::{read_lengths, table::TableOptions},
    simulate::{Balancer, Blueprint, Engine, Lengths, Overrides, StartupTimes, StoredLoad, Stretch},
    spec::{DeclaredReplica, Settings},
    units::parse_duration,
};

const USUAL_MAX_REQUESTS: u32 = 256;

#[derive(clap::Args)]
#[group(id = "fleet")]
#[command(next_help_heading = "The simulated fleet")]
pub struct Args {
    /// The most requests that a replica runs at once [default: 256 with --engine, the scaler's, or 16]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    concurrency: Option<u32>,
    /// What a saturated replica completes [default: what --engine does, the scaler's, or 1.6]
    #[arg(long, value_name = "RATE", value_parser = capacity)]
    max_requests_per_second: Option<f64>,
    /// The seconds that a forward pass takes, and the cache's size in tokens, such as
    /// pass=0.013,prompt-token=49e-6,request=33e-6,cached-token=43e-9,cache=300000
    #[arg(long, value_name = "COSTS", value_parser = engine)]
    engine: Option<Engine>,
    /// How requests are spread over the replicas. A Kubernetes Service is random [default: least-loaded, or gateway for a scaler with such a router]
    #[arg(long, value_parser = one_of(&Balancer::ALL, Balancer::name))]
    balancer: Option<Balancer>,
    /// Store this share of each hour's requests at the gateway as a batch, on top of them
    #[arg(long, value_name = "SHARE", value_parser = stored_share)]
    stored_work: Option<f64>,
    /// The time that such a batch has
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration, requires = "stored_work")]
    stored_window: SignedDuration,
    /// A replica's mean start-up [default: the scaler's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = startup_time)]
    startup_time: Option<SignedDuration>,
    /// What a new node adds to the one start-up in four that needs it [default: 40% of the rest]
    #[arg(long, value_name = "DURATION", value_parser = startup_time)]
    node_launch_time: Option<SignedDuration>,
    /// Request lengths to draw from, as input_tokens,output_tokens [default: synthetic conversations]
    #[arg(long, value_name = "FILE")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    requests: Option<PathBuf>,
    /// Multiply the lengths of prompts and of answers, such as 2,1
    #[arg(long, value_name = "INPUT,OUTPUT", default_value = "1,1", value_parser = stretch)]
    pub scale_lengths: Stretch,
    /// The dead band of the cluster's HPAs; 0 where they honour `tolerance`
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, value_parser = tolerance)]
    hpa_tolerance: f64,
    /// Put the sidecar before each replica, with this mix, such as interactive=60,standard=30,batch=10
    #[arg(long, value_name = "MIX", num_args = 0..=1, default_missing_value = "standard=1", value_parser = class_mix)]
    sidecar: Option<ByClass<f64>>,
    /// The seconds that the cache of one token of a prompt takes from Prefill to Decode
    #[arg(long, value_name = "SECONDS", default_value_t = Blueprint::USUAL_TRANSFER, value_parser = transfer)]
    cache_transfer: f64,
    /// Draws other arrivals, lengths and start-ups
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Args {
    pub fn read_lengths(&self, reading: &TableOptions) -> anyhow::Result<Lengths> {
        let sample = self.requests.as_deref().map(|path| read_lengths(path, reading)).transpose()?;
        Ok(sample.map(crate::cli::output::told).unwrap_or_default().times(self.scale_lengths))
    }

    pub fn blueprint(&self, settings: &Settings, lengths: Lengths) -> anyhow::Result<Blueprint> {
        let replica = DeclaredReplica {
            concurrency: self.concurrency,
            max_requests_per_second: self.max_requests_per_second,
            startup_time: self.startup_time,
            ..DeclaredReplica::default()
        };
        let engine = self
            .engine
            .map(|engine| Engine { max_requests: self.concurrency.unwrap_or(engine.max_requests), ..engine });
        let mut blueprint = Blueprint {
            stored_load: self
                .stored_work
                .map(|share| StoredLoad { share, window_seconds: self.stored_window.as_secs_f64() }),
            hpa_tolerance: self.hpa_tolerance,
            sidecar: self.sidecar,
            transfer_seconds_per_token: self.cache_transfer,
            seed: self.seed,
            ..Blueprint::new(settings, &Overrides { replica, engine, lengths })
        };
        blueprint.balancer = self.balancer.unwrap_or(blueprint.balancer);
        let has_gateway = blueprint.balancer == Balancer::Gateway;
        ensure!(has_gateway || settings.min_replicas > 0, "only --balancer gateway holds requests for minReplicas: 0");
        ensure!(has_gateway || self.stored_work.is_none(), "--stored-work needs --balancer gateway");
        ensure!(
            !has_gateway || settings.roles.is_empty() && self.sidecar.is_none(),
            "the gateway is simulated without roles and without --sidecar"
        );
        if let Some(node_launch) = self.node_launch_time {
            for pool in &mut blueprint.pools {
                pool.startup = StartupTimes::with_node_launch(pool.startup.mean(), node_launch)
                    .context("--node-launch-time must be at most four times the mean start-up, which includes it")?;
            }
        }
        Ok(blueprint)
    }
}

fn engine(text: &str) -> Result<Engine, String> {
    let mut engine = Engine::flat(0.0, USUAL_MAX_REQUESTS);
    for part in text.split(',') {
        let (key, value) = part.split_once('=').ok_or(format!("{part:?} is not NAME=NUMBER"))?;
        let within = |least: f64, most: f64| {
            let number = value.trim().parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or(format!("{key} must be a number from {least} to {most}"))
        };
        match key.trim() {
            "pass" => engine.per_pass = within(1e-6, 3600.0)?,
            "prompt-token" => engine.per_prompt_token = within(0.0, 1.0)?,
            "request" => engine.per_request = within(0.0, 3600.0)?,
            "cached-token" => engine.per_cached_token = within(0.0, 1.0)?,
            "cache" => engine.cache_tokens = Some(within(1.0, 1e12)? as u64),
            _ => return Err(format!("{key:?} is not pass, prompt-token, request, cached-token or cache")),
        }
    }
    if engine.per_pass > 0.0 { Ok(engine) } else { Err("give at least pass=SECONDS".to_owned()) }
}

fn stretch(text: &str) -> Result<Stretch, &'static str> {
    let factor = |part: &str| part.trim().parse().ok().filter(|factor| (0.001..=1000.0).contains(factor));
    let factors = text.split_once(',').and_then(|(input, output)| factor(input).zip(factor(output)));
    let (input, output) = factors.ok_or("must be two factors from 0.001 to 1000, such as 2,1")?;
    Ok(Stretch { input, output })
}

fn capacity(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (1e-4..=1e6).contains(value)).ok_or("must be a number from 0.0001 to 1000000")
}

fn stored_share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=10.0).contains(value)).ok_or("must be from 0 to 10, such as 0.1")
}

fn transfer(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=0.01).contains(value)).ok_or("must be from 0 to 0.01, such as 1e-5")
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
