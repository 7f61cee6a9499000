//! What `backtest --output json` prints.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    evaluate::backtest::{Errors, Outcome},
    files::Unit,
    report::backtest::{BacktestReport, WEEKDAYS},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backtest {
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<String>,
    from: Timestamp,
    until: Timestamp,
    /// Errors are in requests in this many seconds, as in the file.
    unit_seconds: i64,
    scored_steps: u64,
    /// The first of `models`, if its lead is beyond noise.
    winner: Option<String>,
    /// What a replica was taken to serve, for `gpuHours` and `lateRequests`.
    replica_requests_per_second: f64,
    /// Best first.
    models: Vec<Model>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Model {
    name: String,
    loss: f64,
    pinball: f64,
    median_error: f64,
    coverage: Coverage,
    /// It cannot be told from the best.
    is_leader: bool,
    gpu_hours: f64,
    late_requests: f64,
    by_hour: Vec<Group>,
    by_weekday: Vec<Group>,
    by_lead: Vec<Group>,
    worst_misses: Vec<Miss>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Key {
    Hour(i8),
    Weekday(&'static str),
    LeadSeconds(i64),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    #[serde(flatten)]
    key: Key,
    pinball: f64,
    median_error: f64,
    bias: f64,
    p90_coverage: f64,
}

#[derive(Serialize)]
struct Miss {
    timestamp: Timestamp,
    actual: f64,
    p50: f64,
    p95: f64,
}

#[derive(Serialize)]
struct Coverage {
    p50: f64,
    p90: f64,
    p95: f64,
}

pub const SUMMARY: [&str; 5] = ["SERIES", "LOWEST LOSS", "LOSS", "UNDER P90", "WINNER"];

impl Backtest {
    pub fn of_series(self, name: &str) -> Self {
        Self { series: Some(name.to_owned()), ..self }
    }

    pub fn summary(&self) -> Vec<String> {
        let best = &self.models[0];
        let (loss, coverage) = (format!("{:.4}", best.loss), format!("{:.1}%", 100.0 * best.coverage.p90));
        vec![
            self.series.clone().unwrap_or_default(),
            best.name.clone(),
            loss,
            coverage,
            self.winner.clone().unwrap_or("none".to_owned()),
        ]
    }

    pub fn new(report: &BacktestReport) -> Self {
        let (comparison, unit, leaders) = (report.comparison, Unit(report.unit), report.comparison.leaders());
        let group = |key, it: Errors| {
            let [pinball, median_error, bias] = [it.pinball, it.median_error, it.bias].map(|rate| unit.express(rate));
            Group { key, pinball, median_error, bias, p90_coverage: it.under_p90 }
        };
        let miss = |it: Outcome| {
            let [actual, p50, p95] = [it.actual, it.forecast.p50, it.forecast.p95].map(|rate| unit.express(rate));
            Miss { timestamp: it.time, actual, p50, p95 }
        };
        let models = comparison.entries().iter().map(|entry| {
            let [p50, p90, p95, _] = entry.accuracy.coverage;
            let (gpu_hours, late_requests) = report.worth(entry);
            let (hours, days) = (comparison.by_hour(entry, report.zone), comparison.by_weekday(entry, report.zone));
            let leads = comparison.by_lead(entry);
            Model {
                name: entry.name.clone(),
                loss: entry.accuracy.loss,
                pinball: unit.express(entry.accuracy.pinball),
                median_error: unit.express(entry.accuracy.median_error),
                coverage: Coverage { p50, p90, p95 },
                is_leader: leaders.iter().any(|leader| leader.name == entry.name),
                gpu_hours,
                late_requests,
                by_hour: hours.into_iter().map(|(hour, it)| group(Key::Hour(hour), it)).collect(),
                by_weekday: days.into_iter().map(|(day, it)| group(Key::Weekday(WEEKDAYS[day as usize]), it)).collect(),
                by_lead: leads.into_iter().map(|(lead, it)| group(Key::LeadSeconds(lead.as_secs()), it)).collect(),
                worst_misses: comparison.worst_misses(entry).into_iter().map(miss).collect(),
            }
        });
        let window = comparison.window();
        Self {
            series: None,
            from: window.start,
            until: window.end,
            unit_seconds: unit.0.as_secs(),
            scored_steps: comparison.best().accuracy.forecasts,
            winner: (leaders.len() == 1 && comparison.entries().len() > 1).then(|| leaders[0].name.clone()),
            replica_requests_per_second: report.replica.requests_per_second,
            models: models.collect(),
        }
    }
}
