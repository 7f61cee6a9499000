//! What `backtest --output json` prints.

use jiff::Timestamp;
use serde::Serialize;

use crate::{evaluate::backtest::Comparison, files::Unit};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backtest {
    from: Timestamp,
    until: Timestamp,
    /// Errors are in requests in this many seconds, as in the file.
    unit_seconds: i64,
    scored_steps: u64,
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
}

#[derive(Serialize)]
struct Coverage {
    p50: f64,
    p90: f64,
    p95: f64,
}

impl Backtest {
    pub fn new(comparison: &Comparison, unit: Unit) -> Self {
        let models = comparison.entries().iter().map(|entry| {
            let [p50, p90, p95, _] = entry.accuracy.coverage;
            Model {
                name: entry.name.clone(),
                loss: entry.accuracy.loss,
                pinball: unit.express(entry.accuracy.pinball),
                median_error: unit.express(entry.accuracy.median_error),
                coverage: Coverage { p50, p90, p95 },
            }
        });
        let window = comparison.window();
        Self {
            from: window.start,
            until: window.end,
            unit_seconds: unit.0.as_secs(),
            scored_steps: comparison.best().accuracy.forecasts,
            models: models.collect(),
        }
    }
}
