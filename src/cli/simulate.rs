mod fleet;
mod spot;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::study::{PeerArgs, Presentation, describe, six_line_scaler, with_progress};
use crate::{
    evaluate::{Acceptance, Drill, Study},
    files::{self, DemandOptions, table::parse_time},
    report::acceptance::Caption,
    simulate::{Blueprint, Scenario},
    units::number,
};

/// For a drill that is told neither a scaler nor a load.
const USUAL_MAX_REPLICAS: u32 = 48;

/// What a scaler would have done with your traffic, beside other autoscalers
///
/// Runs the real scaler against a simulated fleet. Exits 0 for pass, 3 for retest and 4 for block.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  foresail simulate --demand traffic.csv --scaler llama.yaml --html report.html\n  \
                        foresail simulate --drill --scaler llama.yaml --planned-load 20"
)]
pub struct Args {
    /// Past demand, as timestamp,requests. Lengths drift as its tokens do, if it has them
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
    /// Multiply the demand so that the 95th percentile of its work fills this many replicas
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

/// What is to be simulated, with the words that identify it.
struct Inputs {
    study: Study,
    /// `None` for a drill without demand.
    scenario: Option<Scenario>,
    /// Such as " of llama".
    title_suffix: String,
    policy: String,
    traffic: String,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Inputs { study, scenario, title_suffix, policy, mut traffic } = self.read_inputs()?;
        if let Some((scenario, recording)) = scenario.as_ref().zip(self.spot.recording.as_ref()) {
            return self.spot.run(recording, &study, scenario, self.presentation.output);
        }
        let (title, source) =
            if self.drill { ("Drill", "synthetic traffic") } else { ("Simulation", "recorded demand") };
        let acceptance = match scenario {
            Some(scenario) if !self.drill => {
                warn_if_seen(&study, &scenario);
                with_progress(|progress| study.compare(&scenario, &progress))
            }
            _ => {
                let planned = self.planned_load(&study, scenario.as_ref());
                traffic = format!("synthetic, at a planned load of {} requests a second", number(planned));
                run_drill(&study, planned)?
            }
        };
        let problem = acceptance.forecaster.as_ref().and_then(|health| health.pinned_problem.as_ref());
        if let Some((path, problem)) = self.model.as_ref().zip(problem) {
            bail!("{}: {problem}", path.display());
        }
        let caption = Caption {
            title: format!("{title}{title_suffix}"),
            nature: format!("The real scaler, on {source} and a simulated fleet."),
            objective: study.settings.objective,
            facts: describe::simulation(traffic, policy, &study, &acceptance),
        };
        self.presentation.show(&acceptance, &caption, true)
    }

    fn read_inputs(&self) -> anyhow::Result<Inputs> {
        let (mut settings, mut policy) = six_line_scaler(USUAL_MAX_REPLICAS)?;
        let mut title_suffix = String::new();
        if let Some(path) = &self.scaler {
            let file = files::read_scaler(path)?;
            title_suffix = format!(" of {}", file.name);
            policy = describe::file(path)?;
            settings = file.settings;
        }
        let mut lengths = self.fleet.read_lengths(&self.reading.table)?;
        let recorded = self.demand.as_deref().map(|path| self.read_scenario(path)).transpose()?;
        if let Some(scenario) = &recorded {
            lengths = scenario.usual_lengths(&lengths);
        }
        let blueprint = self.fleet.blueprint(&settings, lengths)?;

        let (mut scenario, mut traffic) = (None, String::new());
        if let Some((recorded, path)) = recorded.zip(self.demand.as_deref()) {
            let factor = self.scale_factor(&recorded, &blueprint).with_context(|| path.display().to_string())?;
            let scaled = recorded.scaled(factor.unwrap_or(1.0));
            scaled.check_size().with_context(|| format!("{}: shorten the window, or use --scale", path.display()))?;
            scenario = Some(scaled.with_drawn_history(blueprint.seed));
            traffic =
                describe::file(path)? + &factor.map_or(String::new(), |factor| format!(", times {}", number(factor)));
        }
        let peak_work = match &scenario {
            Some(scenario) => Some(scenario.quantile(1.0, |load| blueprint.replicas_filled_by(load))),
            None => self.planned_load.map(|rate| blueprint.replicas_filled_by(rate.into())),
        };
        if let Some(work) = peak_work.filter(|_| self.scaler.is_none()) {
            (settings, policy) = six_line_scaler((3.0 * work + 3.0).ceil() as u32)?;
        }

        ensure!(
            settings.model.is_none() || self.model.is_some(),
            "the scaler pins forecast.model from a ConfigMap; give that file with --model"
        );
        let model = self.model.as_deref().map(files::read_model).transpose()?.map(Arc::new);
        let study = Study { settings, blueprint, model, peers: self.peers.chosen(), tune: !self.peers.no_tuning };
        Ok(Inputs { study, scenario, title_suffix, policy, traffic })
    }

    fn read_scenario(&self, path: &Path) -> anyhow::Result<Scenario> {
        let file = files::read_demand(path, &self.reading)?;
        for note in &file.notes {
            eprintln!("{}: {note}", path.display());
        }
        let scenario = Scenario::from_trace(&file.into_demand(), self.from, self.to);
        Ok(scenario.with_context(|| path.display().to_string())?.stretched(self.fleet.scale_lengths))
    }

    fn scale_factor(&self, scenario: &Scenario, blueprint: &Blueprint) -> anyhow::Result<Option<f64>> {
        let Some(replicas) = self.scale_to else { return Ok(self.scale) };
        let work = scenario.quantile(0.95, |load| blueprint.replicas_filled_by(load));
        ensure!(work > 0.0, "its 95th percentile is zero, so use --scale");
        Ok(Some(replicas / work))
    }

    fn planned_load(&self, study: &Study, demand: Option<&Scenario>) -> f64 {
        let busy = demand.map(|scenario| scenario.quantile(0.95, |load| load.rate));
        let third = f64::from(study.settings.max_replicas) * study.blueprint.capacity() / 3.0;
        busy.or(self.planned_load).unwrap_or(third)
    }
}

fn run_drill(study: &Study, planned: f64) -> anyhow::Result<Acceptance> {
    let drill = Drill::new(planned, &study.blueprint);
    drill.scenario.check_size().context("lower --planned-load")?;
    Ok(with_progress(|progress| study.drill(&drill, &progress)))
}

fn warn_if_seen(study: &Study, scenario: &Scenario) {
    let Some(trained) = study.model.as_ref().map(|model| model.description()) else { return };
    if trained.from < scenario.window().end && trained.until > scenario.window().start {
        eprintln!(
            "warning: the model was trained until {}, so it may have seen the window it is scored on",
            trained.until
        );
    }
}
