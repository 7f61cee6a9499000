//! Replies to Prometheus's queries, received or saved. They are decoded here because prometheus-http-query drops
//! warnings and the server's own error messages.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

pub type Labels = BTreeMap<String, String>;

/// One series of a reply. An instant query gives one point. Values may be NaN or infinite.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub labels: Labels,
    pub points: Vec<(Timestamp, f64)>,
}

impl Trace {
    /// Empty where the label is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub fn last(&self) -> Option<f64> {
        self.points.last().map(|(_, value)| *value)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub traces: Vec<Trace>,
    /// Set when a store behind the query did not answer.
    pub warning: Option<String>,
    /// It answers a query over a range of time, and not at one moment.
    pub is_range: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    /// In the server's own words.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Malformed(String),
}

impl From<serde_json::Error> for ReplyError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl Reply {
    pub fn decode(body: &[u8]) -> Result<Self, ReplyError> {
        let envelope: Envelope = serde_json::from_slice(body)?;
        if let Some(error) = envelope.error {
            return Err(ReplyError::Failed(brief(&error)));
        }
        let data = envelope.data.ok_or_else(|| ReplyError::Malformed("it has no data".to_owned()))?;
        let rows = if data.result_type == "scalar" {
            let value = serde_json::from_str(data.result.get())?;
            vec![Row { metric: Labels::new(), value, values: Vec::new() }]
        } else {
            serde_json::from_str(data.result.get())?
        };
        // "PromQL info" and "PromQL warning" are remarks on the query, not on the data.
        let warning = envelope.warnings.iter().find(|warning| !warning.starts_with("PromQL "));
        let partial = envelope.is_partial.then(|| "some storage nodes did not answer".to_owned());
        Ok(Self {
            traces: rows.into_iter().map(Row::into_trace).collect::<Result<_, _>>()?,
            warning: warning.map(|warning| brief(warning)).or(partial),
            is_range: data.result_type == "matrix",
        })
    }
}

/// As much of a server's message as fits in a status.
pub(super) fn brief(text: &str) -> String {
    text.trim().chars().take(300).collect()
}

/// One series on a grid of steps, numbered from 0. Values may be NaN or infinite.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub labels: Labels,
    /// In order, and only the steps that have a value: most pods live for a small part of the grid.
    points: Vec<(usize, f64)>,
}

impl Column {
    pub(super) fn on_grid(trace: Trace, first_end: Timestamp, step: SignedDuration, steps: usize) -> Self {
        let place = |(end, value): (Timestamp, f64)| {
            // Some stores move the times of a range onto a grid of their own.
            let index = end.duration_since(first_end).div_duration_f64(step).round();
            (0.0..steps as f64).contains(&index).then_some((index as usize, value))
        };
        Self { labels: trace.labels, points: trace.points.into_iter().filter_map(place).collect() }
    }

    /// Empty where the label is absent, as in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    pub fn at(&self, index: usize) -> Option<f64> {
        let found = self.points.binary_search_by_key(&index, |(index, _)| *index).ok()?;
        Some(self.points[found].1)
    }

    /// Each step that has a value, with that value.
    pub fn points(&self) -> impl DoubleEndedIterator<Item = (usize, f64)> + '_ {
        self.points.iter().copied()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    /// How VictoriaMetrics warns.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: &'a str,
    #[serde(borrow)]
    result: &'a serde_json::value::RawValue,
}

type Point<'a> = (f64, &'a str);

/// Native histogram samples come under other keys, and are passed over.
#[derive(Deserialize)]
struct Row<'a> {
    #[serde(default)]
    metric: Labels,
    #[serde(borrow)]
    value: Option<Point<'a>>,
    #[serde(borrow, default)]
    values: Vec<Point<'a>>,
}

impl Row<'_> {
    fn into_trace(self) -> Result<Trace, ReplyError> {
        let read = |(seconds, value): Point| {
            let time = Timestamp::from_millisecond((seconds * 1000.0).round() as i64).ok();
            let unreadable = || ReplyError::Malformed(format!("[{seconds}, {:?}] is not a sample", brief(value)));
            time.zip(value.parse().ok()).ok_or_else(unreadable)
        };
        let points = self.values.into_iter().chain(self.value).map(read).collect::<Result<_, _>>()?;
        Ok(Trace { labels: self.metric, points })
    }
}
