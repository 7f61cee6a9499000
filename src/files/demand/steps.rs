//! Reading a table that has a row for each step.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    DemandFile, DemandOptions, Duplicates, Values,
    columns::{self, Column},
    grid::{Grid, Spacing},
    points::Rows,
    tokens::{self, TokenColumns},
};
use crate::{
    files::{FileError, table::Table},
    units::{Tokens, format_duration},
};

pub fn arrange(
    table: &Table,
    times: &[Timestamp],
    spacing: &Spacing,
    requests: usize,
    token_columns: Option<TokenColumns>,
    options: &DemandOptions,
) -> Result<DemandFile, FileError> {
    let requests = Column::of_requests(table, requests, options.values)?;
    let rows = Rows { table, times, saturated: columns::saturated(table)?, duplicates: options.duplicates };
    let points = rows.points(&requests)?;
    let grid = Grid::new(table, spacing, &points.in_order, requests.kind, options.step)?;
    if points.in_order.is_empty() {
        return Err(table.error(format!("column {} has no values", requests.name)));
    }
    let series = grid.series(&points.in_order, requests.kind);

    let taken_as = meaning(requests.kind, &grid, "requests");
    let mut notes = vec![format!("column {} taken as {taken_as} (--values changes that)", requests.name)];
    let gaps = series.len() - series.known();
    if gaps > 0 {
        notes.push(format!("gaps, which are not taken as zero: {gaps} of {} steps", series.len()));
    }
    if points.merged > 0 {
        notes.push(format!("rows merged with another of the same time: {}", points.merged));
    }
    let mut file = DemandFile { series, tokens: None, notes, unit: grid.unit(requests.kind) };

    if let Some(columns) = token_columns {
        let read = |column: usize| {
            let mut tokens = Column::of_tokens(table, column, options.values, requests.kind)?;
            keep_to_requests(&mut tokens, &requests, &rows);
            let series = grid.series(&rows.points(&tokens)?.in_order, tokens.kind);
            Ok::<_, FileError>((series, meaning(tokens.kind, &grid, "tokens")))
        };
        let (input, mut taken_as) = read(columns.input)?;
        let (output, output_taken_as) = read(columns.output)?;
        if output_taken_as != taken_as {
            taken_as = format!("{taken_as}, and {output_taken_as}");
        }
        tokens::attach(&mut file, Tokens { input, output }, table, columns, &taken_as)?;
    }
    Ok(file)
}

/// Empties the cells that would make a wrong mean length: those of rows with no requests, and those
/// that would be summed to the tokens of only some of a time's requests.
fn keep_to_requests(tokens: &mut Column, requests: &Column, rows: &Rows) {
    let mut incomplete: HashSet<Timestamp> = HashSet::new();
    if rows.duplicates == Some(Duplicates::Sum) {
        for (row, time) in rows.times.iter().enumerate() {
            if tokens.values[row].is_none() && requests.values[row].is_some_and(|requests| requests > 0.0) {
                incomplete.insert(*time);
            }
        }
    }
    for (row, time) in rows.times.iter().enumerate() {
        if requests.values[row].is_none() || incomplete.contains(time) {
            tokens.values[row] = None;
        }
    }
}

fn meaning(kind: Values, grid: &Grid, things: &str) -> String {
    match kind {
        Values::Counts | Values::Log => format!("counts of {things} in each {}", format_duration(grid.unit(kind).0)),
        Values::Counter => format!("a running total of {things}"),
        Values::PerSecond => format!("rates, in {things} a second"),
        Values::PerMinute => format!("rates, in {things} a minute"),
        Values::PerHour => format!("rates, in {things} an hour"),
    }
}
