//! What the clients felt under each rule, and the checks of Foresail against it.

use std::{ops::Range, path::Path};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::{
    client::{Answer, Outcome},
    compare::{FIRST_TOKEN_SECONDS, Trial},
    foresail_view::ForesailView,
    kubelet::PodLife,
    rule::Rule,
};

const RESULT_FILE: &str = "result.json";
const RATE_TOLERANCE: f64 = 0.1;
/// Foresail's late share may differ from the clients' by half a point or a fifth, whichever is more.
const LATE_TOLERANCE_POINTS: f64 = 0.005;
const LATE_TOLERANCE_SHARE: f64 = 0.2;

#[derive(Serialize, Deserialize)]
pub struct RuleResult {
    rule: Rule,
    seed: u64,
    judged_seconds: Range<f64>,
    periods: Vec<Period>,
    checks: Vec<Check>,
}

/// A phase or the whole run. A request belongs to the time at which it was sent.
#[derive(Serialize, Deserialize)]
struct Period {
    name: String,
    sent: usize,
    late: usize,
    gave_up: usize,
    dropped: usize,
    ready_at_start: usize,
    most_ready: usize,
    replica_minutes: f64,
}

impl Period {
    fn new(name: &str, seconds: &Range<f64>, answers: &[Answer], pods: &[PodLife]) -> Self {
        let sent: Vec<_> = answers.iter().filter(|answer| seconds.contains(&answer.sent)).collect();
        let ended_as = |outcome| sent.iter().filter(|answer| answer.outcome == outcome).count();
        let ready_at = |second: u32| pods.iter().filter(|pod| pod.is_ready_at(second.into())).count();
        Self {
            name: name.to_owned(),
            sent: sent.len(),
            late: sent.iter().filter(|answer| answer.misses_first_token(FIRST_TOKEN_SECONDS)).count(),
            gave_up: ended_as(Outcome::LeftBeforeFirstToken),
            dropped: ended_as(Outcome::Dropped) + ended_as(Outcome::Refused) + ended_as(Outcome::Invalid),
            ready_at_start: ready_at(seconds.start as u32),
            most_ready: (seconds.start as u32..seconds.end as u32).map(ready_at).max().unwrap_or(0),
            replica_minutes: pods.iter().map(|pod| pod.seconds_held(seconds)).sum::<f64>() / 60.0,
        }
    }

    fn late_share(&self) -> f64 {
        self.late as f64 / self.sent as f64
    }
}

#[derive(Serialize, Deserialize)]
struct Check {
    passed: bool,
    text: String,
}

impl RuleResult {
    pub fn new(trial: &Trial, rule: Rule, answers: &[Answer], pods: &[PodLife], view: Option<ForesailView>) -> Self {
        let period = |name, seconds: &Range<f64>| Period::new(name, seconds, answers, pods);
        let whole = period("all", &trial.judged_seconds());
        let mut checks = Vec::new();
        if let Some(view) = view {
            checks.push(check_readiness(period("", &trial.rise.seconds).ready_at_start, trial));
            for rate in &view.rates {
                let sent = period("", &rate.seconds).sent as f64 / (rate.seconds.end - rate.seconds.start);
                checks.push(check_rate(rate.name, rate.per_second, sent));
            }
            for (source, share) in view.late_shares {
                checks.push(check_late_share(source, share, whole.late_share()));
            }
        }
        let mut periods = Vec::from(trial.judged_phases().map(|phase| period(phase.name, &phase.seconds)));
        periods.push(whole);
        Self { rule, seed: trial.seed, judged_seconds: trial.judged_seconds(), periods, checks }
    }

    pub fn save(&self, folder: &Path) -> anyhow::Result<()> {
        Ok(std::fs::write(folder.join(RESULT_FILE), serde_json::to_string_pretty(self)?)?)
    }
}

fn check_readiness(ready: usize, trial: &Trial) -> Check {
    let needed = trial.rise_replicas as usize;
    Check {
        passed: ready >= needed,
        text: format!("{ready} replicas ready at the foretold rise, which needs {needed}"),
    }
}

fn check_rate(period: &str, gauged: Option<f64>, sent: f64) -> Check {
    let shown = gauged.map_or("unknown".to_owned(), |gauged| format!("{gauged:.2}"));
    Check {
        passed: gauged.is_some_and(|gauged| (gauged - sent).abs() <= RATE_TOLERANCE * sent),
        text: format!("requests a second, {period}: {shown} by Foresail, {sent:.2} sent"),
    }
}

fn check_late_share(source: &str, share: Option<f64>, felt: f64) -> Check {
    let tolerance = LATE_TOLERANCE_POINTS.max(LATE_TOLERANCE_SHARE * felt);
    let shown = share.map_or("unknown".to_owned(), percent);
    Check {
        passed: share.is_some_and(|share| (share - felt).abs() <= tolerance),
        text: format!("late, by {source}: {shown}, and {} felt", percent(felt)),
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Prints every result of this load that is in `out`, and returns whether all their checks passed.
pub fn print(trial: &Trial, out: &Path) -> anyhow::Result<bool> {
    let mut results = Vec::new();
    for rule in Rule::value_variants() {
        let Ok(text) = std::fs::read_to_string(out.join(rule.name()).join(RESULT_FILE)) else { continue };
        let result: RuleResult = serde_json::from_str(&text)?;
        if result.seed == trial.seed && result.judged_seconds == trial.judged_seconds() {
            results.push(result);
        }
    }
    println!("Rule       Phase           Sent    Late  Gave up  Failed  Ready at start  Most ready  Replica-minutes");
    for result in &results {
        for period in &result.periods {
            let Period { name, sent, gave_up, dropped, ready_at_start, most_ready, replica_minutes, .. } = period;
            let (rule, late) = (result.rule.name(), percent(period.late_share()));
            print!("{rule:<11}{name:<14}{sent:>6}{late:>8}{gave_up:>9}{dropped:>8}");
            println!("{ready_at_start:>16}{most_ready:>12}{replica_minutes:>17.1}");
        }
    }
    println!();
    let checks: Vec<_> = results.iter().flat_map(|result| &result.checks).collect();
    for check in &checks {
        println!("{:<7}{}", if check.passed { "ok" } else { "FAILED" }, check.text);
    }
    eprintln!("\nLogs and every request are in {}", out.display());
    Ok(checks.iter().all(|check| check.passed))
}
