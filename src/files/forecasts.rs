//! Forecasts as a table, `origin,timestamp,p50,p90,p95`, in the unit of a demand file.

use std::{collections::BTreeMap, path::Path};

use jiff::Timestamp;

use super::{
    DemandFile, FileError, LONGEST_STEP, Read, Unit, parquet,
    table::{Table, TableOptions},
    text::checked_text,
    write_atomically_with,
};
use crate::{
    forecast::{ExternalForecasts, Forecast, Quantiles},
    report::cost::guard_formula,
    units::format_duration,
};

const COLUMNS: [&str; 5] = ["origin", "timestamp", "p50", "p90", "p95"];
/// What Prophet and statsforecast call the last step seen, and the step forecast.
const CUTOFF: &str = "cutoff";
const DS: &str = "ds";
const MOST_REQUESTS: f64 = 1e12;
/// Far from the last time that can be added to.
const LATEST_SECOND: i64 = 100_000_000_000;

/// The forecasts of one series, whose name is written only where there are several.
pub struct SeriesForecasts<'a> {
    pub series: Option<&'a str>,
    pub forecasts: &'a [Forecast],
    pub unit: Unit,
}

/// One row of a file of forecasts.
pub(super) struct Row<'a> {
    pub series: Option<&'a str>,
    pub origin: Timestamp,
    pub time: Timestamp,
    /// History is kept in single precision, so further digits would be noise.
    pub values: [f32; 3],
}

/// As Parquet if the name ends so, and otherwise as CSV.
pub fn write_forecasts(path: &Path, all: &[SeriesForecasts]) -> Result<(), FileError> {
    let rows = all.iter().flat_map(|&SeriesForecasts { series, forecasts, unit }| {
        let steps =
            forecasts.iter().flat_map(|it| it.steps.iter().enumerate().map(move |(lead, step)| (it, lead, step)));
        steps.map(move |(forecast, lead, step)| Row {
            series,
            origin: forecast.start,
            time: forecast.time_at(lead),
            values: [step.p50, step.p90, step.p95].map(|rate| unit.express(rate) as f32),
        })
    });
    let has_series = all.iter().any(|it| it.series.is_some());
    write_atomically_with(path, |file| {
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("parquet")) {
            return file.write_all(&parquet::write_forecasts(rows, has_series).map_err(std::io::Error::other)?);
        }
        let mut file = csv::Writer::from_writer(file);
        file.write_record(COLUMNS.into_iter().chain(has_series.then_some("series")))?;
        for Row { series, origin, time, values } in rows {
            let cells = [origin, time].map(|time| time.to_string()).into_iter().chain(values.map(|it| it.to_string()));
            file.write_record(cells.chain(series.map(guard_formula)))?;
        }
        file.flush()
    })
}

/// A table's columns, in the unit of its values.
struct Rows {
    origin: usize,
    timestamp: usize,
    quantile_columns: [usize; 3],
    /// It has the last step seen, in place of the origin.
    has_cutoff: bool,
    origins: Vec<Timestamp>,
    times: Vec<Timestamp>,
    /// The file has no P99, so P95 stands in.
    values: Vec<Quantiles>,
}

impl Rows {
    fn read(table: &Table) -> Result<Self, FileError> {
        let [origin, timestamp, p50, p90, p95] = COLUMNS.map(|name| {
            let missing = || table.error(format!("it has no column {name:?}; forecasts have {}", COLUMNS.join(",")));
            table.column(&[name]).ok_or_else(missing)
        });
        let cutoff = table.column(&[CUTOFF]).filter(|_| origin.is_err());
        let origin = cutoff.map_or(origin, Ok)?;
        let timestamp = timestamp.or_else(|missing| table.column(&[DS]).ok_or(missing))?;
        let (origins, times) = (table.times(origin)?.values, table.times(timestamp)?.values);
        let numbers = |column: usize| {
            let known =
                |(row, value): (usize, Option<f64>)| value.ok_or_else(|| table.cell_error(row, column, "has no value"));
            table.numbers(column)?.into_iter().enumerate().map(known).collect::<Result<Vec<f64>, _>>()
        };
        let quantile_columns = [p50?, p90?, p95?];
        let [p50, p90, p95] = quantile_columns.map(numbers);
        let (p50, p90, p95) = (p50?, p90?, p95?);
        if table.is_empty() {
            return Err(table.error("it has no rows of data"));
        }
        let values = (0..table.len()).map(|row| [p50[row], p90[row], p95[row], p95[row]].into()).collect();
        Ok(Self { origin, timestamp, quantile_columns, has_cutoff: cutoff.is_some(), origins, times, values })
    }

    fn crossing(&self, table: &Table) -> Option<FileError> {
        let mut crossed = (0..table.len()).filter(|row| !self.values[*row].to_array().is_sorted());
        let (first, count) = (crossed.next()?, 1 + crossed.count());
        Some(table.error_at(first, format!("P90 is under P50, or P95 under P90, here and in {count} rows in all")))
    }

