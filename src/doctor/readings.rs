//! What Prometheus has of a scaler's traffic, read as `serve` reads it.

use std::time::Duration;

use jiff::Timestamp;

use super::{Findings, scaler::Subject, workload::Workload};
use crate::{
    control::{FIRST_POD, Lineage, METRICS_AVAILABLE},
    observe::{LiveReading, Prometheus, Source, read_live},
    spec::{Bound, Engine},
    units::{MINUTE, format_duration, number},
};

const QUERY_DEADLINE: Duration = Duration::from_secs(10);
const CHECK_SCRAPING: &str =
    "check metrics.engine, and that Prometheus scrapes the pods and gives them namespace and pod labels";
const CHECK_ROUTER: &str = "check its type and matchLabels, and that Prometheus scrapes it in this namespace";

/// Returns the engine that was read.
pub(super) async fn examine(
    scaler: &Subject<'_>,
    workloads: &[Workload],
    prometheus: &Prometheus,
    findings: &mut Findings,
) -> Engine {
    let names = workloads.iter().filter_map(|workload| workload.pod_names.clone()).collect();
    let source = Source::new(&scaler.object.key.namespace, scaler.settings, names);
    let source = source.with_engine_found(prometheus, Timestamp::now()).await;
    let reading = read_live(prometheus, &[&source], Timestamp::now(), QUERY_DEADLINE, QUERY_DEADLINE).await.remove(0);
    if reading.traffic.arrivals_per_second.is_none() && awaits_first_pod(scaler, workloads) {
        findings.ok("queries", "waiting for the first pod to be ready and report");
    } else {
        if !source.is_engine_stated && !reading.pods.is_empty() {
            findings.ok("engine", format!("{}, by the series that its pods export", source.engine.name()));
        }
        queries(&reading, workloads, findings);
        signals(scaler, &reading, findings);
    }
    let lineage = Lineage { source, former: scaler.object.status.former_targets.clone() };
    history(scaler, &lineage, prometheus, findings).await;
    lineage.source.engine
}

fn awaits_first_pod(scaler: &Subject<'_>, workloads: &[Workload]) -> bool {
    if workloads.iter().all(|workload| workload.ready == 0) {
        return workloads.iter().any(|workload| workload.on_their_way > 0);
    }
    // `serve` knows whether the first one has had time to be scraped.
    scaler.object.status.condition(METRICS_AVAILABLE).is_some_and(|condition| condition.reason == FIRST_POD)
}

fn queries(reading: &LiveReading, workloads: &[Workload], findings: &mut Findings) {
    if let Some(problem) = &reading.problem {
        let remedy = match problem {
            _ if problem.starts_with("spec.metrics.router") => CHECK_ROUTER,
            _ if problem.starts_with("spec.") => "give or correct that query",
            _ => CHECK_SCRAPING,
        };
        findings.fault("queries", problem, remedy);
        return;
    }
    let reporting = reading.pods.len() as u32;
    let ready: u32 = workloads.iter().map(|workload| workload.ready).sum();
    if !reading.summed_over_pods || reporting >= ready {
        return;
    }
    let finding = format!("only {reporting} of {ready} ready replicas report");
    if reporting < workloads.iter().map(|workload| workload.due_to_report).sum() {
        findings.fault("queries", finding, CHECK_SCRAPING);
    } else {
        findings.ok("queries", finding + "; the others have only just turned ready");
    }
}

fn signals(scaler: &Subject<'_>, reading: &LiveReading, findings: &mut Findings) {
    let traffic = &reading.traffic;
    for (name, value, consequence, query) in [
        ("arrivals", traffic.arrivals_per_second, "nothing can be forecast", "arrivalsPerSecond"),
        ("waiting", traffic.waiting, "a backlog orders nothing", "waiting"),
        ("running", traffic.running, "a replica cannot be measured", "running"),
    ] {
        match value {
            Some(value) => signal(name, value, "", findings),
            None => findings.warn(
                name,
                format!("unknown, so {consequence}"),
                format!("scrape the engine's metric, or give metrics.queries.{query}"),
            ),
        }
    }
    for (bound, _) in scaler.settings.objective.stated() {
        let Some(misses) = traffic.misses_per_second[bound] else {
            let or_query = if bound == Bound::QueueWait { ", or give metrics.queries.latePerSecond" } else { "" };
            let consequence = match traffic.misses(bound) {
                Some(_) => "only the requests that wait that long count as late",
                None => "it cannot be told whether that bound is kept",
            };
            let finding = format!("unknown for {}, so {consequence}", bound.name());
            findings.warn("misses", finding, format!("scrape the engine's histogram of it{or_query}"));
            continue;
        };
        signal("misses", misses, &format!(" a second for {}, over the last minute", bound.name()), findings);
    }
}

fn signal(name: &str, value: f64, meaning: &str, findings: &mut Findings) {
    if value.is_finite() && value >= 0.0 {
        findings.ok(name, number(value) + meaning);
    } else {
        findings.fault(name, format!("{value}{meaning}"), "correct the query or the metric; this value is rejected");
    }
}

async fn history(scaler: &Subject<'_>, lineage: &Lineage, prometheus: &Prometheus, findings: &mut Findings) {
    let (wanted, now) = (scaler.settings.forecast.history, Timestamp::now());
    let known = match lineage.read(prometheus, now - wanted..now).await {
        Ok(demand) => MINUTE * demand.requests.known() as i32,
        Err(error) => {
            let remedy = "check Prometheus's query limits, or shorten forecast.history";
            findings.fault("history", error.to_string(), remedy);
            return;
        }
    };
    let finding = format!("{} of {}", format_duration(known), format_duration(wanted));
    if known * 10 >= wanted * 9 {
        findings.ok("history", finding);
    } else {
        findings.warn("history", finding, "wait for it to grow, or raise Prometheus's retention");
    }
}
