//! A saved reply to Prometheus's `query_range`, as a table with a column for each series.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use crate::files::{
    FileError,
    table::{Table, TableOptions},
};

#[derive(Deserialize)]
struct Reply {
    status: String,
    error: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<Stream>,
}

#[derive(Deserialize)]
struct Stream {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

impl Stream {
    fn name(&self) -> String {
        let labels = self.metric.iter().filter(|(label, _)| *label != "__name__");
        let labels: Vec<String> = labels.map(|(label, value)| format!("{label}={value}")).collect();
        match (self.metric.get("__name__").map_or("", String::as_str), labels.join(",").as_str()) {
            ("", "") => "value".to_owned(),
            (name, "") => name.to_owned(),
            (name, labels) => format!("{name}{{{labels}}}"),
        }
    }
}

pub fn table(path: &Path, text: &str, options: &TableOptions) -> Result<Table, FileError> {
    let streams = streams(text).map_err(|problem| FileError::new(path, problem))?;
    let mut rows: BTreeMap<i64, BTreeMap<usize, &str>> = BTreeMap::new();
    for (column, stream) in streams.iter().enumerate() {
        for (seconds, value) in &stream.values {
            rows.entry((seconds * 1000.0).round() as i64).or_default().insert(column, value);
        }
    }
    let header = std::iter::once("timestamp".to_owned()).chain(streams.iter().map(Stream::name)).collect();
    let mut table = Table::new(path, options, header);
    for (milliseconds, values) in rows {
        let time = (milliseconds as f64 / 1000.0).to_string();
        let values = (0..streams.len()).map(|column| values.get(&column).copied().unwrap_or(""));
        table.push(0, std::iter::once(time.as_str()).chain(values))?;
    }
    Ok(table)
}

fn streams(text: &str) -> Result<Vec<Stream>, String> {
    let reply: Reply = serde_json::from_str(text)
        .map_err(|error| format!("it starts as JSON, but is not a reply to Prometheus's query_range: {error}"))?;
    match reply.data.filter(|_| reply.status == "success") {
        None => Err(format!("it holds an error from Prometheus: {}", reply.error.unwrap_or(reply.status))),
        Some(data) if data.result_type != "matrix" => {
            Err(format!("it holds a {}, which is one moment; save a reply to query_range", data.result_type))
        }
        Some(data) if data.result.is_empty() => Err("the query that it answers matched no series".to_owned()),
        Some(data) => Ok(data.result),
    }
}
