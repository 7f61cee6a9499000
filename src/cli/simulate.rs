pub(super) mod describe;
mod fleet;
mod json;
mod present;
mod spot;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
pub(super) use present::Presentation;

use crate::{
    files::{self, DemandOptions, table::parse_time},
    report::{acceptance::Caption, number},
    simulate::{Drill, FleetModel, Peer, Study, Workload},
    spec::{MOST_REPLICAS, Settings},
};

/// Beyond these a run would take hours, or its queue would not fit in memory.
const MOST_REQUESTS: f64 = 5e9;
const MOST_REQUESTS_PER_SECOND: f64 = 2e5;

/// What a scaler would have done with your traffic, beside other autoscalers
///
/// Runs the real scaler against a simulated fleet. Exits 0 for pass, 3 for retest and 4 for block.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  foresail simulate --demand traffic.csv --scaler llama.yaml --html report.html\n  \
                        foresail simulate --drill --scaler llama.yaml --planned-load 20"
)]
pub struct Args {
    /// Past demand, as timestamp,requests
    #[arg(long, value_name = "FILE", required_unless_present = "drill")]
    demand: Option<PathBuf>,
    /// A PredictiveScaler manifest [default: every default, and room for three times the peak]
    #[arg(long, value_name = "FILE")]
    scaler: Option<PathBuf>,
    /// A file from `foresail train`, in place of the default forecaster
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Score from this time; what comes before is history [default: the last two days, or the last third]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "demand")]
    from: Option<Timestamp>,
    /// Score until this time [default: the end of the file]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "demand")]
    to: Option<Timestamp>,
    /// Multiply the demand by this
    #[arg(long, value_name = "FACTOR", value_parser = fleet::positive, requires = "demand")]
    scale: Option<f64>,
    /// Multiply the demand so that its 95th percentile fills this many replicas
    #[arg(long, value_name = "REPLICAS", value_parser = fleet::positive, requires = "demand", conflicts_with = "scale")]
    scale_to: Option<f64>,
    /// Run the acceptance drill at 1.2, 1.5 and 2 times the planned load
    #[arg(long)]
    drill: bool,
    /// The drill's load, in requests a second [default: the demand's 95th percentile, or a third of maxReplicas]
    #[arg(long, value_name = "RATE", value_parser = fleet::positive, requires = "drill", conflicts_with = "demand")]
    planned_load: Option<f64>,
    #[command(flatten)]
    peers: PeerArgs,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    spot: spot::SpotArgs,
    #[command(flatten)]
    reading: DemandOptions,
}

#[derive(clap::Args)]
pub(super) struct PeerArgs {
    /// The rules to compare with, comma-separated; with no value, none [default: all]
    #[arg(long, value_name = "RULES", value_delimiter = ',', num_args = 0..=1)]
    peers: Option<Vec<Peer>>,
    /// Run the peers at their defaults only, which is about 15 times quicker
    #[arg(long)]
    pub no_tuning: bool,
}

