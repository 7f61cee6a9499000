//! The acceptance page, for a simulation, a drill or a live scaler's past.

mod charts;
mod spells;
mod tables;

pub use tables::{Rows, admission_rows, phase_rows, standing_rows};

use super::{Page, Table, Tile, Tone};
use crate::{
    evaluate::{Acceptance, Setup, Standing, Verdict},
    spec::Objective,
    units::{minute, number},
};

/// Words about a run that its figures do not hold.
#[derive(Clone, Debug)]
pub struct Caption {
    pub title: String,
    /// What is real in it and what is simulated.
    pub nature: String,
    pub objective: Objective,
    /// The versions of the traffic, the policy and the model, and what the fleet was taken to be.
    pub facts: Vec<(&'static str, String)>,
}

impl Caption {
    pub fn allowed(&self) -> f64 {
        self.objective.allowed_share()
    }
}

pub fn page(acceptance: &Acceptance, caption: &Caption) -> String {
    let window = acceptance.timeline.window();
    let subtitle = format!("{} {} to {}.", caption.nature, minute(window.start), minute(window.end));
    let (tone, verdict) = match acceptance.judgement.verdict {
        Verdict::Pass => (Tone::Good, "Pass"),
        Verdict::Retest => (Tone::Warning, "Retest"),
        Verdict::Block => (Tone::Bad, "Block"),
    };
    let mut page = Page::new(&caption.title, &subtitle);
    page.banner(tone, verdict, &acceptance.judgement.findings);
    page.tiles(headliners(acceptance, caption.allowed()).map(tile));
    page.charts(&charts::time_line(acceptance));

    if let Some(rows) = spells::spell_rows(&acceptance.timeline) {
        page.heading("The largest spells of lateness").table(&table(&rows, 0));
    }
    if let Some(rows) = phase_rows(acceptance) {
        page.heading("Phases").table(&table(&rows, 0));
        page.note("Nothing can serve a surprise before a replica has had time to start. Settled counts what follows.");
    }
    if let Some(rows) = admission_rows(acceptance) {
        page.heading("At the sidecars").table(&table(&rows, 0));
    }
    if acceptance.standings.len() > 1 {
        page.heading("Cost against lateness").chart(&charts::cost_against_lateness(acceptance, caption.allowed()));
        page.table(&table(&standing_rows(acceptance, caption.allowed()), 1)).note(&how_compared(acceptance));
    }
    page.heading("What was tested").facts(&caption.facts).finish()
}

pub fn how_compared(acceptance: &Acceptance) -> String {
    let tuned = acceptance.standings.iter().any(|standing| standing.setup == Setup::Tuned);
    let tuning = " Tuned is the cheapest setting within the objective on this very window, found with hindsight.";
    format!("GPU-hours count one GPU a replica, loading included.{}", if tuned { tuning } else { "" })
}

/// Foresail, its rival, and the cheapest tuned rule that anyone could really run.
fn headliners(acceptance: &Acceptance, allowed: f64) -> impl Iterator<Item = &Standing> {
    let contenders = acceptance.standings.iter().filter(|standing| standing.is_contender(allowed));
    let cheapest = contenders.min_by(|a, b| a.outcome.replica_hours.total_cmp(&b.outcome.replica_hours));
    acceptance.standings.iter().take(2).chain(cheapest)
}

fn tile(standing: &Standing) -> Tile {
    let outcome = standing.outcome;
    if outcome.requests <= 0.0 {
        return Tile::new(&standing.label(), "n/a", "no requests were seen");
    }
    let late = format!("{} late, of {} requests", tables::late(outcome), number(outcome.requests.round()));
    Tile::new(&standing.label(), &format!("{} GPU-hours", number(outcome.replica_hours)), &late)
}

fn table(rows: &Rows, highlighted: usize) -> Table {
    let mut table = Table::new(rows.header);
    for (index, row) in rows.cells.iter().enumerate() {
        if index < highlighted {
            table.highlighted_row(row)
        } else {
            table.row(row)
        };
    }
    table
}
