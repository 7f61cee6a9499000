//! The rows of one usage file, sorted into pools.

use std::{collections::HashMap, path::Path};

use super::{
    steps::RowTimes,
    usage_columns::{Labels, UsageColumns},
};
use crate::{
    evaluate::review::{Measure, PoolId},
    files::{
        FileError,
        table::{Pieces, Table},
    },
    report::cost::unguard_formula,
    spec::CapacityType,
};

/// Keeps sums of GPUs far inside 32 bits.
const LARGEST_LEVEL: f64 = 1e6;

#[derive(Default)]
pub(super) struct PoolRows {
    pub id: PoolId,
    pub team: String,
    pub currency: String,
    pub times: RowTimes,
    /// By [`Measure::ALL`]. Empty where the file lacks the column, and NaN where a cell is.
    pub levels: [Vec<f32>; Measure::ALL.len()],
}

#[derive(Default)]
pub(super) struct FileRows {
    pub pools: Vec<PoolRows>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// From a row's labels, joined, to its pool.
    places: HashMap<String, usize>,
}

impl FileRows {
    pub fn read(path: &Path, pieces: Pieces) -> Result<Self, FileError> {
        let mut rows = Self::default();
        pieces.for_each(|table| rows.add(&table))?;
        let has_replicas = rows.pools.iter().flat_map(|pool| &pool.levels[0]).any(|level| !level.is_nan());
        if has_replicas { Ok(rows) } else { Err(FileError::new(path, "it has no row with a number of replicas")) }
    }

    fn add(&mut self, table: &Table) -> Result<(), FileError> {
        let time_column = table.time_column()?;
        table.check_where()?;
        if table.is_empty() {
            return Ok(());
        }
        let times = table.times(time_column)?;
        let columns = UsageColumns::find(table, time_column)?;
        let levels = levels_of(table, &columns)?;
        let unread_names: Vec<usize> = columns.unread.iter().copied().filter(|it| !table.is_numeric(*it)).collect();
        let mut first_rows = HashMap::new();
        let mut key = String::new();
        for (row, time) in times.values.iter().enumerate() {
            key.clear();
            columns.labels.iter().flatten().for_each(|column| key.extend([table.cell(row, *column), "\n"]));
            let known = self.places.get(&key).copied();
            let place = known.map_or_else(|| self.place(table, row, columns.labels, &key), Ok)?;
            let second = u32::try_from(time.as_second());
            let second = second.map_err(|_| table.cell_error(row, time_column, "is not from 1970 to 2105"))?;
            if !unread_names.is_empty() {
                check_is_a_repeat(table, row, *first_rows.entry((place, second)).or_insert(row), &unread_names)?;
            }
            let pool = &mut self.pools[place];
            pool.times.push(second);
            for (measure, levels) in &levels {
                pool.levels[*measure as usize].push(levels[row]);
            }
        }
        if self.notes.is_empty() {
            self.notes.extend([table.account(&columns.taken())].into_iter().chain(times.note));
            self.warnings = columns.doubts(table);
        }
        Ok(())
    }

    fn place(&mut self, table: &Table, row: usize, labels: Labels, key: &str) -> Result<usize, FileError> {
        let names = labels.map(|column| column.map(|column| label(table.cell(row, column))).unwrap_or_default());
        let [namespace, scaler, pool, capacity, gpu_model, team, region, machine, currency] =
            names.each_ref().map(String::as_str);
        let capacity_type = CapacityType::from_label(capacity);
        if let Some(column) = labels[3].filter(|_| capacity_type.is_none() && !capacity.is_empty()) {
            return Err(table.cell_error(row, column, "is not reserved, on-demand or spot"));
        }
        let id = PoolId {
            scaler: if namespace.is_empty() { scaler.to_owned() } else { format!("{namespace}/{scaler}") },
            pool: pool.to_owned(),
            capacity_type: capacity_type.or(CapacityType::from_label(pool)),
            gpu_model: gpu_model.to_owned(),
            region: region.to_lowercase(),
            machine: machine.to_lowercase(),
        };
        // A file with teams and no scalers has a row for each team.
        let id = if id.scaler.is_empty() { PoolId { scaler: team.to_owned(), ..id } } else { id };
        let place = self.pools.iter().position(|pool| pool.id == id).unwrap_or_else(|| {
            self.pools.push(PoolRows { id, ..PoolRows::default() });
            self.pools.len() - 1
        });
        let pool = &mut self.pools[place];
        keep_to_one_currency(&mut pool.currency, currency).map_err(|problem| table.error_at(row, problem))?;
        team.clone_into(&mut pool.team);
        self.places.insert(key.to_owned(), place);
        Ok(place)
    }
}

pub(super) fn keep_to_one_currency(known: &mut String, next: &str) -> Result<(), String> {
    if known.is_empty() {
        *known = next.to_uppercase();
    }
    if next.is_empty() || next.eq_ignore_ascii_case(known) {
        return Ok(());
    }
    Err(format!("it has amounts in {known:?} and in {next:?}, which cannot be added; keep to one with --where"))
}

/// A name from a cell. It is printed, and a terminal obeys control characters.
pub(super) fn label(cell: &str) -> String {
    unguard_formula(cell).replace(|c: char| c.is_control() || c.is_whitespace(), " ")
}

/// Rows of one pool and time count once, so they must not be of two things that only an unread column tells apart.
fn check_is_a_repeat(table: &Table, row: usize, first: usize, unread: &[usize]) -> Result<(), FileError> {
    let Some(&column) = unread.iter().find(|it| table.cell(row, **it) != table.cell(first, **it)) else {
        return Ok(());
    };
    let problem = table.doubt(column, "scaler, pool or region");
    Err(table.error_at(row, format!("this row and an earlier one are for one pool and time, and {problem}")))
}

fn levels_of(table: &Table, columns: &UsageColumns) -> Result<Vec<(Measure, Vec<f32>)>, FileError> {
    let mut levels = Vec::new();
    for (measure, column) in Measure::ALL.into_iter().zip(columns.measures) {
        levels.extend(column.map(|column| checked_levels(table, column, measure)).transpose()?.map(|it| (measure, it)));
    }
    if let Some(column) = columns.gpus_per_replica {
        let (_, replicas) = &levels[0];
        let each = checked_levels(table, column, Measure::Gpus)?;
        levels.push((Measure::Gpus, each.iter().zip(replicas).map(|(each, replicas)| each * replicas).collect()));
    }
    Ok(levels)
}

fn checked_levels(table: &Table, column: usize, measure: Measure) -> Result<Vec<f32>, FileError> {
    let largest = if measure == Measure::RequestsPerSecond { 1e15 } else { LARGEST_LEVEL };
    let check = |(row, level): (usize, Option<f64>)| match level {
        Some(level) if level < 0.0 => Err(table.cell_error(row, column, "is negative")),
        Some(level) if level > largest => Err(table.cell_error(row, column, &format!("is above {largest}"))),
        level => Ok(level.unwrap_or(f64::NAN) as f32),
    };
    table.numbers(column)?.into_iter().enumerate().map(check).collect()
}
