//! `simulate --budget`: several services on one budget of GPUs.

use std::{path::Path, process::ExitCode};

use anyhow::{Context, anyhow, ensure};
use clap::{Args as _, FromArgMatches};
use serde::Serialize;

use super::service::{self, FILE_FLAGS, Inputs};
use crate::{
    cli::{
        output::{self, Format},
        study::{exit_status, with_progress},
    },
    evaluate::{
        Judgement, Outcome, Timeline,
        sharing::{NOISE, Need, SharingStudy},
    },
    files,
    simulate::{Blueprint, Service},
    spec::{BudgetSpec, Seat},
    units::{MINUTE, format_duration, number, percent},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    verdict: &'static str,
    gpus: u32,
    services: Vec<ServiceRow>,
    /// Left out with `--no-tuning`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    needs: Vec<NeedRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceRow {
    name: String,
    priority: i32,
    verdict: &'static str,
    late_share: Option<f64>,
    allowed_late_share: f64,
    /// What `needs` holds it to.
    #[serde(skip_serializing_if = "Option::is_none")]
    tolerated_late_share: Option<f64>,
    replica_hours: f64,
    /// The part of the time in which it could not get the replicas that it needed.
    short_share: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NeedRow {
    rule: &'static str,
    /// Null if no number is enough.
    gpus: Option<f64>,
    /// Of each service, on that many.
    late_shares: Vec<Option<f64>>,
}

fn service_command() -> clap::Command {
    service::Args::augment_args(clap::Command::new("service").no_binary_name(true).disable_help_flag(true))
}

pub fn flags_of_one_service() -> Vec<clap::Id> {
    service_command().get_arguments().map(|flag| flag.get_id().clone()).collect()
}

pub fn run(budget: &Path, services: &Path, finds_needs: bool, format: Format) -> anyhow::Result<ExitCode> {
    let budget = files::read_budget(budget)?;
    let (mut names, mut members) = (Vec::new(), Vec::new());
    for (index, flags) in files::read_flag_lists(services, &FILE_FLAGS)?.into_iter().enumerate() {
        let entry = || format!("{}, entry {}", services.display(), index + 1);
        let (name, service, seats) = read_member(&flags, index, &budget).with_context(entry)?;
        ensure!(!names.contains(&name), "{}: {name} is listed twice", entry());
        names.push(name);
        members.push((service, seats));
    }
    check_windows(&names, &members)?;

    let study = SharingStudy { budget, members };
    let (timelines, needs) =
        with_progress(|progress| rayon::join(|| study.as_stated(), || finds_needs.then(|| study.needs(&progress))));
    let verdict =
        timelines.iter().map(|timeline| Judgement::of_window(timeline).verdict).max().context("no service")?;
    let row = |(index, name): (usize, String)| {
        let priority = study.budget.members[study.members[index].1[0].entry].priority;
        ServiceRow::new(name, priority, &timelines[index], needs.as_ref().map(|needs| needs.tolerated[index]))
    };
    let summary = Summary {
        verdict: verdict.name(),
        gpus: study.budget.gpus,
        services: names.into_iter().enumerate().map(row).collect(),
        needs: needs.into_iter().flat_map(|needs| needs.by_rule).map(NeedRow::from).collect(),
    };
    match format {
        Format::Text => output::print(&text(&summary))?,
        Format::Json => output::print_json(&summary)?,
    }
    Ok(exit_status(verdict))
}

fn read_member(flags: &[String], index: usize, budget: &BudgetSpec) -> anyhow::Result<(String, Service, Vec<Seat>)> {
    let parsed =
        service_command().try_get_matches_from(flags).and_then(|matches| service::Args::from_arg_matches(&matches));
    // What follows clap's first paragraph is advice for a command line.
    let args = parsed.map_err(|error| {
        anyhow!("{}", error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })?;
    let Inputs { study, scenario, name, .. } = args.read(None)?;
    let (scenario, (name, namespace)) = scenario.zip(name).context("it needs both a scaler and its demand")?;
    let namespace = namespace.unwrap_or_else(|| "default".to_owned());
    let seats = budget.seats(&namespace, &name, &study.settings);
    ensure!(!seats.is_empty(), "no entry of the budget's spec.members matches {namespace}/{name}");
    // Services must not share their luck.
    let blueprint = Blueprint { seed: study.blueprint.seed.wrapping_add((index as u64) << 40), ..study.blueprint };
    Ok((format!("{namespace}/{name}"), Service::new(scenario, study.settings, blueprint, study.model), seats))
}

/// They are played side by side from their starts, whatever their dates.
fn check_windows(names: &[String], members: &[(Service, Vec<Seat>)]) -> anyhow::Result<()> {
    let windows: Vec<_> = members.iter().map(|(service, _)| service.scenario.window()).collect();
    let length = |index: usize| format_duration(windows[index].end.duration_since(windows[index].start));
    for index in 1..windows.len() {
        let (first, name) = (&names[0], &names[index]);
        let (expected, found) = (length(0), length(index));
        ensure!(
            found == expected,
            "the window of {first} is {expected} long, and that of {name} {found}; give `from` and `to`"
        );
    }
    if windows.iter().any(|window| window.start.duration_since(windows[0].start).abs() >= MINUTE) {
        eprintln!("note: the windows start at different times, and are played as if they started together");
    }
    Ok(())
}

impl ServiceRow {
    fn new(name: String, priority: i32, timeline: &Timeline, tolerated: Option<f64>) -> Self {
        let (outcome, short) = (timeline.outcome(), timeline.moments.iter().filter(|moment| moment.shortage).count());
        let rounded = |share: f64| (share * 1e9).round() / 1e9;
        Self {
            name,
            priority,
            verdict: Judgement::of_window(timeline).verdict.name(),
            late_share: outcome.late_share(),
            allowed_late_share: rounded(timeline.objective.allowed_share()),
            tolerated_late_share: tolerated.map(rounded),
            replica_hours: outcome.replica_hours,
            short_share: short as f64 / timeline.moments.len() as f64,
        }
    }
}

impl From<Need> for NeedRow {
    fn from(need: Need) -> Self {
        let late_shares = need.outcomes.into_iter().map(Outcome::late_share).collect();
        Self { rule: need.rule, gpus: need.gpus.map(|gpus| gpus.0), late_shares }
    }
}

fn text(summary: &Summary) -> String {
    let late = |share: Option<f64>| share.map_or("unknown".to_owned(), percent);
    let service = |row: &ServiceRow| {
        let (allowed, short) = (percent(row.allowed_late_share), percent(row.short_share));
        vec![
            row.name.clone(),
            row.priority.to_string(),
            late(row.late_share),
            allowed,
            short,
            number(row.replica_hours),
        ]
    };
    let header = ["Service", "Priority", "Late", "Allowed", "Time short", "Replica-hours"];
    let mut blocks = vec![
        format!("The real scalers on a budget of {} GPUs, with recorded demand and simulated fleets.", summary.gpus),
        output::table(&header, &summary.services.iter().map(service).collect::<Vec<_>>()),
    ];
    let need = |row: &NeedRow| {
        let used = |(late, service): &(&Option<f64>, &ServiceRow)| late.unwrap_or(0.0) / service.allowed_late_share;
        let worst = row.late_shares.iter().zip(&summary.services).max_by(|a, b| used(a).total_cmp(&used(b)));
        let worst = worst.map_or(String::new(), |(share, service)| format!("{}, {} late", service.name, late(*share)));
        vec![row.rule.to_owned(), row.gpus.map_or("no number".to_owned(), number), worst]
    };
    if !summary.needs.is_empty() {
        blocks.push(output::table(
            &["Rule", "GPUs needed", "Worst service"],
            &summary.needs.iter().map(need).collect::<Vec<_>>(),
        ));
        blocks.push(format!(
            "Those are the fewest GPUs with which no service is over {NOISE} times as late as its objective allows.\n\
             The other two rules know each engine's costs, and are tuned with hindsight."
        ));
    }
    for row in &summary.services {
        if let Some(tolerated) = row.tolerated_late_share.filter(|share| *share > NOISE * row.allowed_late_share + 1e-6)
        {
            let (name, tolerated) = (&row.name, percent(tolerated));
            blocks.push(format!(
                "{name} misses its objective under Foresail on any number of GPUs, so every rule is held to {tolerated} for it."
            ));
        }
    }
    blocks.push(format!("Verdict: {}.", summary.verdict));
    blocks.join("\n\n")
}
