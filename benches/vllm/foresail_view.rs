//! What Foresail says of a run, through its gauges, its status and its commands.

use std::{fs::File, io::Write, ops::Range};

use anyhow::Context;
use serde_json::Value;

use crate::{
    compare::Run,
    engine::MODEL_NAME,
    rig::{NAMESPACE, Serve, get},
};

const EXPLAIN_EVERY_SECONDS: usize = 30;
const DOCTOR_EVERY_SECONDS: usize = 120;
/// A rate looks back a minute and is two scrapes and a tick old, so it needs this long to follow a step.
pub const SETTLING_SECONDS: f64 = 90.0;

/// `None` where Foresail gives no figure.
pub struct ForesailView {
    /// The mean of the gauge of arrivals, over the run and over each phase once it has settled.
    pub rates: Vec<GaugedRate>,
    /// The share of late requests over the run, by where it is shown.
    pub late_shares: Vec<(&'static str, Option<f64>)>,
}

pub struct GaugedRate {
    pub name: &'static str,
    pub seconds: Range<f64>,
    pub per_second: Option<f64>,
}

/// Keeps what `explain` and `doctor` say until the load ends, and then reads the figures.
pub fn follow(run: &Run, serve: &Serve) -> anyhow::Result<ForesailView> {
    let judged = run.trial.judged_seconds();
    let mut explanations = File::create(run.out.join("explain.txt"))?;
    let mut diagnoses = File::create(run.out.join("doctor.txt"))?;
    for second in (judged.start as usize..=judged.end as usize).step_by(EXPLAIN_EVERY_SECONDS) {
        run.clock.sleep_until(second as f64);
        let heading = format!("--- {}:{:02} into the load", second / 60, second % 60);
        writeln!(explanations, "{heading}\n{}", foresail(run, &["explain"])?)?;
        if second % DOCTOR_EVERY_SECONDS == 0 {
            writeln!(diagnoses, "{heading}\n{}", foresail(run, &["doctor"])?)?;
        }
        std::fs::write(run.out.join("serve.log"), serve.process.log())?;
    }
    let status = run.rig.cluster.status(MODEL_NAME);
    std::fs::write(run.out.join("status.json"), serde_json::to_string_pretty(&status)?)?;
    std::fs::write(run.out.join("serve.prom"), get(&serve.url("/metrics")).1)?;

    let arrivals = mean_gauge(run, "foresail_arrivals_per_second", &judged)?;
    let late = mean_gauge(run, "foresail_late_per_second", &judged)?;
    let late_shares = vec![
        ("the gauges of rates", late.zip(arrivals).map(|(late, arrivals)| late / arrivals)),
        ("the gauge of the share", serve.own_metric("foresail_late_share{")),
        ("the status", status["decision"]["latePercent"].as_f64().map(|percent| percent / 100.0)),
        ("`foresail report`", reported_late_share(run)?),
    ];
    let mut rates = vec![GaugedRate { name: "the run", seconds: judged, per_second: arrivals }];
    for phase in run.trial.judged_phases() {
        let seconds = phase.seconds.start + SETTLING_SECONDS..phase.seconds.end;
        // In less time, chance alone parts a rate from its one-minute mean by more than a tenth.
        if seconds.end - seconds.start >= 120.0 {
            let per_second = mean_gauge(run, "foresail_arrivals_per_second", &seconds)?;
            rates.push(GaugedRate { name: phase.name, seconds, per_second });
        }
    }
    Ok(ForesailView { rates, late_shares })
}

fn mean_gauge(run: &Run, gauge: &str, seconds: &Range<f64>) -> anyhow::Result<Option<f64>> {
    let (length, end) = (seconds.end - seconds.start, run.clock.timestamp(seconds.end).as_second());
    let means = run.rig.prometheus.query(&format!("avg_over_time({gauge}[{length}s] @ {end})"));
    anyhow::ensure!(means.len() <= 1, "{gauge} has {} series", means.len());
    Ok(means.first().copied())
}

fn reported_late_share(run: &Run) -> anyhow::Result<Option<f64>> {
    let judged = run.trial.judged_seconds();
    let from = format!("--from={}", run.clock.timestamp(judged.start));
    let to = format!("--to={}", run.clock.timestamp(judged.end));
    let page = format!("--html={}", run.out.join("report.html").display());
    std::fs::write(run.out.join("report.txt"), foresail(run, &["report", &from, &to, "--peers", &page])?)?;

    let json = foresail(run, &["report", &from, &to, "--peers", "--output=json"])?;
    let report: Value = serde_json::from_str(&json).with_context(|| format!("`report` printed {json}"))?;
    let mut rules = report["rules"].as_array().into_iter().flatten();
    Ok(rules.find(|rule| rule["rule"] == "Foresail").and_then(|rule| rule["lateShare"].as_f64()))
}

/// What a command prints about the scaler, or else its error. Its exit status is a verdict, and no failure here.
fn foresail(run: &Run, arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = run.rig.cluster.foresail();
    command.args(arguments).args([MODEL_NAME, "-n", NAMESPACE]);
    let output = command.env("FORESAIL_PROMETHEUS_URL", run.rig.prometheus.url()).output()?;
    Ok(String::from_utf8(if output.stdout.is_empty() { output.stderr } else { output.stdout })?)
}
