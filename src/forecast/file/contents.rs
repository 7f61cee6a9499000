//! What a model file holds: a JSON header beside the regression's and the network's tensors.
//!
//! Format 2 is format 1 with a weekend, which changes the features that the weights apply to. A model
//! with none is written in format 1, which every release reads. Both are released, so fixed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Description;
use crate::forecast::features::{Layout, WEEK, Weekend};
use crate::forecast::model::Model;
use crate::forecast::net::Network;
use crate::forecast::regression::{Band, MEDIAN_TERMS, Regression, SIZE_TERMS, bands};
use crate::forecast::tensors::Tensors;
use crate::forecast::{ModelKind, Score};

const YEAR_SECONDS: u32 = 366 * 86_400;
/// Two hours of seconds.
const MOST_LEADS: u32 = 7200;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format: u32,
    sha256: String,
    model: String,
    written_by: String,
    seed: u64,
    step_seconds: u32,
    horizon_steps: u32,
    cycle_steps: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weekend_start_seconds: Option<i64>,
    trained_on: TrainedOn,
    score: HeldOutScore,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TrainedOn {
    from: Timestamp,
    until: Timestamp,
    known_steps: usize,
    time_zone: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scaler: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeldOutScore {
    loss: f64,
    p90_coverage: f64,
    forecasts: u64,
}

pub fn write(description: &Description, model: &Model, sha256: &str) -> Vec<u8> {
    let Description { kind, from, until, step, known_steps, time_zone, seed, score, written_by, scaler, .. } =
        description.clone();
    let header = Header {
        format: if model.layout.weekend.is_some() { 2 } else { 1 },
        sha256: sha256.to_owned(),
        model: kind.to_string(),
        written_by,
        seed,
        step_seconds: step.as_secs() as u32,
        horizon_steps: model.layout.leads as u32,
        cycle_steps: model.layout.cycle.map(|steps| steps as u32),
        weekend_start_seconds: model.layout.weekend.map(|weekend| weekend.start),
        trained_on: TrainedOn { from, until, known_steps, time_zone, scaler },
        score: HeldOutScore { loss: score.loss, p90_coverage: score.p90_coverage, forecasts: score.forecasts },
    };

    let mut tensors = model.network.as_ref().map(|network| network.to_tensors()).unwrap_or_default();
    let Regression { typical, bands } = &model.regression;
    let count = bands.len();
    tensors.insert("regression.typical", &[1], vec![*typical]);
    tensors.insert("regression.median", &[count, MEDIAN_TERMS], bands.iter().flat_map(|it| it.median).collect());
    tensors.insert("regression.size", &[count, SIZE_TERMS], bands.iter().flat_map(|it| it.size).collect());
    tensors.insert("regression.quantiles", &[count, 4], bands.iter().flat_map(|it| it.quantiles).collect());
    tensors.to_bytes(Some(serde_json::to_string(&header).expect("a header is plain data")))
}

pub fn read(header: &str, bytes: &[u8]) -> Result<(Description, Model), String> {
    let header: Header = serde_json::from_str(header).map_err(|error| format!("its header is invalid: {error}"))?;
    let within = |field: &str, value: u32, most: u32| match value {
        _ if (1..=most).contains(&value) => Ok(value as usize),
        _ => Err(format!("{field} is {value}, which is not between 1 and {most}")),
    };
    let step = SignedDuration::from_secs(within("stepSeconds", header.step_seconds, YEAR_SECONDS)? as i64);
    let leads = within("horizonSteps", header.horizon_steps, MOST_LEADS)?;
    let cycle = header.cycle_steps.map(|steps| within("cycleSteps", steps, MOST_LEADS)).transpose()?;
    let weekend = header.weekend_start_seconds.map(|start| Weekend { start });
    if let Some(Weekend { start }) = weekend.filter(|weekend| !(0..WEEK).contains(&weekend.start)) {
        return Err(format!("weekendStartSeconds is {start}, which is not within a week"));
    }
    let kind: ModelKind = header.model.parse()?;

    let tensors = Tensors::from_bytes(bytes)?;
    let network = match kind {
        ModelKind::Regression => None,
        ModelKind::Blend | ModelKind::Network => Some(Network::shared(&tensors)?),
        ModelKind::Lstm => Some(Arc::new(Network::from_tensors(&tensors, true)?)),
    };
    let regression = read_regression(&tensors, bands(leads).count())?;

    let TrainedOn { from, until, known_steps, time_zone, scaler } = header.trained_on;
    let HeldOutScore { loss, p90_coverage, forecasts } = header.score;
    let description = Description {
        kind,
        from,
        until,
        step,
        horizon: step * leads as i32,
        known_steps,
        time_zone,
        seed: header.seed,
        score: Score { loss, p90_coverage, forecasts },
        written_by: header.written_by,
        scaler,
    };
    Ok((description, Model { kind, step, layout: Layout { leads, cycle, weekend }, regression, network }))
}

fn read_regression(tensors: &Tensors, count: usize) -> Result<Regression, String> {
    let median = tensors.get("regression.median", &[count, MEDIAN_TERMS])?.as_chunks().0;
    let size = tensors.get("regression.size", &[count, SIZE_TERMS])?.as_chunks().0;
    let quantiles = tensors.get("regression.quantiles", &[count, 4])?.as_chunks().0;
    let bands = (0..count).map(|at| Band { median: median[at], size: size[at], quantiles: quantiles[at] }).collect();
    Ok(Regression { typical: tensors.get("regression.typical", &[1])?[0], bands })
}
