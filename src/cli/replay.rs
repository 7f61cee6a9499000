//! `foresail replay`: the core as a filter, from observations to decisions.

mod input;
mod output;

use std::{
    io::{self, BufRead, IsTerminal, Read, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::pinned;
use crate::{
    files::{self, DemandOptions},
    scaler::{Offline, Scaler},
    units::Demand,
};

/// Far longer than any observation, so that a wrong file is refused before it fills the memory.
const LONGEST_LINE: u64 = 1 << 20;

/// Read one JSON observation a line, and print one JSON decision for each
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"timestamp":"2026-01-05T09:00:15Z","arrivalsPerSecond":12.5,"waiting":3,"running":140,"ready":10,"starting":2}' |
    foresail replay --scaler llama.yaml --demand week.csv"#)]
pub struct Args {
    /// A PredictiveScaler manifest
    #[arg(long, value_name = "FILE")]
    scaler: PathBuf,
    /// The history before the first observation, as timestamp,requests and any columns of tokens
    #[arg(long, value_name = "FILE")]
    demand: Option<PathBuf>,
    /// A model file to forecast with, in place of the default model
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Your own forecast, as forecast.external would give it
    #[arg(long, value_name = "FILE")]
    external: Option<PathBuf>,
    #[command(flatten)]
    demand_options: DemandOptions,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let file = files::read_scaler_without_roles(&self.scaler)?;
        file.notes.iter().for_each(|note| eprintln!("note: {note}"));
        let model = pinned::read_given(self.model.as_deref())?.or_else(|| pinned::find_or_warn(&file));
        if let Some(model) = &model {
            pinned::warn_of_another_service(model, Some(&file.name), None);
        }
        let external = self.external.as_deref().map(|path| files::parse_external(path, &files::read_bytes(path, 1)?));
        if external.is_none() {
            pinned::note_external(&file);
        }
        let mut driver = Offline::new(Scaler::new(file.settings));
        driver.scaler_mut().set_pinned(model);
        driver.scaler_mut().set_external(external.transpose()?.map(Into::into));
        let mut history = self.history()?;
        let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
        if input.is_terminal() {
            eprintln!("Reading observations from the terminal, one JSON object a line.");
        }
        let mut reader = input::Reader::default();
        let mut unchecked_model = self.model.as_ref();
        let mut line = Vec::new();
        for number in 1_u64.. {
            line.clear();
            let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).context("reading stdin")?;
            ensure!((length as u64) < LONGEST_LINE, "stdin, line {number}: too long to be one observation");
            if length == 0 {
                break;
            }
            let Some(observation) =
                reader.read(&line, driver.scaler()).with_context(|| format!("stdin, line {number}"))?
            else {
                continue;
            };
            if let Some(history) = history.take() {
                let history = before(&history, observation.at, driver.scaler());
                driver.scaler_mut().merge_history(&history);
            }
            let decision = driver.step(&observation);
            if let Some(path) = unchecked_model.take()
                && let Some(problem) = driver.scaler().forecast_health().pinned_problem
            {
                bail!("{}: {problem}", path.display());
            }
            writeln!(output, "{}", output::decision(&decision, driver.scaler().settings())?)?;
            output.flush()?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn history(&self) -> anyhow::Result<Option<Demand>> {
        let Some(path) = &self.demand else { return Ok(None) };
        let Some(demand) = files::read_demand_if_any(path, &self.demand_options)? else { return Ok(None) };
        for note in &demand.notes {
            eprintln!("note: {note}");
        }
        Ok(Some(demand.into_demand()))
    }
}

/// The part of the history that a scaler would have had at `first`.
fn before(demand: &Demand, first: Timestamp, scaler: &Scaler) -> Demand {
    let history = &demand.requests;
    let known = history.index_of(first).unwrap_or(0);
    if known + 1 < history.len() {
        eprintln!("note: the demand from the first observation ({first}) onwards is not used");
    }
    if first.duration_since(history.end()) > scaler.settings().forecast.history {
        eprintln!("note: the demand ends at {}, too long before the first observation to be used", history.end());
    }
    demand.slice(0..known)
}
