//! From rows in any order to a series on a regular grid.

use jiff::{SignedDuration, Timestamp};

use super::{Demand, DemandOptions, Duplicates, Unit, Values, columns::DemandColumn};
use crate::{
    files::{FileError, table::Table},
    units::{Sample, Series, format_duration},
};

pub const LONGEST_STEP: i64 = 86_400;
const MOST_YEARS: i64 = 10;
const MOST_STEPS: i64 = 10_000_000;

/// How a file's times are spread. All are Unix milliseconds.
pub struct Spacing {
    first: i64,
    last: i64,
    /// The usual distance between rows, if it is a second or more.
    step: Option<i64>,
    /// The rows come at no steady pace.
    pub like_a_log: bool,
}

impl Spacing {
    /// Refuses times too far apart, before anything of that size is allocated.
    pub fn of(table: &Table, times: &[Timestamp]) -> Result<Self, FileError> {
        let mut sorted: Vec<i64> = times.iter().map(|time| time.as_millisecond()).collect();
        sorted.sort_unstable();
        sorted.dedup();
        let (first, last) = (sorted[0], sorted[sorted.len() - 1]);
        if last - first > MOST_YEARS * 366 * 86_400_000 {
            let middle = sorted[sorted.len() / 2];
            let stray = (0..times.len()).max_by_key(|&row| (times[row].as_millisecond() - middle).abs()).unwrap_or(0);
            let problem = format!("{} makes the file span more than the limit of {MOST_YEARS} years", times[stray]);
            return Err(table.error_at(stray, problem));
        }
        let mut distances: Vec<i64> = sorted.windows(2).map(|pair| pair[1] - pair[0]).collect();
        distances.sort_unstable();
        // Gaps lengthen distances and a stray row shortens two, so the step is near the low end.
        let Some(&short) = distances.get(distances.len() / 10) else {
            return Ok(Self { first, last, step: Some(60_000), like_a_log: false });
        };
        let on_grid = distances.iter().all(|distance| distance % short == 0);
        distances.retain(|distance| (short * 3 / 4..=short * 5 / 4).contains(distance));
        let median = distances[distances.len() / 2];
        // Times that wander hide a round step behind a median such as 61 s.
        let round_step = [60_000, 5000]
            .map(|unit| round(median, unit))
            .into_iter()
            .find(|step| !on_grid && (step - median).abs() * 20 < median);
        let step = Some(round_step.unwrap_or(round(median, 1000))).filter(|_| short >= 900);
        // Exports that overlap repeat rows at any step, but over a few seconds it is a log that does.
        let fine = step < Some(5000);
        let regular = distances.len() as f64 / (if fine { times.len() } else { sorted.len() } - 1) as f64;
        let like_a_log = step.is_none() || if fine { regular < 0.9 } else { regular < 0.5 && !on_grid };
        Ok(Self { first, last, step, like_a_log })
    }
}

/// A series to fill from `first` to `last`, in Unix seconds, if that is within the limits.
pub fn empty_series(table: &Table, first: i64, last: i64, step: i64) -> Result<Series, FileError> {
    let step_text = format_duration(SignedDuration::from_secs(step));
    if step > LONGEST_STEP {
        return Err(table.error(format!("its rows are {step_text} apart, more than the limit of 1d; see --step")));
    }
    if (last - first) / step >= MOST_STEPS {
        let problem =
            format!("it spans more than the limit of {MOST_STEPS} steps of {step_text}; pass a longer --step");
        return Err(table.error(problem));
    }
    // What is built from a series reaches past both of its ends.
    let start = Timestamp::from_second(first).ok().filter(|_| first >= -LONGEST_STEP && last < 7_258_118_400);
    let start = start.ok_or_else(|| table.error("its times are not between the years 1970 and 2200"))?;
    Ok(Series::empty(start, SignedDuration::from_secs(step)))
}

#[derive(Clone, Copy)]
struct Point {
    /// Unix milliseconds.
    time: i64,
    value: f64,
    saturated: bool,
    row: usize,
}

