//! Forecasts as a table, `origin,timestamp,p50,p90,p95`, in the unit of a demand file.

use std::{collections::BTreeMap, path::Path};

use super::{
    DemandFile, FileError, Read, Unit,
    table::{Table, TableOptions},
    write_atomically_with,
};
use crate::{
    forecast::{Forecast, Quantiles},
    units::format_duration,
};

const COLUMNS: [&str; 5] = ["origin", "timestamp", "p50", "p90", "p95"];
/// What Prophet and statsforecast call the last step seen, and the step forecast.
const CUTOFF: &str = "cutoff";
const DS: &str = "ds";

pub fn write_forecasts(path: &Path, forecasts: &[Forecast], unit: Unit) -> Result<(), FileError> {
    write_atomically_with(path, |file| {
        writeln!(file, "{}", COLUMNS.join(","))?;
        for forecast in forecasts {
            for (lead, quantiles) in forecast.steps.iter().enumerate() {
                // History is kept in single precision, so further digits would be noise.
                let [p50, p90, p95, _] = quantiles.to_array().map(|rate| unit.express(rate) as f32);
                writeln!(file, "{},{},{p50},{p90},{p95}", forecast.start, forecast.time_at(lead))?;
            }
        }
        Ok(())
    })
}

/// Someone's own forecasts of `demand`, in order of origin. The file has no P99, so P95 stands in.
pub fn read_forecasts(
    path: &Path,
    options: &TableOptions,
    demand: &DemandFile,
) -> Result<Read<Vec<Forecast>>, FileError> {
    let table = Table::read(path, options, &COLUMNS)?;
    let [origin, timestamp, p50, p90, p95] = COLUMNS.map(|name| {
        let missing = || table.error(format!("it has no column {name:?}; forecasts have {}", COLUMNS.join(",")));
        table.column(&[name]).ok_or_else(missing)
    });
    let step = demand.series.step();
    let cutoff = table.column(&[CUTOFF]).filter(|_| origin.is_err());
    let origin = cutoff.map_or(origin, Ok)?;
    let timestamp = timestamp.or_else(|missing| table.column(&[DS]).ok_or(missing))?;
    let (mut origins, times) = (table.times(origin)?.values, table.times(timestamp)?.values);
    if cutoff.is_some() {
        for time in &mut origins {
            *time = time.checked_add(step).unwrap_or(*time);
        }
    }
    let rates = |column: usize| {
        let values = table.numbers(column)?.into_iter().enumerate();
        let rate = |(row, value): (usize, Option<f64>)| {
            value.map(|value| demand.unit.to_rate(value)).ok_or_else(|| table.cell_error(row, column, "has no value"))
        };
        values.map(rate).collect::<Result<Vec<f64>, _>>()
    };
    let (p50, p90, p95) = (p50?, p90?, p95?);
    let origin_is = if cutoff.is_some() { "the last step seen" } else { "the first step not yet seen" };
    let mut taken = vec![(origin, origin_is.to_owned()), (timestamp, "the step forecast".to_owned())];
    taken.extend([p50, p90, p95].map(|column| (column, demand.unit.to_string())));
    let (p50, p90, p95) = (rates(p50)?, rates(p90)?, rates(p95)?);
    let crossed: Vec<usize> = (0..table.len()).filter(|&row| p90[row] < p50[row] || p95[row] < p90[row]).collect();
    let warning = crossed.first().map(|row| {
        let problem = format!("P90 is under P50, or P95 under P90, here and in {} rows in all", crossed.len());
        table.error_at(*row, problem).to_string()
    });

    let mut rows_by_origin: BTreeMap<_, BTreeMap<_, usize>> = BTreeMap::new();
    for row in 0..table.len() {
        for (column, time) in [(origin, origins[row]), (timestamp, times[row])] {
            if time.duration_since(demand.series.start()).as_millis() % step.as_millis() != 0 {
                let problem = format!("is not the start of one of the demand's {} steps", format_duration(step));
                return Err(table.cell_error(row, column, &problem));
            }
        }
        let quantiles = |row: usize| [p50[row], p90[row], p95[row]].map(f64::to_bits);
        let earlier = rows_by_origin.entry(origins[row]).or_default().insert(times[row], row);
        if earlier.is_some_and(|earlier| quantiles(earlier) != quantiles(row)) {
            return Err(table.cell_error(row, timestamp, "already has another forecast from this origin"));
        }
    }
    if rows_by_origin.is_empty() {
        return Err(table.error("it has no rows of data"));
    }

    let forecasts = rows_by_origin.into_iter().map(|(start, rows)| {
        let mut forecast = Forecast { start, step, steps: Vec::new() };
        for (time, row) in rows {
            let expected = forecast.time_at(forecast.steps.len());
            if time != expected {
                let problem = format!(
                    "comes where {expected} should: the origin is the first step not yet seen, \
                     and a forecast has a row for every step from it on"
                );
                return Err(table.cell_error(row, timestamp, &problem));
            }
            forecast.steps.push(Quantiles { p50: p50[row], p90: p90[row], p95: p95[row], p99: p95[row] });
        }
        Ok(forecast)
    });
    let content = forecasts.collect::<Result<_, _>>()?;
    Ok(Read { content, notes: vec![table.account(&taken)], warnings: warning.into_iter().collect() })
}
