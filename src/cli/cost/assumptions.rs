//! The flags that say what is on sale, what is held, and what the future is taken to be.

use std::{ops::RangeInclusive, path::PathBuf};

use jiff::SignedDuration;

use crate::{
    cli::output,
    evaluate::review::{Existing, Interruptions, LateCost, Machine, Prices, ReviewOptions, StatedPrice},
    files::{
        cost::{ListingChoice, months, read_price_list},
        table::{TableOptions, parse_time},
    },
    spec::{CapacityType, MOST_REPLICAS, Settings, parse_price},
    units::parse_duration,
};

const USUAL_STARTUP: SignedDuration = SignedDuration::from_mins(5);
const USUAL_ALLOWED_LATE: f64 = 0.01;

#[derive(clap::Args)]
pub(super) struct Assumptions {
    /// Per GPU-hour, for reserved, on-demand or spot. A replica is one GPU unless the usage counts them
    #[arg(long, value_name = "[GPU:]TYPE=PRICE", num_args = 1.., help_heading = "Prices")]
    price: Vec<StatedPrice>,
    /// A CSV of machines with columns such as instance, gpu, gpus, region, on_demand and commit_3y, or SkyPilot's vms.csv
    #[arg(long, value_name = "FILE", help_heading = "Prices")]
    price_list: Option<PathBuf>,
    #[command(flatten)]
    listing: ListingChoice,
    /// The currency of prices that name none, such as EUR
    #[arg(long, value_name = "CODE", value_parser = currency, help_heading = "Prices")]
    currency: Option<String>,
    /// A machine that a bill names and that Foresail does not know
    #[arg(long, value_name = "NAME=GPU:COUNT", help_heading = "Prices")]
    machine: Vec<Machine>,

    /// Nodes that are committed already, and the date on which that ends [default: what the reserved pools hold]
    #[arg(long, value_name = "[GPU[@REGION]=]NODES[:END]", value_parser = committed, help_heading = "Commitment")]
    committed: Vec<(Option<String>, Existing)>,
    /// How much use will grow in a year, or fall if it is negative [default: the fitted trend]
    #[arg(long, value_name = "[GPU[@REGION]=]PERCENT", value_parser = growth, allow_hyphen_values = true, help_heading = "Commitment")]
    growth: Vec<(Option<String>, f64)>,
    /// The size of a node, which is bought or rented whole [default: the price list's or the bill's, or 1]
    #[arg(long, value_name = "GPUS", value_parser = clap::value_parser!(u32).range(1..=1024), help_heading = "Commitment")]
    gpus_per_node: Option<u32>,

    /// The most of the usage at any moment that may run on spot [default: the scaler's, or as in the usage]
    #[arg(long, value_name = "PERCENT", value_parser = within(0.0..=100.0), help_heading = "Spot and outages")]
    max_spot_percent: Option<f64>,
    /// How many times a day a spot node is taken back
    #[arg(long, value_name = "TIMES", value_parser = within(0.0..=100.0), help_heading = "Spot and outages")]
    spot_interruptions: Option<f64>,
    /// How long a node that replaces it takes to be ready [default: the scaler's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "spot_interruptions", help_heading = "Spot and outages")]
    startup: Option<SignedDuration>,
    /// The zones over which a region's nodes are spread
    #[arg(long, value_name = "COUNT", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100), help_heading = "Spot and outages")]
    zones: u32,
    /// What one late request costs, to set against the price of GPUs
    #[arg(long, value_name = "PRICE", value_parser = parse_price, help_heading = "Spot and outages")]
    late_cost: Option<f64>,
    /// The share of the time in which no node can be rented
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0, value_parser = within(0.0..=100.0), requires = "late_cost", help_heading = "Spot and outages")]
    shortage: f64,
}

fn split_gpu(text: &str) -> (Option<String>, &str) {
    text.rsplit_once('=').map_or((None, text), |(gpu, rest)| (Some(gpu.to_owned()), rest))
}

fn growth(text: &str) -> Result<(Option<String>, f64), String> {
    let (gpu, percent) = split_gpu(text);
    Ok((gpu, within(-100.0..=1000.0)(percent)? / 100.0))
}

fn committed(text: &str) -> Result<(Option<String>, Existing), String> {
    let (gpu, held) = split_gpu(text);
    let (nodes, end) = held.split_once(':').map_or((held, None), |(nodes, end)| (nodes, Some(end)));
    let count = nodes.parse().ok().filter(|count| *count <= MOST_REPLICAS);
    let nodes = count.ok_or(format!("{nodes:?} is not a whole number of nodes"))?;
    Ok((gpu, Existing { nodes, ends: end.map(parse_time).transpose()? }))
}

fn currency(text: &str) -> Result<String, &'static str> {
    let is_a_code = text.len() == 3 && text.bytes().all(|letter| letter.is_ascii_alphabetic());
    if is_a_code { Ok(text.to_uppercase()) } else { Err("give three letters, such as USD") }
}

fn within(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.trim_end_matches('%').parse().ok().filter(|number| range.contains(number));
        number.ok_or(format!("must be from {} to {}", range.start(), range.end()))
    }
}

impl Assumptions {
    pub fn options(
        &self,
        scaler: Option<&Settings>,
        table: &TableOptions,
        doubts: &mut Vec<String>,
    ) -> anyhow::Result<ReviewOptions> {
        let term_months = self.listing.term.as_deref().and_then(months);
        let names_a_column = self.listing.term.is_some() && term_months.is_none();
        anyhow::ensure!(!names_a_column || self.price_list.is_some(), "--term must be a length, such as 1y or 6mo");
        let listed = self.price_list.as_ref().map(|path| read_price_list(path, &self.listing, table));
        let mut listed = listed.transpose()?.unwrap_or_default();
        doubts.append(&mut listed.warnings);
        let listed = output::told(listed);
        let with_spot = scaler.filter(|it| it.pools.iter().any(|pool| pool.capacity_type == CapacityType::Spot));
        let allowed = with_spot.map(|it| it.spot.most.min(1.0 - it.spot.protected));
        Ok(ReviewOptions {
            machines: Machine::all(&listed, &self.machine),
            prices: Prices { stated: self.price.clone(), listed },
            currency: self.currency.clone(),
            committed: self.committed.clone(),
            term_months,
            growth: self.growth.clone(),
            gpus_per_node: self.gpus_per_node,
            spot_share: self.max_spot_percent.map(|percent| percent / 100.0).or(allowed),
            interruptions: self.interruptions(scaler),
            zones: self.zones,
            late_cost: self.late_cost.map(|per_request| LateCost { per_request, shortage: self.shortage / 100.0 }),
            time_zone: table.time_zone.clone().or(scaler.map(|it| it.forecast.time_zone.clone())),
        })
    }

    fn interruptions(&self, scaler: Option<&Settings>) -> Option<Interruptions> {
        let stated = scaler.and_then(|it| it.pools.iter().filter_map(|pool| pool.replica.startup_time).max());
        Some(Interruptions {
            per_hour: self.spot_interruptions? / 24.0,
            startup_hours: self.startup.or(stated).unwrap_or(USUAL_STARTUP).as_secs_f64() / 3600.0,
            allowed_late: scaler.map_or(USUAL_ALLOWED_LATE, |it| it.objective.allowed_share()),
        })
    }
}
