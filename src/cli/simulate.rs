mod fleet;
mod service;
mod sharing;
mod spot;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, bail, ensure};

use self::service::Inputs;
use super::study::{PeerArgs, Presentation, describe, with_progress};
use crate::{
    evaluate::{Acceptance, Drill, Study},
    report::acceptance::Caption,
    simulate::Scenario,
    units::number,
};

/// What a scaler would have done with your traffic, beside other autoscalers
///
/// Runs the real scaler against a simulated fleet. Exits 0 for pass, 3 for retest and 4 for block.
#[derive(clap::Args)]
#[command(
    mut_arg("demand", |demand| demand.required_unless_present_any(["drill", "budget"])),
    mut_arg("budget", |budget| budget.conflicts_with_all(sharing::flags_of_one_service())),
    after_help = "Examples:\n  foresail simulate --demand traffic.csv --scaler llama.yaml --html report.html\n  \
                        foresail simulate --drill --scaler llama.yaml --planned-load 20\n  \
                        foresail simulate --budget h100.yaml --services services.yaml"
)]
pub struct Args {
    /// Run the acceptance drill at 1.2, 1.5 and 2 times the planned load
    #[arg(long)]
    drill: bool,
    /// The drill's load, in requests a second [default: the demand's 95th percentile, or a third of maxReplicas]
    #[arg(long, value_name = "RATE", value_parser = super::inputs::positive, requires = "drill", conflicts_with = "demand")]
    planned_load: Option<f64>,
    /// A GpuBudget manifest. Says how the services fare on it, and how many GPUs they need together
    #[arg(long, value_name = "FILE", requires = "services", conflicts_with_all = ["drill", "html", "peers", "spot"])]
    budget: Option<PathBuf>,
    /// A YAML list with the flags of each service, such as `- {scaler: a.yaml, demand: a.csv, scale-to: 8}`
    #[arg(long, value_name = "FILE", requires = "budget")]
    services: Option<PathBuf>,
    #[command(flatten)]
    peers: PeerArgs,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    service: service::Args,
    #[command(flatten)]
    spot: spot::SpotArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if let Some((budget, services)) = self.budget.as_ref().zip(self.services.as_ref()) {
            return sharing::run(budget, services, !self.peers.no_tuning, self.presentation.output);
        }
        let Inputs { study, scenario, name, policy, mut traffic } = self.service.read(self.planned_load)?;
        let study = Study { peers: self.peers.chosen(), tune: !self.peers.no_tuning, ..study };
        if let Some((scenario, recording)) = scenario.as_ref().zip(self.spot.recording.as_ref()) {
            ensure!(study.settings.roles.is_empty(), "spot interruptions are simulated for a scaler without roles");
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
        if let Some((path, problem)) = self.service.model.as_ref().zip(problem) {
            bail!("{}: {problem}", path.display());
        }
        let caption = Caption {
            title: name.map_or(title.to_owned(), |(name, _)| format!("{title} of {name}")),
            nature: format!("The real scaler, on {source} and a simulated fleet."),
            objective: study.settings.objective,
            facts: describe::simulation(traffic, policy, &study, &acceptance),
        };
        self.presentation.show(&acceptance, &caption, true)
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