pub fn arrange(
    table: &Table,
    times: &[Timestamp],
    spacing: &Spacing,
    column: &DemandColumn,
    options: &DemandOptions,
) -> Result<Demand, FileError> {
    let mut points = distinct_points(table, times, column, options.duplicates)?;
    let known = column.values.iter().flatten().count();
    let repeated = known - points.len();
    let uneven = || table.error("its rows are under a second apart; gather them with --step 1m, or pass --values log");
    let step = options.step.map(|step| step.as_secs() * 1000).or(spacing.step).ok_or_else(uneven)?;
    if column.kind == Values::Counter {
        points = rates_of_counter(&points);
    }
    if points.is_empty() {
        return Err(table.error(format!("column {} has no values", column.name)));
    }

    // Times on a grid of their own keep it. Times that wander a little around the clock's take that.
    let gathered = options.step.is_some() && spacing.step != Some(step);
    let exact = points.iter().all(|point| (point.time - spacing.first) % step == 0);
    let start = match round(spacing.first, step) {
        _ if gathered => spacing.first - spacing.first.rem_euclid(step),
        on_clock if !exact && (on_clock - spacing.first).abs() <= step / 10 => on_clock,
        _ => round(spacing.first, 1000),
    };
    let index = |time: i64| (if gathered { time - start } else { round(time - start, step) } / step) as usize;
    let mut series = empty_series(table, start / 1000, spacing.last / 1000, step / 1000)?;
    let off_grid =
        |point: &&Point| (round(point.time - start, step) - (point.time - start)).abs() > (step / 4).max(500);
    if let (None, Some(point)) = (options.step, points.iter().find(off_grid)) {
        let step = format_duration(series.step());
        let problem =
            format!("{} is off the {step} steps of the other rows; gather them with --step", times[point.row]);
        return Err(table.error_at(point.row, problem));
    }

    let unit = match column.kind {
        Values::PerSecond => Unit(SignedDuration::from_secs(1)),
        Values::PerMinute => Unit(SignedDuration::from_mins(1)),
        Values::PerHour => Unit(SignedDuration::from_hours(1)),
        Values::Counts | Values::Counter | Values::Log => Unit(series.step()),
    };
    // Counts with a step of their own are averaged as rates, so that a missing row is not taken for zero.
    let own_step = spacing.step.filter(|own| *own < step && !spacing.like_a_log);
    for rows in points.chunk_by(|a, b| index(a.time) == index(b.time)) {
        let sum: f64 = rows.iter().map(|point| point.value).sum();
        let mean = sum / rows.len() as f64;
        let rate = match (column.kind, own_step) {
            (Values::Counter, _) => mean,
            (Values::Counts, Some(own)) => mean / (own / 1000) as f64,
            (Values::Counts, None) if gathered => unit.to_rate(sum),
            _ => unit.to_rate(mean),
        };
        let saturated = rows.iter().any(|point| point.saturated);
        series.set(index(rows[0].time), if saturated { Sample::AtLeast(rate) } else { Sample::Measured(rate) });
    }
    // Rows with no value still mark how far the file reaches.
    if column.kind != Values::Counter && index(spacing.last) >= series.len() {
        series.set(index(spacing.last), Sample::Missing);
    }
    let notes = notes(column, &series, unit, repeated);
    Ok(Demand { series, notes, unit })
}

fn notes(column: &DemandColumn, series: &Series, unit: Unit, repeated: usize) -> Vec<String> {
    let meaning = match column.kind {
        Values::Counts | Values::Log => format!("counts of requests in each {}", format_duration(series.step())),
        Values::Counter => "a running total of requests".to_owned(),
        Values::PerSecond | Values::PerMinute | Values::PerHour => format!("rates, in {unit}"),
    };
    let gaps = series.len() - series.known();
    let notes = [
        Some(format!("column {} taken as {meaning} (--values changes that)", column.name)),
        (gaps > 0).then(|| format!("gaps, which are not taken as zero: {gaps} of {} steps", series.len())),
        (repeated > 0).then(|| format!("rows merged with another of the same time: {repeated}")),
    ];
    notes.into_iter().flatten().collect()
}

/// The rows with a value, in order of time, one for each time.
fn distinct_points(
    table: &Table,
    times: &[Timestamp],
    column: &DemandColumn,
    rule: Option<Duplicates>,
) -> Result<Vec<Point>, FileError> {
    let point = |row: usize| {
        let (time, saturated) = (times[row].as_millisecond(), column.saturated[row]);
        column.values[row].map(|value| Point { time, value, saturated, row })
    };
    let mut points: Vec<Point> = (0..times.len()).filter_map(point).collect();
    points.sort_by_key(|point| point.time);
    let merge = |same: &[Point]| {
        let (first, last) = (same[0], same[same.len() - 1]);
        let saturated = same.iter().any(|point| point.saturated);
        match (rule, same.iter().find(|point| point.value.total_cmp(&first.value).is_ne())) {
            (Some(Duplicates::Sum), _) => Ok(Point { value: same.iter().map(|it| it.value).sum(), saturated, ..last }),
            (Some(Duplicates::Last), _) => Ok(last),
            (None, None) => Ok(Point { saturated, ..last }),
            (None, Some(other)) => {
                let place = table.line(first.row).map(|line| format!(" on line {line}")).unwrap_or_default();
                let problem = format!(
                    "{} has the value {} here and {}{place}; pass --duplicates sum or --duplicates last, \
                     --time-zone if the clocks went back, or --values log if each row is one request",
                    times[first.row], other.value, first.value
                );
                Err(table.error_at(other.row, problem))
            }
        }
    };
    points.chunk_by(|a, b| a.time == b.time).map(merge).collect()
}

/// Requests a second from each reading to the next. A fall is a restart, across which nothing is known.
fn rates_of_counter(readings: &[Point]) -> Vec<Point> {
    let rate = |pair: &[Point]| (pair[1].value - pair[0].value) * 1000.0 / (pair[1].time - pair[0].time) as f64;
    readings.windows(2).map(|pair| Point { value: rate(pair), ..pair[0] }).filter(|point| point.value >= 0.0).collect()
}

fn round(number: i64, unit: i64) -> i64 {
    (number + unit / 2).div_euclid(unit) * unit
}
