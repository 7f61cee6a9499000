//! Demand from a table, a saved Prometheus reply or a request log.

mod columns;
mod grid;
mod log;
mod prometheus;

use std::path::Path;

use jiff::SignedDuration;

use super::{
    FileError, read_text,
    table::{LIMIT_MIB, Table, TableOptions},
};
use crate::units::{MINUTE, Series, format_duration, parse_duration};

/// How to read a demand file, where it cannot be told from the file.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct DemandOptions {
    /// The column of demand, by name or number
    #[arg(long, value_name = "COLUMN", help_heading = "Reading files")]
    pub column: Option<String>,
    /// What the values are [default: judged from the file, and stated]
    #[arg(long, value_name = "KIND", help_heading = "Reading files")]
    pub values: Option<Values>,
    /// Gather the rows into steps of this length, such as 1m
    #[arg(long, value_name = "DURATION", value_parser = step, help_heading = "Reading files")]
    pub step: Option<SignedDuration>,
    /// What to do with different values for one time
    #[arg(long, value_name = "RULE", help_heading = "Reading files")]
    pub duplicates: Option<Duplicates>,
    #[command(flatten)]
    pub table: TableOptions,
}

fn step(text: &str) -> Result<SignedDuration, String> {
    let step = parse_duration(text)?;
    let usable = step.subsec_nanos() == 0 && (1..=grid::LONGEST_STEP).contains(&step.as_secs());
    if usable { Ok(step) } else { Err("must be whole seconds, from 1s to 1d".to_owned()) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Values {
    /// Requests in the step that starts at the row's time
    Counts,
    /// Requests a second
    PerSecond,
    /// Requests a minute
    PerMinute,
    /// Requests an hour
    PerHour,
    /// A running total, which may restart from zero
    Counter,
    /// Each row is one request
    Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Duplicates {
    /// Add them, as for a row for each pod
    Sum,
    /// Keep the last, as for exports that overlap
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
pub struct Demand {
    /// At the file's own step, with at least one known value.
    pub series: Series,
    /// What was assumed or left out, for stderr. The first says what the values were taken as.
    pub notes: Vec<String>,
    pub unit: Unit,
}

pub fn read_demand(path: &Path, options: &DemandOptions) -> Result<Demand, FileError> {
    read_demand_if_any(path, options)?.ok_or_else(|| FileError::new(path, "it has no rows of data"))
}

/// As [`read_demand`], for a caller that can start from nothing: a header alone gives `None`.
pub fn read_demand_if_any(path: &Path, options: &DemandOptions) -> Result<Option<Demand>, FileError> {
    let table = {
        let text = read_text(path, LIMIT_MIB)?;
        if text.trim_start().starts_with('{') {
            prometheus::table(path, &text, &options.table)?
        } else {
            Table::parse(path, &text, &options.table, columns::DEMAND_NAMES)?
        }
    };
    let time_column = table.time_column()?;
    if table.is_empty() {
        return Ok(None);
    }
    let times = table.times(time_column)?;
    let spacing = grid::Spacing::of(&table, &times.values)?;
    let mut demand = match columns::find(&table, time_column, &spacing, options)? {
        Some(column) => grid::arrange(&table, &times.values, &spacing, &column, options)?,
        None => log::count(&table, &times.values, options.step.unwrap_or(MINUTE))?,
    };
    demand.notes.extend(times.note);
    Ok(Some(demand))
}
