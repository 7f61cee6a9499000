//! Which column is the demand, and what its values mean.

use super::{DemandOptions, Values, grid::Spacing};
use crate::files::{
    FileError,
    table::{Quantities, Table, words},
};

/// Headers that mean demand, even beside other numbers.
pub const DEMAND_NAMES: &[&str] = &[
    "requests",
    "request count",
    "requests per second",
    "requests per minute",
    "arrivals",
    "demand",
    "count",
    "rate",
    "rps",
    "qps",
    "rpm",
    "value",
    "y",
];
/// `history` writes this column, to mark steps in which capacity was the limit.
const SATURATED: &str = "saturated";
/// No export of real traffic comes near this, so a larger value is a fault in the source.
const LARGEST: f64 = 1e18;

pub struct DemandColumn {
    pub name: String,
    pub kind: Values,
    pub values: Vec<Option<f64>>,
    pub saturated: Vec<bool>,
}

/// `None` for a request log, whose rows are counted.
pub fn find(
    table: &Table,
    time_column: usize,
    spacing: &Spacing,
    options: &DemandOptions,
) -> Result<Option<DemandColumn>, FileError> {
    let column = match (&options.column, options.values) {
        (_, Some(Values::Log)) => None,
        (Some(name), _) => Some(table.chosen_column("--column", name)?),
        (None, stated) => choose(table, time_column, stated.is_none() && spacing.like_a_log)?,
    };
    let Some(column) = column else { return Ok(None) };
    let quantities = table.quantities(column)?;
    let impossible = |value: &Option<f64>| value.is_some_and(|value| !(0.0..LARGEST).contains(&value));
    if let Some(row) = quantities.values.iter().position(impossible) {
        return Err(table.cell_error(row, column, "cannot be a number of requests; leave the cell empty for a gap"));
    }
    Ok(Some(DemandColumn {
        name: table.names([column]),
        kind: options.values.unwrap_or_else(|| judge(&table.header()[column], &quantities)),
        values: quantities.values,
        saturated: saturated(table)?,
    }))
}

fn choose(table: &Table, time_column: usize, like_a_log: bool) -> Result<Option<usize>, FileError> {
    let name = |column: usize| words(&table.header()[column]);
    let others = (0..table.header().len()).filter(|&column| column != time_column && name(column) != SATURATED);
    let by_name: Vec<usize> = others.clone().filter(|&column| DEMAND_NAMES.contains(&name(column).as_str())).collect();
    let numeric: Vec<usize> = others.filter(|&column| table.is_numeric(column) && !is_index(table, column)).collect();
    let several = |columns: &[usize]| {
        let names = table.names(columns.iter().copied());
        let advice = "choose one with --column, or pass --values log to count the rows";
        table.error(format!("several columns could be the demand ({names}); {advice}"))
    };
    match (&by_name[..], &numeric[..]) {
        ([], _) if like_a_log => Ok(None),
        ([column], _) | ([], [column]) => Ok(Some(*column)),
        ([], []) => Err(table.error("it has no column of numbers; if each row is one request, pass --values log")),
        ([], columns) => Err(several(columns)),
        (columns, _) => table.column(&["requests"]).map(Some).ok_or_else(|| several(columns)),
    }
}

/// pandas and R write row numbers in a first column with no name.
fn is_index(table: &Table, column: usize) -> bool {
    column == 0 && table.header()[0] == "column 1" && table.header().len() > 2
}

fn judge(header: &str, quantities: &Quantities) -> Values {
    let name = format!(" {} ", words(&header.replace('/', " per ")));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| name.contains(&format!(" {phrase} ")));
    match quantities.per_seconds {
        Some(1) => Values::PerSecond,
        Some(60) => Values::PerMinute,
        Some(_) => Values::PerHour,
        None if says(&["rpm", "qpm", "per minute", "per min"]) => Values::PerMinute,
        None if says(&["rph", "per hour", "per h"]) => Values::PerHour,
        None if says(&["rps", "qps", "rate", "irate", "per second", "per sec", "per s"]) => Values::PerSecond,
        None if says(&["total"]) && climbs(&quantities.values) => Values::Counter,
        None if says(&["requests", "count", "increase", "arrivals"]) => Values::Counts,
        None if quantities.values.iter().flatten().all(|value| value.fract() == 0.0) => Values::Counts,
        None => Values::PerSecond,
    }
}

/// A running total falls only when it restarts, while demand falls about as often as it rises.
fn climbs(values: &[Option<f64>]) -> bool {
    let changes = values.iter().flatten().zip(values.iter().flatten().skip(1));
    let rises = changes.clone().filter(|(before, after)| after > before).count();
    rises >= 10 * (1 + changes.filter(|(before, after)| after < before).count())
}

fn saturated(table: &Table) -> Result<Vec<bool>, FileError> {
    let Some(column) = table.column(&[SATURATED]) else { return Ok(vec![false; table.len()]) };
    let flag = |(row, cell): (usize, &str)| match cell.to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" | "" => Ok(false),
        _ => Err(table.cell_error(row, column, "is neither true nor false")),
    };
    table.cells(column).enumerate().map(flag).collect()
}
