//! The rows of one usage file, sorted into pools. A quarter of a large fleet's minutes is hundreds of megabytes, so the
//! text is tabled a piece at a time.

use std::{collections::HashMap, path::Path};

use crate::{
    evaluate::review::{Measure, PoolId},
    files::{
        FileError, read_text,
        table::{LIMIT_MIB, Table, TableOptions},
    },
    report::cost::unguard_formula,
    spec::CapacityType,
};

const PIECE_BYTES: usize = 16 << 20;
/// Keeps sums of GPUs far inside 32 bits.
const LARGEST_LEVEL: f64 = 1e6;

/// Each measure's headers. The first is the one that is written.
pub(super) fn headers(measure: Measure) -> &'static [&'static str] {
    match measure {
        Measure::Replicas => &["replicas", "replica count", "ready replicas", "desired replicas", "pods", "value"],
        Measure::Gpus => &["gpus"],
        Measure::BusyGpus => &["busy_gpus"],
        Measure::ReservedReplicas => &["reserved_replicas"],
        Measure::PricePerReplicaHour => &["price_per_replica_hour"],
        Measure::RequestsPerSecond => &["requests"],
    }
}

const LABELS: [&[&str]; 6] = [
    &["namespace", "scaler_namespace"],
    &["scaler", "service", "deployment"],
    &["pool"],
    &["capacity_type", "capacityType"],
    &["gpu_model", "gpu_type", "gpu"],
    &["team"],
];

#[derive(Default)]
pub(super) struct PoolRows {
    pub id: PoolId,
    pub team: String,
    /// Unix seconds.
    pub times: Vec<u32>,
    /// By [`Measure::ALL`]. Empty where the file lacks the column, and NaN where a cell is.
    pub levels: [Vec<f32>; Measure::ALL.len()],
}

#[derive(Default)]
pub(super) struct FileRows {
    pub pools: Vec<PoolRows>,
    pub note: Option<String>,
    /// From a row's labels, joined, to its pool.
    places: HashMap<String, usize>,
}

impl FileRows {
    pub fn read(path: &Path, options: &TableOptions) -> Result<Self, FileError> {
        let text = read_text(path, LIMIT_MIB)?;
        let names: Vec<&str> = Measure::ALL.into_iter().flat_map(headers).copied().collect();
        let (mut rows, mut rest) = (Self::default(), text.as_str());
        // What stands above the first row is put above every later piece, and `skipped` lines lie between the two.
        let (mut head, mut skipped) = (String::new(), 0);
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(piece_length(rest));
            let placed = |error: FileError| FileError { line: error.line.map(|line| line + skipped), ..error };
            let table = Table::parse(path, &format!("{head}{piece}"), options, &names).map_err(placed)?;
            rows.add(&table).map_err(placed)?;
            skipped += piece.lines().count();
            if head.is_empty() && !table.is_empty() {
                head = piece.split_inclusive('\n').take(table.line(0).unwrap_or(1) - 1).collect();
                skipped -= head.lines().count();
            }
        }
        let has_replicas = rows.pools.iter().flat_map(|pool| &pool.levels[0]).any(|level| !level.is_nan());
        if has_replicas { Ok(rows) } else { Err(FileError::new(path, "it has no row with a number of replicas")) }
    }

    fn add(&mut self, table: &Table) -> Result<(), FileError> {
        let time_column = table.time_column()?;
        if table.is_empty() {
            return Ok(());
        }
        let times = table.times(time_column)?;
        let mut columns = Measure::ALL.map(|measure| table.column(headers(measure)));
        columns[0] = Some(columns[0].map_or_else(|| only_numbers(table, time_column), Ok)?);
        let mut levels = Vec::new();
        for (measure, column) in columns.into_iter().enumerate().filter_map(|(at, column)| Some((at, column?))) {
            levels.push((measure, checked_levels(table, column, Measure::ALL[measure])?));
        }
        let labels = LABELS.map(|names| table.column(names));
        let mut key = String::new();
        for (row, time) in times.values.iter().enumerate() {
            key.clear();
            labels.iter().flatten().for_each(|column| key.extend([table.cell(row, *column), "\n"]));
            let place =
                if let Some(place) = self.places.get(&key) { *place } else { self.place(table, row, labels, &key)? };
            let second = u32::try_from(time.as_second());
            let pool = &mut self.pools[place];
            pool.times.push(second.map_err(|_| table.cell_error(row, time_column, "is not from 1970 to 2105"))?);
            for (measure, levels) in &levels {
                pool.levels[*measure].push(levels[row]);
            }
        }
        self.note = times.note;
        Ok(())
    }

    fn place(&mut self, table: &Table, row: usize, labels: [Option<usize>; 6], key: &str) -> Result<usize, FileError> {
        // These are printed, and a terminal obeys control characters.
        let cell = |column| {
            unguard_formula(table.cell(row, column)).replace(|c: char| c.is_control() || c.is_whitespace(), " ")
        };
        let names = labels.map(|column| column.map(cell).unwrap_or_default());
        let [namespace, scaler, pool, capacity, gpu_model, team] = names.each_ref().map(String::as_str);
        let capacity_type = CapacityType::from_label(capacity);
        if let Some(column) = labels[3].filter(|_| capacity_type.is_none() && !capacity.is_empty()) {
            return Err(table.cell_error(row, column, "is not reserved, on-demand or spot"));
        }
        let id = PoolId {
            scaler: if namespace.is_empty() { scaler.to_owned() } else { format!("{namespace}/{scaler}") },
            pool: pool.to_owned(),
            capacity_type: capacity_type.or(CapacityType::from_label(pool)),
            gpu_model: gpu_model.to_owned(),
        };
        // A file with teams and no scalers has a row for each team.
        let id = if id.scaler.is_empty() { PoolId { scaler: team.to_owned(), ..id } } else { id };
        let place = self.pools.iter().position(|pool| pool.id == id).unwrap_or_else(|| {
            self.pools.push(PoolRows { id, ..PoolRows::default() });
            self.pools.len() - 1
        });
        team.clone_into(&mut self.pools[place].team);
        self.places.insert(key.to_owned(), place);
        Ok(place)
    }
}

/// Up to a line's end that is outside quotes.
fn piece_length(text: &str) -> usize {
    let Some(start) = text.as_bytes().get(..PIECE_BYTES) else { return text.len() };
    let mut quoted = start.iter().fold(false, |quoted, byte| quoted ^ (*byte == b'"'));
    let end = text.as_bytes()[PIECE_BYTES..].iter().position(|byte| {
        quoted ^= *byte == b'"';
        *byte == b'\n' && !quoted
    });
    end.map_or(text.len(), |end| PIECE_BYTES + end + 1)
}

/// The only column besides the time, unless its name says that it is something else.
fn only_numbers(table: &Table, time_column: usize) -> Result<usize, FileError> {
    let is_requests = table.column(headers(Measure::RequestsPerSecond)).is_some();
    match table.header().len() {
        2 if is_requests => Err(table.error("it holds requests and no replicas; give it as --demand, with a --scaler")),
        2 => Ok(1 - time_column),
        width => Err(table.error(format!("it has no column named replicas, only: {}", table.names(0..width)))),
    }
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
