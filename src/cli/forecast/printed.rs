//! A forecast as text and as JSON.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::{
        many::{Failure, Results},
        output,
    },
    files::Unit,
    forecast::{Explanation, Forecast, Parts, Quantiles, Weights},
    report::forecast as report,
    units::number,
};

pub struct Outlook {
    pub model: String,
    /// In requests a second, as its explanation is.
    pub forecast: Forecast,
    pub explanation: Option<Explanation>,
    pub unit: Unit,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Json<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<&'a str>,
    model: &'a str,
    origin: Timestamp,
    step_seconds: i64,
    /// Values are requests in this many seconds.
    unit_seconds: i64,
    weights: Option<WeightsJson>,
    warnings: &'a [String],
    steps: Vec<Step>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WeightsJson {
    regression: f64,
    network: f64,
    present_level: f64,
}

#[derive(Serialize)]
struct Step {
    timestamp: Timestamp,
    p50: f32,
    p90: f32,
    p95: f32,
    p99: f32,
    /// They add up to `p50`.
    parts: Option<PartsJson>,
}

#[derive(Serialize)]
struct PartsJson {
    level: f64,
    daily: f64,
    weekly: f64,
    holiday: f64,
    trend: f64,
    events: f64,
}

impl Outlook {
    pub fn in_its_unit(&self) -> (Forecast, Option<Explanation>) {
        let factor = self.unit.express(1.0);
        let steps = self.forecast.steps.iter().map(|step| step.scaled(factor)).collect();
        (Forecast { steps, ..self.forecast }, self.explanation.as_ref().map(|it| it.scaled(factor)))
    }

    pub fn json<'a>(&'a self, series: Option<&'a str>) -> Json<'a> {
        let (forecast, explanation) = self.in_its_unit();
        let step = |(lead, quantiles): (usize, &Quantiles)| {
            let [p50, p90, p95, p99] = quantiles.to_array().map(|value| value as f32);
            let parts = explanation.as_ref().map(|it| it.parts[lead]);
            let parts = parts.map(|Parts { level, daily, weekly, holiday, trend, events, .. }| PartsJson {
                level,
                daily,
                weekly,
                holiday,
                trend,
                events,
            });
            Step { timestamp: forecast.time_at(lead), p50, p90, p95, p99, parts }
        };
        let weights = explanation.as_ref().and_then(|it| it.weights);
        Json {
            series,
            model: &self.model,
            origin: forecast.start,
            step_seconds: forecast.step.as_secs(),
            unit_seconds: self.unit.0.as_secs(),
            weights: weights.map(|Weights { regression, network, present_level }| WeightsJson {
                regression,
                network,
                present_level,
            }),
            warnings: &self.warnings,
            steps: forecast.steps.iter().enumerate().map(step).collect(),
        }
    }

    pub fn text(&self) -> String {
        let (forecast, explanation) = self.in_its_unit();
        let row = |lead: usize, cells: Vec<String>| [vec![forecast.time_at(lead).to_string()], cells].concat();
        let rows = forecast.steps.iter().enumerate().map(|(lead, step)| row(lead, step.to_array().map(number).into()));
        let table = output::table(&["TIME", "P50", "P90", "P95", "P99"], &rows.collect::<Vec<_>>());
        let mut blocks = vec![format!("Forecast by {}, in {}", self.model, self.unit), table];
        if let Some(explanation) = explanation {
            let shown = report::shown_parts(&explanation);
            let peak = (0..forecast.steps.len())
                .max_by(|a, b| forecast.steps[*a].p50.total_cmp(&forecast.steps[*b].p50))
                .unwrap_or(0);
            let names = shown.iter().map(|(_, name)| *name).chain(["P50"]);
            let rows: Vec<_> = names
                .zip(report::cells(explanation.parts[peak], &shown))
                .map(|(name, cell)| vec![name.to_owned(), cell])
                .collect();
            blocks.push(output::table(&["AT ITS HIGHEST, P50 IS MADE OF", ""], &rows));
            blocks.extend(explanation.weights.map(report::weights));
        }
        blocks.join("\n\n")
    }
}

#[derive(Serialize)]
pub struct ManyJson<'a> {
    series: Vec<Json<'a>>,
    failed: &'a [Failure],
}

impl<'a> ManyJson<'a> {
    pub fn new(results: &'a Results<Outlook>) -> Self {
        Self { series: results.done.iter().map(|(name, it)| it.json(Some(name))).collect(), failed: &results.failed }
    }
}

pub fn summary(outlooks: &[(String, Outlook)]) -> String {
    let row = |(series, it): &(String, Outlook)| {
        let highest =
            |of: fn(&Quantiles) -> f64| number(it.unit.express(it.forecast.steps.iter().map(of).fold(0.0, f64::max)));
        vec![
            series.clone(),
            it.forecast.start.to_string(),
            highest(|it| it.p50),
            highest(|it| it.p90),
            it.unit.to_string(),
        ]
    };
    output::table(
        &["SERIES", "FROM", "HIGHEST P50", "HIGHEST P90", "UNIT"],
        &outlooks.iter().map(row).collect::<Vec<_>>(),
    )
}
