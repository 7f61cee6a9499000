//! `--output json` of `simulate`, `demo` and `report`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    admission::Class,
    evaluate::{Acceptance, Outcome, PhaseResult, Standing},
    report::acceptance::Caption,
    simulate::Admissions,
    spec::Bound,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    verdict: &'static str,
    findings: &'a [String],
    from: Timestamp,
    to: Timestamp,
    missing_share: f64,
    allowed_late_share: f64,
    version: &'static str,
    tested: BTreeMap<String, &'a str>,
    rules: Vec<RuleRow<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    phases: Vec<PhaseRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<[ClassRow; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stored_work: Option<StoredWork>,
}

/// The rest were not yet due at the end.
#[derive(Serialize)]
struct StoredWork {
    requests: u64,
    finished: u64,
    expired: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    requests: u64,
    /// Of the worst-kept bound. Null with no requests, or where a bound is unknown.
    late_share: Option<f64>,
    /// The bounds that are stated and known.
    late_share_by_bound: BTreeMap<&'static str, f64>,
    replica_hours: f64,
}

#[derive(Serialize)]
struct RuleRow<'a> {
    rule: &'static str,
    setup: &'static str,
    settings: &'a str,
    #[serde(flatten)]
    figures: Figures,
    /// Every run that tuning made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    trials: Vec<Figures>,
}

#[derive(Serialize)]
struct PhaseRow {
    phase: &'static str,
    load: f64,
    #[serde(flatten)]
    whole: Figures,
    settled: Figures,
    failure: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClassRow {
    class: &'static str,
    on_time: u64,
    delayed: u64,
    refused: u64,
}

impl<'a> Summary<'a> {
    pub fn new(run: &'a Acceptance, caption: &'a Caption) -> Self {
        let rule = |Standing { rule, setup, settings, outcome, trials }: &'a Standing| RuleRow {
            rule,
            setup: setup.name(),
            settings,
            figures: (*outcome).into(),
            trials: trials.iter().copied().map(Figures::from).collect(),
        };
        let phase = |result: &PhaseResult| PhaseRow {
            phase: result.phase.name(),
            load: result.load,
            whole: result.whole.into(),
            settled: result.settled.into(),
            failure: result.failure,
        };
        let class = |class: Class, Admissions { on_time, delayed, refused }| ClassRow {
            class: class.name(),
            on_time,
            delayed,
            refused,
        };
        Self {
            verdict: run.judgement.verdict.name(),
            findings: &run.judgement.findings,
            from: run.timeline.window().start,
            to: run.timeline.window().end,
            missing_share: run.timeline.missing_share(),
            allowed_late_share: (caption.allowed() * 1e9).round() / 1e9,
            version: env!("CARGO_PKG_VERSION"),
            tested: caption.facts.iter().map(|(name, value)| (name.to_lowercase(), value.as_str())).collect(),
            rules: run.standings.iter().map(rule).collect(),
            phases: run.phases.iter().map(phase).collect(),
            stored_work: run.with_stored_work.map(|totals| StoredWork {
                requests: totals.stored,
                finished: totals.stored_finished,
                expired: totals.stored_expired,
            }),
            classes: run.admissions.map(|admissions| Class::ALL.map(|each| class(each, admissions[each]))),
        }
    }
}

impl From<Outcome> for Figures {
    fn from(outcome: Outcome) -> Self {
        Self {
            requests: outcome.requests.round() as u64,
            late_share: outcome.late_share(),
            late_share_by_bound: Bound::ALL
                .into_iter()
                .filter_map(|bound| Some((bound.name(), outcome.missed[bound]?)))
                .collect(),
            replica_hours: outcome.replica_hours,
        }
    }
}
