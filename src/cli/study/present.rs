//! Showing an acceptance run: the terminal, the page and the exit status.

use std::{path::PathBuf, process::ExitCode};

use super::json::Summary;
use crate::{
    cli::output::{self, Format},
    evaluate::{Acceptance, Verdict},
    files::write_atomically,
    report::acceptance::{self, Caption, Rows},
    units::{minute, number},
};

#[derive(clap::Args)]
pub struct Presentation {
    /// Write the acceptance page here
    #[arg(long, value_name = "PATH")]
    pub html: Option<PathBuf>,
    /// The format of the results
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub output: Format,
}

impl Presentation {
    /// With `gate`, the verdict sets the exit status.
    pub fn show(&self, run: &Acceptance, caption: &Caption, gate: bool) -> anyhow::Result<ExitCode> {
        // A long run is worth printing even if its page cannot be written, and the reverse.
        let written = self.html.as_ref().map(|path| write_atomically(path, acceptance::page(run, caption).as_bytes()));
        match self.output {
            Format::Text => output::print(&text(run, caption))?,
            Format::Json => output::print_json(&Summary::new(run, caption))?,
        }
        if let Some((path, ())) = self.html.as_ref().zip(written.transpose()?) {
            eprintln!("The time line is in {}", path.display());
        }
        Ok(if gate { exit_status(run.judgement.verdict) } else { ExitCode::SUCCESS })
    }
}

pub fn exit_status(verdict: Verdict) -> ExitCode {
    match verdict {
        Verdict::Pass => ExitCode::SUCCESS,
        Verdict::Retest => ExitCode::from(3),
        Verdict::Block => ExitCode::from(4),
    }
}

fn text(run: &Acceptance, caption: &Caption) -> String {
    let (window, requests) = (run.timeline.window(), number(run.timeline.outcome().requests.round()));
    let heading =
        format!("{}\n{requests} requests, {} to {}.", caption.nature, minute(window.start), minute(window.end));
    let facts: Vec<_> = caption.facts.iter().map(|(name, value)| format!("  {name:<9} {value}")).collect();
    let table = |rows: Rows| output::table(rows.header, &rows.cells);
    let standings = table(acceptance::standing_rows(run, caption.allowed()));
    let blocks = [
        Some(heading),
        Some(facts.join("\n")),
        acceptance::phase_rows(run).map(table),
        acceptance::admission_rows(run).map(table),
        Some(standings),
        Some(acceptance::how_compared(run).replace(". ", ".\n")),
        Some(format!("Verdict: {}. {}", run.judgement.verdict.name(), run.judgement.findings.join("\n  "))),
    ];
    blocks.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
