//! The tables, which the page and the terminal both show.

use crate::{
    admission::Class,
    evaluate::{Acceptance, Outcome, PhaseResult, Standing, Verdict},
    units::{number, percent},
};

#[derive(Clone, Debug)]
pub struct Rows {
    pub header: &'static [&'static str],
    pub cells: Vec<Vec<String>>,
}

pub fn standing_rows(acceptance: &Acceptance, allowed: f64) -> Rows {
    let own = acceptance.standings[0].outcome.replica_hours;
    let row = |standing: &Standing| {
        let outcome = standing.outcome;
        if outcome.requests <= 0.0 {
            return [&standing.label(), "n/a", "n/a", "n/a", "n/a", &standing.settings].map(str::to_owned).to_vec();
        }
        vec![
            standing.label(),
            late(outcome),
            objective(acceptance, outcome, allowed).to_owned(),
            number(outcome.replica_hours),
            if own > 0.0 { format!("{:.2}x", outcome.replica_hours / own) } else { "n/a".to_owned() },
            standing.settings.clone(),
        ]
    };
    let header = &["Rule", "Late", "Objective", "GPU-hours", "Cost", "Settings"];
    Rows { header, cells: acceptance.standings.iter().map(row).collect() }
}

pub(super) fn late(outcome: Outcome) -> String {
    outcome.late_share().map_or("unknown".to_owned(), percent)
}

/// Never more favourable, nor more final, than the verdict.
fn objective(acceptance: &Acceptance, outcome: Outcome, allowed: f64) -> &'static str {
    let is_drill = !acceptance.phases.is_empty();
    if is_drill {
        // The whole run includes surprises that nothing could have served.
        "not judged"
    } else if outcome.misses(allowed) {
        "missed"
    } else if !outcome.meets(allowed) {
        "unknown"
    } else if acceptance.judgement.verdict == Verdict::Retest {
        "not judged"
    } else {
        "met"
    }
}

pub fn phase_rows(acceptance: &Acceptance) -> Option<Rows> {
    let row = |result: &PhaseResult| {
        vec![
            format!("{:.1}x {}", result.load, result.phase.name()),
            late(result.whole),
            late(result.settled),
            number(result.whole.replica_hours),
            result.failure.unwrap_or("ok").to_owned(),
        ]
    };
    let header = &["Phase", "Late", "Late once settled", "GPU-hours", "Result"];
    (!acceptance.phases.is_empty()).then(|| Rows { header, cells: acceptance.phases.iter().map(row).collect() })
}

pub fn admission_rows(acceptance: &Acceptance) -> Option<Rows> {
    let admissions = acceptance.admissions?;
    let row = |class: Class| {
        let counts = [admissions[class].on_time, admissions[class].delayed, admissions[class].refused];
        let all = counts.iter().sum::<u64>() as f64;
        [class.name().to_owned(), number(all)]
            .into_iter()
            .chain(counts.map(|count| percent(count as f64 / all)))
            .collect()
    };
    Some(Rows { header: &["Class", "Requests", "On time", "Delayed", "Refused"], cells: Class::ALL.map(row).to_vec() })
}
