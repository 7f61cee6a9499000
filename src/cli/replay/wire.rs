//! The JSON that `replay` reads and writes.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    measure::{Observation, PoolObservation},
    scaler::{Decision, Reading, Shortage, Sourced},
    spec::{MOST_REPLICAS, Settings},
};

/// Python writes these bare, though JSON has no such numbers. They are readings to reject, not typos.
static NOT_FINITE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":\s*([+-]?(?:NaN|Infinity|Inf))\b").expect("the pattern is valid"));

/// Up to here, adding any horizon or schedule to a time still gives a time.
const UNIX_SECONDS: std::ops::RangeInclusive<i64> = 0..=100_000_000_000;

#[derive(Default)]
pub struct Reader {
    last: Option<Timestamp>,
    unknown_keys: BTreeSet<String>,
}

impl Reader {
    /// `None` for a blank line.
    pub fn read(&mut self, line: &[u8]) -> anyhow::Result<Option<Observation>> {
        let line = str::from_utf8(line).map_err(|_| anyhow!("not UTF-8 text"))?.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        let mut fields = Fields::parse(line)?;
        let at = fields.timestamp()?;
        if let Some(last) = self.last.replace(at) {
            ensure!(at > last, "out of order: timestamp {at} is not after the one before it, {last}");
        }
        let mut partial = false;
        let pool = PoolObservation {
            ready: fields.count("ready", &mut partial)?,
            starting: fields.count("starting", &mut partial)?,
            ..PoolObservation::default()
        };
        let observation = Observation {
            at,
            traffic: crate::measure::Traffic {
                arrivals_per_second: fields.number("arrivalsPerSecond")?,
                misses_per_second: crate::spec::ByBound {
                    queue_wait: fields.number("latePerSecond")?,
                    ..Default::default()
                },
                waiting: fields.number("waiting")?,
                running: fields.number("running")?,
                interactive_per_second: None,
            },
            history_pending: false,
            partial,
            pools: vec![pool],
        };
        for (key, _) in fields.0 {
            if self.unknown_keys.len() < 16 && self.unknown_keys.insert(key.clone()) {
                eprintln!("note: ignoring the unknown key {key:?}");
            }
        }
        Ok(Some(observation))
    }
}

struct Fields(Map<String, Value>);

impl Fields {
    fn parse(line: &str) -> anyhow::Result<Self> {
        let quoted = |error| serde_json::from_str(&NOT_FINITE.replace_all(line, r#":"$1""#)).map_err(|_| error);
        match serde_json::from_str(line).or_else(quoted) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => bail!("not a JSON object"),
            Err(error) => bail!("not valid JSON: {}", error.to_string().replace("line 1 column", "column")),
        }
    }

    fn timestamp(&mut self) -> anyhow::Result<Timestamp> {
        let value = self.0.remove("timestamp").context("timestamp is missing")?;
        let time = value.as_str().and_then(|text| text.parse::<Timestamp>().ok());
        time.filter(|time| UNIX_SECONDS.contains(&time.as_second()))
            .with_context(|| format!("timestamp: {value} is not a time such as 2026-01-05T09:00:15Z"))
    }

    /// Prometheus gives its numbers as strings.
    fn number(&mut self, key: &str) -> anyhow::Result<Option<f64>> {
        let Some(value) = self.0.remove(key).filter(|value| !value.is_null()) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number.map(Some).with_context(|| format!("{key}: {value} is not a number"))
    }

    /// An impossible count is unknown, and makes the reading `partial`.
    fn count(&mut self, key: &str, partial: &mut bool) -> anyhow::Result<Option<u32>> {
        let Some(number) = self.number(key)? else { return Ok(None) };
        if !(0.0..=f64::from(MOST_REPLICAS)).contains(&number) {
            *partial = true;
            return Ok(None);
        }
        ensure!(number.fract() == 0.0, "{key}: {number} is not a whole number of replicas");
        Ok(Some(number as u32))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DecisionLine {
    timestamp: Timestamp,
    desired_replicas: u32,
    reason: &'static str,
    message: String,
    reading: &'static str,
    forecast_replicas: Option<u32>,
    queue_replicas: Option<u32>,
    expected_requests_per_second: Option<f64>,
    late_share: Option<f64>,
    shortage: Option<&'static str>,
    replica: Option<Replica>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Replica {
    concurrency: Option<Figure>,
    max_requests_per_second: Option<Figure>,
    startup_seconds: Figure,
}

#[derive(Serialize)]
struct Figure {
    value: f64,
    source: &'static str,
}

impl From<Sourced<f64>> for Figure {
    fn from(figure: Sourced<f64>) -> Self {
        Self { value: rounded(figure.value), source: figure.source.name() }
    }
}

pub fn decision(decision: &Decision, settings: &Settings) -> serde_json::Result<String> {
    let replica = decision.pools.first().map(|pool| {
        let Sourced { value, source } = pool.replica.startup_time;
        Replica {
            concurrency: pool.replica.concurrency.map(Figure::from),
            max_requests_per_second: pool.replica.max_requests_per_second.map(Figure::from),
            startup_seconds: Sourced { value: value.as_secs_f64(), source }.into(),
        }
    });
    serde_json::to_string(&DecisionLine {
        timestamp: decision.at,
        desired_replicas: decision.desired_replicas,
        reason: decision.reason.name(),
        message: decision.explain(settings),
        reading: match decision.reading {
            Reading::Complete => "Complete",
            Reading::Partial => "Partial",
            Reading::Missing => "Missing",
            Reading::Rejected(_) => "Rejected",
        },
        forecast_replicas: decision.forecast.map(|term| term.replicas),
        queue_replicas: decision.queue.map(|term| term.replicas),
        expected_requests_per_second: decision.forecast.map(|term| rounded(term.expected_rate)),
        late_share: decision.lateness.map(|lateness| lateness.share).map(rounded),
        shortage: decision.shortage.map(|shortage| match shortage {
            Shortage::MaxReplicas => "MaxReplicas",
            Shortage::Unschedulable(_) => "Unschedulable",
            Shortage::NotStarting(_) => "NotStarting",
        }),
        replica,
    })
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}
