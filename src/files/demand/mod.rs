//! Demand from a table, a saved Prometheus reply or a request log.

mod columns;
mod grid;
mod log;
mod long;
mod points;
mod prometheus;
mod steps;
mod tokens;

use std::path::Path;

use jiff::SignedDuration;

pub use grid::LONGEST_STEP;
pub use long::LongFile;
use tokens::TokenColumns;

use super::{
    FileError, read_text,
    table::{LIMIT_MIB, Table, TableOptions},
};
use crate::units::{Demand, MINUTE, Series, Tokens, format_duration};

/// How to read a demand file, where it cannot be told from the file.
#[derive(Clone, Debug, Default)]
pub struct DemandOptions {
    /// The column of demand, by name or number.
    pub column: Option<String>,
    pub values: Option<Values>,
    /// Gathers the rows into steps of this length: whole seconds, up to [`LONGEST_STEP`].
    pub step: Option<SignedDuration>,
    pub duplicates: Option<Duplicates>,
    pub table: TableOptions,
}

/// What a column's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    /// The sum over the step that starts at the row's time.
    Counts,
    PerSecond,
    PerMinute,
    PerHour,
    /// A running total, which may restart from zero.
    Counter,
    /// Each row is one request.
    Log,
}

/// What to do with different values for one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    Sum,
    Last,
}

/// A file's unit: requests in this long. Results are given back in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit(pub SignedDuration);

impl Unit {
    /// A rate in requests a second, in this unit.
    pub fn express(self, rate: f64) -> f64 {
        rate * self.0.as_secs_f64()
    }

    /// A value in this unit, in requests a second.
    pub fn to_rate(self, value: f64) -> f64 {
        value / self.0.as_secs_f64()
    }
}

impl std::fmt::Display for Unit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0.as_secs() {
            1 => write!(formatter, "requests a second"),
            60 => write!(formatter, "requests a minute"),
            3600 => write!(formatter, "requests an hour"),
            _ => write!(formatter, "requests in {}", format_duration(self.0)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct DemandFile {
    /// Requests a second, at the file's own step, with at least one known value.
    pub series: Series,
    /// A second, on the grid of `series` and as long.
    pub tokens: Option<Tokens>,
    /// What was assumed or left out, for stderr. The first says what the values were taken as.
    pub notes: Vec<String>,
    pub unit: Unit,
}

impl DemandFile {
    pub fn into_demand(self) -> Demand {
        Demand { requests: self.series, tokens: self.tokens }
    }
}

pub fn read_demand(path: &Path, options: &DemandOptions) -> Result<DemandFile, FileError> {
    read_demand_if_any(path, options)?.ok_or_else(|| FileError::new(path, "it has no rows of data"))
}

/// As [`read_demand`], for a caller that can start from nothing: a header alone gives `None`.
pub fn read_demand_if_any(path: &Path, options: &DemandOptions) -> Result<Option<DemandFile>, FileError> {
    let table = {
        let text = read_text(path, LIMIT_MIB)?;
        if text.trim_start().starts_with('{') {
            if !options.table.only.is_empty() {
                return Err(FileError::new(
                    path,
                    "--where is for tables; choose a series of Prometheus's with --column",
                ));
            }
            prometheus::table(path, &text, &options.table)?
        } else {
            Table::parse(path, &text, &options.table, columns::DEMAND_NAMES)?
        }
    };
    from_table(&table, options)
}

fn from_table(table: &Table, options: &DemandOptions) -> Result<Option<DemandFile>, FileError> {
    let time_column = table.time_column()?;
    table.check_where()?;
    if table.is_empty() && !options.table.only.is_empty() {
        return Err(table.error("no row has the value that --where gives"));
    }
    if table.is_empty() {
        return Ok(None);
    }
    let times = table.times(time_column)?;
    let spacing = grid::Spacing::of(table, &times.values)?;
    let requests = columns::find(table, time_column, &spacing, options)?;
    let token_columns = TokenColumns::find(table, requests);
    let mut file = match requests {
        Some(column) => steps::arrange(table, &times.values, &spacing, column, token_columns, options)?,
        None => log::count(table, &times.values, options.step.unwrap_or(MINUTE), token_columns)?,
    };
    if token_columns.is_none() {
        file.notes.extend(tokens::note_on_unpaired(table, requests));
    }
    file.notes.extend(times.note);
    Ok(Some(file))
}