impl PeerArgs {
    pub fn chosen(&self) -> Vec<Peer> {
        Peer::ALL.into_iter().filter(|peer| self.peers.as_ref().is_none_or(|named| named.contains(peer))).collect()
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let stated = self.scaler.as_deref().map(files::read_scaler).transpose()?;
        let stated = stated.map(|file| files::ScalerFile { settings: file.settings.as_one_pool(), ..file });
        let described = stated.as_ref().map(|file| FleetModel::described_by(&file.settings)).unwrap_or_default();
        let fleet = self.fleet.applied_to(described, &self.reading.table)?;
        let demand = self.demand.as_deref().map(|path| self.read_workload(path, &fleet)).transpose()?;
        let name = stated.as_ref().map_or(String::new(), |file| format!(" of {}", file.name));
        let (settings, policy) = if let Some((file, path)) = stated.zip(self.scaler.as_deref()) {
            (file.settings, describe::file(path)?)
        } else {
            let peak = demand.as_ref().map(|(workload, _)| workload.peak()).or(self.planned_load);
            six_line_scaler(peak.map_or(48, |peak| (3.0 * peak / fleet.max_requests_per_second).ceil() as u32 + 3))?
        };
        fleet.can_meet(settings.objective)?;
        ensure!(
            settings.model.is_none() || self.model.is_some(),
            "the scaler pins forecast.model from a ConfigMap; give that file with --model"
        );
        let model = self.model.as_deref().map(files::read_model).transpose()?.map(Arc::new);
        let study = Study { settings, fleet, model, peers: self.peers.chosen(), tune: !self.peers.no_tuning };

        if let Some(((workload, _), recording)) = demand.as_ref().zip(self.spot.recording.as_ref()) {
            return self.spot.run(recording, &study, workload, self.presentation.output);
        }
        let (title, nature, traffic, acceptance) = match demand {
            Some((workload, traffic)) if !self.drill => {
                warn_if_seen(&study, &workload);
                let acceptance = with_progress(|progress| study.compare(&workload, &progress));
                ("Simulation", "The real scaler, on recorded demand and a simulated fleet.", traffic, acceptance)
            }
            _ => {
                let third = f64::from(study.settings.max_replicas) * study.fleet.max_requests_per_second / 3.0;
                let planned =
                    demand.map(|(workload, _)| workload.quantile(0.95)).or(self.planned_load).unwrap_or(third);
                let drill = Drill::new(planned, &study.fleet);
                check_size(&drill.workload).context("lower --planned-load")?;
                let acceptance = with_progress(|progress| study.drill(&drill, &progress));
                let traffic = format!("synthetic, at a planned load of {} requests a second", number(planned));
                ("Drill", "The real scaler, on synthetic traffic and a simulated fleet.", traffic, acceptance)
            }
        };
        let problem = acceptance.forecaster.as_ref().and_then(|health| health.pinned_problem.as_ref());
        if let Some((path, problem)) = self.model.as_ref().zip(problem) {
            bail!("{}: {problem}", path.display());
        }
        let caption = Caption {
            title: format!("{title}{name}"),
            nature: nature.to_owned(),
            objective: study.settings.objective,
            facts: describe::simulation(traffic, policy, &study, &acceptance),
        };
        self.presentation.show(&acceptance, &caption, true)
    }

    /// With the words that identify it.
    fn read_workload(&self, path: &Path, fleet: &FleetModel) -> anyhow::Result<(Workload, String)> {
        let demand = files::read_demand(path, &self.reading)?;
        for note in &demand.notes {
            eprintln!("{}: {note}", path.display());
        }
        let named = || path.display().to_string();
        let workload = Workload::from_trace(&demand.series, self.from, self.to).with_context(named)?;
        let to_fit = self.scale_to.map(|replicas| replicas * fleet.max_requests_per_second / workload.quantile(0.95));
        let factor = self.scale.or(to_fit);
        ensure!(factor.is_none_or(f64::is_finite), "{}: its 95th percentile is zero, so use --scale", named());
        let workload = workload.scaled(factor.unwrap_or(1.0));
        check_size(&workload).with_context(|| format!("{}: shorten the window, or use --scale", named()))?;
        let scaled = factor.map_or(String::new(), |factor| format!(", times {}", number(factor)));
        Ok((workload.with_drawn_history(fleet.seed), describe::file(path)? + &scaled))
    }
}

/// A target and a maximum, with the words for it.
pub(super) fn six_line_scaler(max_replicas: u32) -> anyhow::Result<(Settings, String)> {
    let max_replicas = max_replicas.min(MOST_REPLICAS);
    let spec =
        serde_json::json!({"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": max_replicas});
    Ok((Settings::from_json(&spec)?, format!("maxReplicas {max_replicas}, and every default")))
}

/// Counts finished runs on stderr, if that is a terminal.
pub(super) fn with_progress<T>(work: impl FnOnce(&(dyn Fn() + Sync)) -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} Simulating: {pos} runs done, {elapsed}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(100));
    let result = work(&|| bar.inc(1));
    bar.finish_and_clear();
    result
}

pub(super) fn check_size(workload: &Workload) -> anyhow::Result<()> {
    let peak = workload.minutes.iter().map(|minute| minute.rate).fold(0.0, f64::max);
    ensure!(
        workload.requests() <= MOST_REQUESTS && peak <= MOST_REQUESTS_PER_SECOND,
        "{:.1e} requests, at up to {peak:.1e} a second, are too many to simulate",
        workload.requests()
    );
    Ok(())
}

fn warn_if_seen(study: &Study, workload: &Workload) {
    let Some(trained) = study.model.as_ref().map(|model| model.description()) else { return };
    if trained.from < workload.window().end && trained.until > workload.window().start {
        eprintln!(
            "warning: the model was trained until {}, so it may have seen the window it is scored on",
            trained.until
        );
    }
}
