//! What `train` says about each model that it made.

use jiff::Timestamp;
use serde::Serialize;

use super::config_map::KEY;
use crate::{cli::output, forecast::ModelFile};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    name: String,
    model: &'static str,
    from: Timestamp,
    until: Timestamp,
    known_steps: usize,
    loss: f64,
    p90_coverage: f64,
    checksum: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config_map: Option<String>,
}

impl Summary {
    pub fn new(name: &str, model: &ModelFile, file: Option<String>, config_map: Option<String>) -> Self {
        let description = model.description();
        Self {
            name: name.to_owned(),
            model: description.kind.name(),
            from: description.from,
            until: description.until,
            known_steps: description.known_steps,
            loss: description.score.loss,
            p90_coverage: description.score.p90_coverage,
            checksum: model.checksum().to_owned(),
            file,
            config_map,
        }
    }

    fn cells(&self) -> Vec<String> {
        let config_map = self.config_map.as_ref().map(|name| format!("configmap/{name}"));
        vec![
            self.name.clone(),
            self.model.to_owned(),
            self.known_steps.to_string(),
            self.until.to_string(),
            format!("{:.4}", self.loss),
            format!("{:.1}%", self.p90_coverage * 100.0),
            self.file.iter().cloned().chain(config_map).collect::<Vec<_>>().join(", "),
        ]
    }
}

pub fn text(summaries: &[Summary]) -> String {
    let rows: Vec<_> = summaries.iter().map(Summary::cells).collect();
    let table = output::table(&["SERIES", "MODEL", "STEPS", "UNTIL", "LOSS", "UNDER P90", "RESULT"], &rows);
    match summaries {
        [Summary { config_map: Some(name), .. }] => format!(
            "{table}\n\nTo score it on live traffic, add this to the scaler's spec.forecast (`model` pins it):\n  \
             candidate: {{configMapKeyRef: {{name: {name}, key: {KEY}}}}}"
        ),
        _ => table,
    }
}
