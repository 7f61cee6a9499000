//! One column's values in order of time, with one value for each time.

use jiff::Timestamp;

use super::{Duplicates, Values, columns::Column};
use crate::files::{FileError, table::Table};

#[derive(Clone, Copy)]
pub struct Point {
    /// Unix milliseconds.
    pub time: i64,
    pub value: f64,
    pub saturated: bool,
    pub row: usize,
}

pub struct Points {
    /// A counter's are its rates, a second.
    pub in_order: Vec<Point>,
    /// How many rows were merged into another of the same time.
    pub merged: usize,
}

/// What all the columns of a file share.
pub struct Rows<'a> {
    pub table: &'a Table,
    pub times: &'a [Timestamp],
    pub saturated: Vec<bool>,
    pub duplicates: Option<Duplicates>,
}

impl Rows<'_> {
    pub fn points(&self, column: &Column) -> Result<Points, FileError> {
        let point = |row: usize| {
            let (time, saturated) = (self.times[row].as_millisecond(), self.saturated[row]);
            column.values[row].map(|value| Point { time, value, saturated, row })
        };
        let mut all: Vec<Point> = (0..self.times.len()).filter_map(point).collect();
        all.sort_by_key(|point| point.time);
        let mut distinct = Vec::with_capacity(all.len());
        for same_time in all.chunk_by(|a, b| a.time == b.time) {
            distinct.push(self.merge(same_time, column)?);
        }
        let merged = all.len() - distinct.len();
        let in_order = if column.kind == Values::Counter { rates_of_counter(&distinct) } else { distinct };
        Ok(Points { in_order, merged })
    }

    fn merge(&self, same_time: &[Point], column: &Column) -> Result<Point, FileError> {
        let (first, last) = (same_time[0], same_time[same_time.len() - 1]);
        let saturated = same_time.iter().any(|point| point.saturated);
        let differing = same_time.iter().find(|point| point.value.total_cmp(&first.value).is_ne());
        match (self.duplicates, differing) {
            (Some(Duplicates::Sum), _) => {
                Ok(Point { value: same_time.iter().map(|point| point.value).sum(), saturated, ..last })
            }
            (Some(Duplicates::Last), _) => Ok(last),
            (None, None) => Ok(Point { saturated, ..last }),
            (None, Some(other)) => {
                if let Some(error) = self.of_several_series(first.row, other.row) {
                    return Err(error);
                }
                let place = self.table.line(first.row).map(|line| format!(" on line {line}")).unwrap_or_default();
                let problem = format!(
                    "{} has the value {} here and {}{place}, in column {}; pass --duplicates sum or --duplicates last, \
                     --time-zone if the clocks went back, or --values log if each row is one request",
                    self.times[first.row], other.value, first.value, column.name
                );
                Err(self.table.error_at(other.row, problem))
            }
        }
    }

    /// Where two rows of one time differ in a column of names, as in a file in the long format.
    fn of_several_series(&self, row: usize, other: usize) -> Option<FileError> {
        let table = self.table;
        let time_column = table.time_column().ok()?;
        let tells_apart = |column: &usize| table.cell(row, *column) != table.cell(other, *column);
        let mut columns = (0..table.header().len()).filter(tells_apart);
        let column = columns.find(|column| *column != time_column && !table.is_numeric(*column))?;
        let (header, [one, another]) = (&table.header()[column], [row, other].map(|row| table.cell(row, column)));
        let problem = format!(
            "it has several series, such as {one:?} and {another:?} in column {header:?}; choose one with \
             --where {:?}, or pass --duplicates sum if they are parts of one service",
            format!("{header}={one}")
        );
        Some(table.error_at(other, problem))
    }
}

/// The rise a second from each reading to the next. A fall is a restart, across which nothing is known.
fn rates_of_counter(readings: &[Point]) -> Vec<Point> {
    let rate = |pair: &[Point]| (pair[1].value - pair[0].value) * 1000.0 / (pair[1].time - pair[0].time) as f64;
    readings.windows(2).map(|pair| Point { value: rate(pair), ..pair[0] }).filter(|point| point.value >= 0.0).collect()
}
