//! Which column is the demand, and what its values mean.

use super::{DemandOptions, Values, grid::Spacing, tokens::mentions_tokens};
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

/// A column's values, one a row.
pub struct Column {
    pub name: String,
    pub kind: Values,
    pub values: Vec<Option<f64>>,
}

impl Column {
    /// `stated` is what `--values` says.
    pub fn of_requests(table: &Table, column: usize, stated: Option<Values>) -> Result<Self, FileError> {
        let quantities = amounts(table, column, "requests")?;
        let kind = stated.unwrap_or_else(|| judge(&table.header()[column], &quantities));
        Ok(Self { name: table.names([column]), kind, values: quantities.values })
    }

    /// Tokens are summed over the step, unless their column or `--values` says otherwise.
    pub fn of_tokens(
        table: &Table,
        column: usize,
        stated: Option<Values>,
        kind_of_requests: Values,
    ) -> Result<Self, FileError> {
        let quantities = amounts(table, column, "tokens")?;
        let header = &table.header()[column];
        let is_counter =
            (kind_of_requests == Values::Counter || says(header, &["total"])) && climbs(&quantities.values);
        let judged = if is_counter { Values::Counter } else { Values::Counts };
        let kind = named_rate(header, &quantities).or(stated).unwrap_or(judged);
        Ok(Self { name: table.names([column]), kind, values: quantities.values })
    }
}

fn amounts(table: &Table, column: usize, things: &str) -> Result<Quantities, FileError> {
    let quantities = table.quantities(column)?;
    let impossible = |value: &Option<f64>| value.is_some_and(|value| !(0.0..LARGEST).contains(&value));
    if let Some(row) = quantities.values.iter().position(impossible) {
        let problem = format!("cannot be a number of {things}; leave the cell empty for a gap");
        return Err(table.cell_error(row, column, &problem));
    }
    Ok(quantities)
}

/// The column of demand. `None` for a request log, whose rows are counted.
pub fn find(
    table: &Table,
    time_column: usize,
    spacing: &Spacing,
    options: &DemandOptions,
) -> Result<Option<usize>, FileError> {
    match (&options.column, options.values) {
        (_, Some(Values::Log)) => Ok(None),
        (Some(name), _) => table.chosen_column("--column", name).map(Some),
        (None, stated) => choose(table, time_column, stated.is_none() && spacing.like_a_log),
    }
}

fn choose(table: &Table, time_column: usize, like_a_log: bool) -> Result<Option<usize>, FileError> {
    let name = |column: usize| words(&table.header()[column]);
    let others = (0..table.header().len()).filter(|&column| column != time_column && name(column) != SATURATED);
    let by_name: Vec<usize> = others.clone().filter(|&column| DEMAND_NAMES.contains(&name(column).as_str())).collect();
    let mut numeric: Vec<usize> =
        others.filter(|&column| table.is_numeric(column) && !is_index(table, column)).collect();
    if !numeric.iter().all(|&column| mentions_tokens(table, column)) {
        numeric.retain(|&column| !mentions_tokens(table, column));
    }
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
    // A rate is seldom whole, while counts have a few fractions where a gap was filled in.
    let in_use = || quantities.values.iter().flatten().filter(|value| **value != 0.0);
    let mostly_whole = || 10 * in_use().filter(|value| value.fract() != 0.0).count() <= in_use().count();
    match named_rate(header, quantities) {
        Some(rate) => rate,
        None if says(header, &["total"]) && climbs(&quantities.values) => Values::Counter,
        None if says(header, &["requests", "count", "increase", "arrivals"]) || mostly_whole() => Values::Counts,
        None => Values::PerSecond,
    }
}

/// The rate that the cells or the header name.
fn named_rate(header: &str, quantities: &Quantities) -> Option<Values> {
    match quantities.per_seconds {
        Some(1) => Some(Values::PerSecond),
        Some(60) => Some(Values::PerMinute),
        Some(_) => Some(Values::PerHour),
        None if says(header, &["rpm", "qpm", "per minute", "per min"]) => Some(Values::PerMinute),
        None if says(header, &["rph", "per hour", "per h"]) => Some(Values::PerHour),
        None if says(header, &["rps", "qps", "rate", "irate", "per second", "per sec", "per s"]) => {
            Some(Values::PerSecond)
        }
        None => None,
    }
}

fn says(header: &str, phrases: &[&str]) -> bool {
    let name = format!(" {} ", words(&header.replace('/', " per ")));
    phrases.iter().any(|phrase| name.contains(&format!(" {phrase} ")))
}

/// A running total falls only when it restarts, while demand falls about as often as it rises.
fn climbs(values: &[Option<f64>]) -> bool {
    let changes = values.iter().flatten().zip(values.iter().flatten().skip(1));
    let rises = changes.clone().filter(|(before, after)| after > before).count();
    rises >= 10 * (1 + changes.filter(|(before, after)| after < before).count())
}

pub fn saturated(table: &Table) -> Result<Vec<bool>, FileError> {
    let Some(column) = table.column(&[SATURATED]) else { return Ok(vec![false; table.len()]) };
    let flag = |(row, cell): (usize, &str)| match cell.to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" | "" => Ok(false),
        _ => Err(table.cell_error(row, column, "is neither true nor false")),
    };
    table.cells(column).enumerate().map(flag).collect()
}
