//! A saved reply to Prometheus's `query_range`, as a table with a column for each series.

use std::{collections::BTreeMap, path::Path};

use jiff::Timestamp;

use crate::{
    files::{
        FileError,
        table::{Table, TableOptions},
    },
    observe::{Reply, ReplyError, Trace},
};

/// It becomes a table of text, so that columns are chosen, and values judged and refused, as in any other file.
pub fn table(path: &Path, text: &str, options: &TableOptions) -> Result<Table, FileError> {
    let traces = traces(text).map_err(|problem| FileError::new(path, problem))?;
    let mut rows: BTreeMap<Timestamp, BTreeMap<usize, f64>> = BTreeMap::new();
    for (column, trace) in traces.iter().enumerate() {
        for (time, value) in &trace.points {
            rows.entry(*time).or_default().insert(column, *value);
        }
    }
    let header = std::iter::once("timestamp".to_owned()).chain(traces.iter().map(name)).collect();
    let mut table = Table::new(path, options, header);
    for (time, values) in rows {
        let mut cells = vec![time.as_duration().as_secs_f64().to_string()];
        cells.extend((0..traces.len()).map(|column| values.get(&column).map(f64::to_string).unwrap_or_default()));
        table.push(0, cells.iter().map(String::as_str))?;
    }
    Ok(table)
}

fn traces(text: &str) -> Result<Vec<Trace>, String> {
    match Reply::decode(text.as_bytes()) {
        Err(ReplyError::Malformed(cause)) => {
            Err(format!("it starts as JSON, but is not a reply to Prometheus's query_range: {cause}"))
        }
        Err(ReplyError::Failed(message)) => Err(format!("it holds an error from Prometheus: {message}")),
        Ok(reply) if !reply.is_range => {
            Err("it holds a vector or a scalar, which is one moment; save a reply to query_range".to_owned())
        }
        Ok(reply) if reply.traces.is_empty() => Err("the query that it answers matched no series".to_owned()),
        Ok(reply) => Ok(reply.traces),
    }
}

fn name(trace: &Trace) -> String {
    let labels = trace.labels.iter().filter(|(label, _)| *label != "__name__");
    let labels: Vec<String> = labels.map(|(label, value)| format!("{label}={value}")).collect();
    match (trace.label("__name__"), labels.join(",").as_str()) {
        ("", "") => "value".to_owned(),
        (name, "") => name.to_owned(),
        (name, labels) => format!("{name}{{{labels}}}"),
    }
}
