use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use jiff::SignedDuration;

use super::{
    connect::{PrometheusArgs, block_on},
    output,
};
use crate::{
    evaluate::review::{self, Prices, Review, ReviewOptions, Service, StatedPrice, Usage},
    files::{
        DemandOptions, ScalerFile,
        cost::{ListingChoice, UsageFiles, read_price_list, write_usage},
        read_demand, read_scaler_without_roles, write_atomically, write_atomically_with,
    },
    report::cost as wording,
    spec::{CapacityType, MOST_REPLICAS, TEAM_LABEL},
    units::parse_duration,
};

const USUAL_SPAN: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Review what GPUs cost, and find the cheapest commitment
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresail cost --usage usage.csv --price reserved=2.10 --price on-demand=3.50
  foresail cost --prometheus-url http://prometheus:9090 --gpus-per-node 8 --html review.html")]
pub struct Args {
    /// Files of timestamp,replicas. Exports merge; NAME says whose usage a file is
    #[arg(long, value_name = "[NAME=]FILE", num_args = 1.., conflicts_with = "demand")]
    usage: Vec<String>,
    /// A file of timestamp,requests, whose usage is simulated
    #[arg(long, value_name = "FILE", requires = "scaler")]
    demand: Option<PathBuf>,
    /// A scaler, whose pools give prices, the existing commitment and the limit on spot
    #[arg(long, value_name = "FILE")]
    scaler: Option<PathBuf>,
    /// Each row of the usage holds until the next, as in a file that is written on a change
    #[arg(long, requires = "usage")]
    rows_hold: bool,
    /// Review only this long before the end [default: all of a file, or 30d of Prometheus]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<SignedDuration>,
    /// Also write the usage, to merge with later exports
    #[arg(long, value_name = "FILE")]
    save_usage: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// Also write the review as one page
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,

    /// Per GPU-hour, for reserved, on-demand or spot. A replica is one GPU unless the usage counts them
    #[arg(long, value_name = "[GPU:]TYPE=PRICE", num_args = 1.., help_heading = "Prices")]
    price: Vec<StatedPrice>,
    /// A CSV of machines, with columns such as instance, gpu, gpus, region, on_demand, spot and commit_3y
    #[arg(long, value_name = "FILE", help_heading = "Prices")]
    price_list: Option<PathBuf>,
    #[command(flatten)]
    listing: ListingChoice,

    /// Nodes that are committed already [default: what the reserved pools hold]
    #[arg(long, value_name = "[GPU[@REGION]=]NODES", value_parser = committed, help_heading = "Commitment")]
    committed: Vec<(Option<String>, u32)>,
    /// The size of a node, which is bought or rented whole [default: the price list's, or 1]
    #[arg(long, value_name = "GPUS", value_parser = clap::value_parser!(u32).range(1..=1024), help_heading = "Commitment")]
    gpus_per_node: Option<u32>,
    /// The most of the usage at any moment that may run on spot [default: the scaler's, or 0]
    #[arg(long, value_name = "PERCENT", value_parser = percentage, help_heading = "Commitment")]
    max_spot_percent: Option<f64>,

    #[command(flatten)]
    files: DemandOptions,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
}

