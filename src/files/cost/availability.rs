//! Spot availability: a time, then the replicas to be had in each zone.

use std::path::Path;

use crate::{
    files::{
        FileError,
        table::{Table, TableOptions},
    },
    simulate::Market,
};

/// A row holds until the next. It ends where the first zone's cells do, since an unknown zone is not an empty one.
/// A column with nothing in it, as a trailing separator leaves, is no zone.
pub fn read_availability(path: &Path, options: &TableOptions) -> Result<Market, FileError> {
    let table = Table::read(path, options, &[])?;
    let time_column = table.time_column()?;
    let zones = table.unread(|column| column == time_column);
    if zones.is_empty() || table.len() < 2 {
        return Err(table.error("it needs a column for each zone beside the time, and at least two rows"));
    }
    let times = table.times(time_column)?.values;
    let columns = zones.iter().map(|column| table.numbers(*column)).collect::<Result<Vec<_>, _>>()?;
    let known = columns.iter().map(|cells| cells.iter().rposition(Option::is_some).map_or(0, |last| last + 1)).min();
    let mut order: Vec<usize> = (0..known.unwrap_or(0)).collect();
    if order.len() < 2 {
        return Err(table.error("it needs at least two rows with a number for every zone"));
    }
    order.sort_by_key(|row| times[*row]);
    let row = |row: &usize| {
        let count = |(column, cells): (&usize, &Vec<Option<f64>>)| {
            let count = cells[*row].filter(|count| *count >= 0.0 && count.fract() == 0.0);
            count.map(|it| it as u32).ok_or_else(|| table.cell_error(*row, *column, "is not a number of replicas"))
        };
        Ok((
            times[*row].duration_since(times[order[0]]),
            zones.iter().zip(&columns).map(count).collect::<Result<_, _>>()?,
        ))
    };
    Ok(Market {
        zones: zones.iter().map(|column| table.header()[*column].clone()).collect(),
        rows: order.iter().map(row).collect::<Result<_, FileError>>()?,
    })
}