    /// Each origin's rows, by their time.
    fn by_origin(&self, table: &Table) -> Result<BTreeMap<Timestamp, BTreeMap<Timestamp, usize>>, FileError> {
        let mut by_origin: BTreeMap<_, BTreeMap<_, usize>> = BTreeMap::new();
        for row in 0..table.len() {
            let earlier = by_origin.entry(self.origins[row]).or_default().insert(self.times[row], row);
            if earlier.is_some_and(|earlier| self.values[earlier] != self.values[row]) {
                return Err(table.cell_error(row, self.timestamp, "already has another forecast from this origin"));
            }
        }
        Ok(by_origin)
    }

    /// Adds a row to `forecast` for each of its steps.
    fn fill(
        &self,
        table: &Table,
        mut forecast: Forecast,
        rows: &BTreeMap<Timestamp, usize>,
        unit: Unit,
    ) -> Result<Forecast, FileError> {
        for (&time, &row) in rows {
            let expected = forecast.end();
            if time != expected {
                let problem = format!(
                    "comes where {expected} should: the origin is the first step not yet seen, \
                     and a forecast has a row for every step from it on"
                );
                return Err(table.cell_error(row, self.timestamp, &problem));
            }
            forecast.steps.push(self.values[row].to_array().map(|value| unit.to_rate(value)).into());
        }
        Ok(forecast)
    }
}

/// Someone's own forecasts of `demand`, in order of origin.
pub fn read_forecasts(
    path: &Path,
    options: &TableOptions,
    demand: &DemandFile,
) -> Result<Read<Vec<Forecast>>, FileError> {
    let table = Table::read(path, options, &COLUMNS)?;
    let (mut rows, step) = (Rows::read(&table)?, demand.series.step());
    for time in rows.origins.iter_mut().filter(|_| rows.has_cutoff) {
        *time = time.checked_add(step).unwrap_or(*time);
    }
    for row in 0..table.len() {
        for (column, time) in [(rows.origin, rows.origins[row]), (rows.timestamp, rows.times[row])] {
            if time.duration_since(demand.series.start()).as_millis() % step.as_millis() != 0 {
                let problem = format!("is not the start of one of the demand's {} steps", format_duration(step));
                return Err(table.cell_error(row, column, &problem));
            }
        }
    }
    let forecast = |(start, own)| rows.fill(&table, Forecast { start, step, steps: Vec::new() }, &own, demand.unit);
    let content = rows.by_origin(&table)?.into_iter().map(forecast).collect::<Result<_, _>>()?;
    let origin_is = if rows.has_cutoff { "the last step seen" } else { "the first step not yet seen" };
    let mut taken = vec![(rows.origin, origin_is.to_owned()), (rows.timestamp, "the step forecast".to_owned())];
    taken.extend(rows.quantile_columns.map(|column| (column, demand.unit.to_string())));
    let warnings = rows.crossing(&table).iter().map(ToString::to_string).collect();
    Ok(Read { content, notes: vec![table.account(&taken)], warnings })
}

/// What `forecast.external` names. Values are requests in each step, and a step is the time between two rows.
pub fn parse_external(name: &Path, bytes: &[u8]) -> Result<ExternalForecasts, FileError> {
    let table = Table::parse(name, &checked_text(name, bytes)?, &TableOptions::default(), &COLUMNS)?;
    let rows = Rows::read(&table)?;
    if let Some(crossing) = rows.crossing(&table) {
        return Err(crossing);
    }
    if let Some(row) = rows.values.iter().position(|it| it.p50 < 0.0 || it.p95 > MOST_REQUESTS) {
        return Err(table.error_at(row, format!("a number of requests must be from 0 to {MOST_REQUESTS}")));
    }
    let by_origin = rows.by_origin(&table)?;
    let distances = by_origin.values().flat_map(|own| own.keys().zip(own.keys().skip(1)));
    let step = distances.map(|(earlier, later)| later.duration_since(*earlier)).min();
    let step = step.filter(|step| step.subsec_nanos() == 0 && step.as_secs() <= LONGEST_STEP);
    let step =
        step.ok_or_else(|| table.error("it needs two rows from one origin, from 1s to 1d apart, to show its step"))?;
    let forecast = |(origin, own): (Timestamp, BTreeMap<Timestamp, usize>)| {
        let start = own
            .keys()
            .next()
            .copied()
            .filter(|start| start.as_second() < LATEST_SECOND)
            .unwrap_or(Timestamp::UNIX_EPOCH);
        Ok((origin, rows.fill(&table, Forecast { start, step, steps: Vec::new() }, &own, Unit(step))?))
    };
    by_origin.into_iter().map(forecast).collect::<Result<_, _>>().map(ExternalForecasts)
}