fn committed(text: &str) -> Result<(Option<String>, u32), String> {
    let (gpu, nodes) = text.rsplit_once('=').map_or((None, text), |(gpu, nodes)| (Some(gpu.to_owned()), nodes));
    let count = nodes.parse().ok().filter(|count| *count <= MOST_REPLICAS);
    Ok((gpu, count.ok_or(format!("{nodes:?} is not a whole number of nodes"))?))
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("must be from 0 to 100")
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let scaler = self.scaler.as_deref().map(read_scaler_without_roles).transpose()?;
        scaler.iter().flat_map(|scaler| &scaler.notes).for_each(|note| eprintln!("note: {note}"));
        // Doubts about the files belong on the page that is signed.
        let mut doubts = Vec::new();
        let options = self.options(scaler.as_ref(), &mut doubts)?;
        let usage = self.read_usage(scaler.as_ref(), &mut doubts)?;
        if let Some(path) = &self.save_usage {
            write_atomically_with(path, |file| write_usage(&usage, file))?;
        }
        let tell_doubts = || doubts.iter().for_each(|doubt| eprintln!("warning: {doubt}"));
        let mut review = review::review(&usage, &options).inspect_err(|_| tell_doubts())?;
        review.warnings.extend(doubts);
        if self.demand.is_some() {
            review.warnings.push("The usage is simulated from demand, with no spot interruptions.".to_owned());
        }
        review.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        if let Some(path) = &self.html {
            write_atomically(path, wording::page(&review).as_bytes())?;
        }
        match self.output {
            Format::Text => output::print(&text(&review))?,
            Format::Json => output::print_json(&review)?,
            Format::Csv => output::print(&wording::csv(&review))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn options(&self, scaler: Option<&ScalerFile>, doubts: &mut Vec<String>) -> anyhow::Result<ReviewOptions> {
        let listed = self.price_list.as_ref().map(|path| read_price_list(path, &self.listing, &self.files.table));
        let mut listed = listed.transpose()?.unwrap_or_default();
        doubts.append(&mut listed.warnings);
        let settings = scaler.map(|scaler| &scaler.settings);
        let with_spot =
            settings.filter(|settings| settings.pools.iter().any(|pool| pool.capacity_type == CapacityType::Spot));
        let allowed = with_spot.map(|settings| settings.spot.most.min(1.0 - settings.spot.protected));
        Ok(ReviewOptions {
            prices: Prices { stated: self.price.clone(), listed: output::told(listed) },
            committed: self.committed.clone(),
            gpus_per_node: self.gpus_per_node,
            spot_share: self.max_spot_percent.map(|percent| percent / 100.0).or(allowed).unwrap_or(0.0),
            time_zone: self
                .files
                .table
                .time_zone
                .clone()
                .or(settings.map(|settings| settings.forecast.time_zone.clone())),
        })
    }

    fn read_usage(&self, scaler: Option<&ScalerFile>, doubts: &mut Vec<String>) -> anyhow::Result<Usage> {
        let service = scaler.map(service);
        if let Some((path, service)) = self.demand.as_deref().zip(service.as_ref()) {
            return Ok(self.latest(self.simulate_usage(path, service)?));
        }
        if self.usage.is_empty() {
            let advice = "give --usage FILE, or --demand FILE with --scaler FILE, or --prometheus-url";
            anyhow::ensure!(self.prometheus.url.is_some(), advice);
            anyhow::ensure!(scaler.is_none(), "--scaler goes with --demand or --usage, not with Prometheus");
            let prometheus = self.prometheus.connect()?;
            let span = self.since.unwrap_or(USUAL_SPAN);
            return block_on(async { Ok(crate::observe::read_usage(&prometheus, span).await?) });
        }
        let recorded = self.latest(self.read_files(doubts)?);
        match service {
            Some(service) => Ok(service.adopt(recorded)?),
            None => Ok(recorded),
        }
    }

    fn latest(&self, mut usage: Usage) -> Usage {
        if let Some(span) = self.since {
            review::keep_latest(&mut usage, span);
        }
        usage
    }

    fn simulate_usage(&self, path: &Path, service: &Service) -> anyhow::Result<Usage> {
        let file = read_demand(path, &self.files)?;
        file.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let scenario = service.scenario(&file.into_demand())?;
        eprintln!("simulating {:.0} requests", scenario.requests());
        Ok(service.simulated_usage(&scenario))
    }

    fn read_files(&self, doubts: &mut Vec<String>) -> anyhow::Result<Usage> {
        let DemandOptions { column, values, step, duplicates, table } = &self.files;
        let for_demand = column.is_some() || values.is_some() || step.is_some() || duplicates.is_some();
        anyhow::ensure!(!for_demand, "--column, --values, --step and --duplicates are for --demand, not --usage");
        let mut files = UsageFiles { rows_hold: self.rows_hold, ..UsageFiles::default() };
        for given in &self.usage {
            let named = given.split_once('=').filter(|_| !Path::new(given).exists());
            let (name, path) = named.map_or((None, given.as_str()), |(name, path)| (Some(name), path));
            files.read(Path::new(path), name, table)?;
        }
        files.notes.iter().for_each(|note| eprintln!("note: {note}"));
        doubts.extend(files.warnings);
        Ok(files.usage)
    }
}

fn service(scaler: &ScalerFile) -> Service<'_> {
    let name = match &scaler.namespace {
        Some(namespace) => format!("{namespace}/{}", scaler.name),
        None => scaler.name.clone(),
    };
    Service { name, team: scaler.labels.get(TEAM_LABEL).map(String::as_str), settings: &scaler.settings }
}

fn text(review: &Review) -> String {
    let table = |sheet: wording::Sheet| output::table(&sheet.header, &sheet.rows);
    let mut blocks = vec![wording::period(review)];
    for commitment in &review.commitments {
        let (headline, reasons) = wording::advice(commitment);
        blocks.push(format!("{headline}.\n{}", reasons.join("\n")));
        blocks.extend(wording::commitment_sheets(commitment).into_iter().map(table));
    }
    blocks.extend(wording::spend_sheets(review).into_iter().map(table));
    blocks.join("\n\n")
}
