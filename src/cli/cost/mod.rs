mod assumptions;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use jiff::SignedDuration;

use self::assumptions::Assumptions;
use super::{
    connect::{PrometheusArgs, block_on},
    output,
};
use crate::{
    evaluate::review::{self, Machine, Review, Service, Usage},
    files::{
        DemandOptions, ScalerFile,
        cost::{UsageFiles, write_usage},
        read_demand, read_scaler_without_roles, write_atomically, write_atomically_with,
    },
    report::cost as wording,
    simulate::Scenario,
    spec::TEAM_LABEL,
    units::parse_duration,
};

const USUAL_SPAN: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Review what GPUs cost, and advise how many to reserve for the coming term
#[derive(clap::Args)]
#[command(after_help = "Examples:
  foresail cost --usage usage.csv --price reserved=2.10 --price on-demand=3.50
  foresail cost --prometheus-url http://prometheus:9090 --gpus-per-node 8 --html review.html")]
pub struct Args {
    /// Files of timestamp,replicas, FOCUS bills or OpenCost's allocations. NAME says whose usage a file is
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
    /// The tag or label that names the team in a bill [default: foresail.dev/team or team]
    #[arg(long, value_name = "KEY", requires = "usage")]
    team_label: Option<String>,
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

    #[command(flatten)]
    assumptions: Assumptions,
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

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let scaler = self.scaler.as_deref().map(read_scaler_without_roles).transpose()?;
        scaler.iter().flat_map(|scaler| &scaler.notes).for_each(|note| eprintln!("note: {note}"));
        // Doubts about the files belong on the page that is signed.
        let mut doubts = Vec::new();
        let model = scaler.as_ref().filter(|_| self.demand.is_some()).and_then(super::pinned::find_or_warn);
        let service = scaler.as_ref().map(|scaler| Service { model, ..service(scaler) });
        let options =
            self.assumptions.options(service.as_ref().map(|it| it.settings), &self.files.table, &mut doubts)?;
        let simulated = self.demand.as_deref().zip(service.as_ref());
        let simulated =
            simulated.map(|(path, it)| self.read_scenario(path, it).map(|scenario| (it, scenario))).transpose()?;
        let usage = match &simulated {
            Some((service, scenario)) => self.latest(service.simulated_usage(scenario)),
            None => self.read_usage(service.as_ref(), &options.machines, &mut doubts)?,
        };
        if let Some(path) = &self.save_usage {
            write_atomically_with(path, |file| write_usage(&usage, file))?;
        }
        let tell_doubts = || doubts.iter().for_each(|doubt| eprintln!("warning: {doubt}"));
        let mut review = review::review(&usage, &options).inspect_err(|_| tell_doubts())?;
        review.warnings.extend(doubts);
        if let Some((service, scenario)) = &simulated {
            review.by_attainment = service.by_attainment(scenario, &options)?;
            review.warnings.push("The usage is simulated from demand, with no spot interruptions.".to_owned());
        } else if options.late_cost.is_some() {
            eprintln!("note: to set --late-cost against the attainment as well, give --demand and --scaler");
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

    fn read_usage(
        &self,
        service: Option<&Service>,
        machines: &[Machine],
        doubts: &mut Vec<String>,
    ) -> anyhow::Result<Usage> {
        if self.usage.is_empty() {
            let advice = "give --usage FILE, or --demand FILE with --scaler FILE, or --prometheus-url";
            anyhow::ensure!(self.prometheus.url.is_some(), advice);
            anyhow::ensure!(service.is_none(), "--scaler goes with --demand or --usage, not with Prometheus");
            let prometheus = self.prometheus.connect()?;
            let span = self.since.unwrap_or(USUAL_SPAN);
            return block_on(async { Ok(crate::observe::read_usage(&prometheus, span).await?) });
        }
        let recorded = self.latest(self.read_files(machines, doubts)?);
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

    fn read_scenario(&self, path: &Path, service: &Service) -> anyhow::Result<Scenario> {
        let file = read_demand(path, &self.files)?;
        file.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let scenario = service.scenario(&file.into_demand())?;
        eprintln!("simulating {:.0} requests", scenario.requests());
        Ok(scenario)
    }

    fn read_files(&self, machines: &[Machine], doubts: &mut Vec<String>) -> anyhow::Result<Usage> {
        let DemandOptions { column, values, step, duplicates, table } = &self.files;
        let for_demand = column.is_some() || values.is_some() || step.is_some() || duplicates.is_some();
        anyhow::ensure!(!for_demand, "--column, --values, --step and --duplicates are for --demand, not --usage");
        let mut files = UsageFiles::default();
        (files.rows_hold, files.machines, files.team_label) =
            (self.rows_hold, machines.to_vec(), self.team_label.clone());
        for given in &self.usage {
            let named = given.split_once('=').filter(|_| !Path::new(given).exists());
            let (name, path) = named.map_or((None, given.as_str()), |(name, path)| (Some(name), path));
            files.read(Path::new(path), name, table)?;
        }
        let mut usage = files.finish()?;
        doubts.append(&mut usage.warnings);
        Ok(output::told(usage))
    }
}

fn service(scaler: &ScalerFile) -> Service<'_> {
    let name = match &scaler.namespace {
        Some(namespace) => format!("{namespace}/{}", scaler.name),
        None => scaler.name.clone(),
    };
    Service { name, team: scaler.labels.get(TEAM_LABEL).map(String::as_str), settings: &scaler.settings, model: None }
}

fn text(review: &Review) -> String {
    let mut blocks = vec![wording::period(review)];
    for commitment in &review.commitments {
        let facts = wording::advice(review, commitment).into_iter().map(|(name, fact)| format!("\n  {name}: {fact}"));
        blocks.push(facts.fold(wording::headline(commitment), |block, fact| block + &fact));
    }
    blocks.push(wording::summary(review));
    let table = |sheet: wording::Sheet| {
        output::table(&sheet.header.iter().map(String::as_str).collect::<Vec<_>>(), &sheet.rows)
    };
    blocks.extend(wording::all_sheets(review).into_iter().map(table));
    blocks.join("\n\n")
}
