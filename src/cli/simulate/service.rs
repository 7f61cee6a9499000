//! The flags that describe one service: its scaler, its traffic and its fleet.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::fleet;
use crate::{
    cli::study::{describe, six_line_scaler},
    cli::{calendar::CalendarArgs, inputs::positive, pinned},
    evaluate::Study,
    files::{self, DemandOptions, table::parse_time},
    simulate::{Blueprint, Scenario},
    units::number,
};

/// For a drill that is told neither a scaler nor a load.
const USUAL_MAX_REPLICAS: u32 = 48;
/// Those whose values are paths.
pub const FILE_FLAGS: [&str; 4] = ["demand", "scaler", "model", "requests"];

#[derive(clap::Args)]
#[group(id = "service")]
pub struct Args {
    /// Past demand, as timestamp,requests. Lengths drift as its tokens do, if it has them
    #[arg(long, value_name = "FILE")]
    demand: Option<PathBuf>,
    /// A PredictiveScaler manifest [default: every default, and room for three times the peak]
    #[arg(long, value_name = "FILE")]
    scaler: Option<PathBuf>,
    /// A file from `foresail train`, in place of the default forecaster
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Score from this time; what comes before is history [default: the last two days, or the last third]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "demand")]
    from: Option<Timestamp>,
    /// Score until this time [default: the end of the file]
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "demand")]
    to: Option<Timestamp>,
    /// Multiply the demand by this
    #[arg(long, value_name = "FACTOR", value_parser = positive, requires = "demand")]
    scale: Option<f64>,
    /// Multiply the demand so that the 95th percentile of its work fills this many replicas
    #[arg(long, value_name = "REPLICAS", value_parser = positive, requires = "demand", conflicts_with = "scale")]
    scale_to: Option<f64>,
    #[command(flatten)]
    calendar: CalendarArgs,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    reading: DemandOptions,
}

/// What is to be simulated, with the words that identify it.
pub struct Inputs {
    pub study: Study,
    /// `None` for a drill without demand.
    pub scenario: Option<Scenario>,
    /// The scaler's name and namespace, if there is a manifest.
    pub name: Option<(String, Option<String>)>,
    pub policy: String,
    pub traffic: String,
}

impl Args {
    /// `planned_load` is a drill's, where there is no demand.
    pub fn read(&self, planned_load: Option<f64>) -> anyhow::Result<Inputs> {
        let (mut settings, mut policy) = six_line_scaler(USUAL_MAX_REPLICAS)?;
        let (mut name, mut model) = (None, pinned::read_given(self.model.as_deref())?);
        if let Some(path) = &self.scaler {
            let file = files::read_scaler(path)?;
            file.notes.iter().for_each(|note| eprintln!("note: {note}"));
            model = model.map_or_else(|| pinned::find(&file), |given| Ok(Some(given)))?;
            pinned::note_external(&file);
            name = Some((file.name, file.namespace));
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
            None => planned_load.map(|rate| blueprint.replicas_filled_by(rate.into())),
        };
        if let Some(work) = peak_work.filter(|_| self.scaler.is_none()) {
            (settings, policy) = six_line_scaler((3.0 * work + 3.0).ceil() as u32)?;
        }

        self.calendar.add_to(&mut settings.forecast);
        for role in &mut settings.roles {
            self.calendar.add_to(&mut Arc::make_mut(role).forecast);
        }
        if let Some(model) = &model {
            let (scaler, demand) =
                (name.as_ref().map(|(name, _)| name.as_str()), scenario.as_ref().map(|it| &it.history.requests));
            pinned::warn_of_another_service(model, scaler, demand);
        }
        let study = Study { settings, blueprint, model, peers: Vec::new(), tune: false };
        Ok(Inputs { study, scenario, name, policy, traffic })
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
}
