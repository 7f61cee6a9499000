//! From rows in any order to a series on a regular grid.

use jiff::{SignedDuration, Timestamp};

use super::{Unit, Values, points::Point};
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

/// The steps that a file's rows are put in. Times are Unix milliseconds.
pub struct Grid {
    start: i64,
    step: i64,
    /// Whether several rows go into each step, because of `--step`.
    gathered: bool,
    /// The step of the rows themselves, if that is steady and shorter.
    own_step: Option<i64>,
    /// As long as the file, and all gaps.
    blank: Series,
}

impl Grid {
    /// The grid of a column whose values are of this `kind`, or of `chosen_step` from `--step`.
    pub fn new(
        table: &Table,
        spacing: &Spacing,
        points: &[Point],
        kind: Values,
        chosen_step: Option<SignedDuration>,
    ) -> Result<Self, FileError> {
        let uneven =
            || table.error("its rows are under a second apart; gather them with --step 1m, or pass --values log");
        let step = chosen_step.map(|step| step.as_secs() * 1000).or(spacing.step).ok_or_else(uneven)?;

        // Times on a grid of their own keep it. Times that wander a little around the clock's take that.
        let gathered = chosen_step.is_some() && spacing.step != Some(step);
        let exact = points.iter().all(|point| (point.time - spacing.first) % step == 0);
        let start = match round(spacing.first, step) {
            _ if gathered => spacing.first - spacing.first.rem_euclid(step),
            on_clock if !exact && (on_clock - spacing.first).abs() <= step / 10 => on_clock,
            _ => round(spacing.first, 1000),
        };
        let own_step = spacing.step.filter(|own| *own < step && !spacing.like_a_log);
        let blank = empty_series(table, start / 1000, spacing.last / 1000, step / 1000)?;
        let mut grid = Self { start, step, gathered, own_step, blank };
        if chosen_step.is_none() {
            grid.refuse_strays(table, points)?;
        }

        // Rows with no value still mark how far the file reaches, but a counter's last reading begins no step.
        let end = points.last().filter(|_| kind == Values::Counter).map_or(spacing.last, |point| point.time);
        grid.blank.set(grid.index(end), Sample::Missing);
        Ok(grid)
    }

    fn refuse_strays(&self, table: &Table, points: &[Point]) -> Result<(), FileError> {
        for point in points {
            let since_start = point.time - self.start;
            if (round(since_start, self.step) - since_start).abs() > (self.step / 4).max(500) {
                let time = Timestamp::from_millisecond(point.time).unwrap_or_default();
                let step = format_duration(self.blank.step());
                let problem = format!("{time} is off the {step} steps of the other rows; gather them with --step");
                return Err(table.error_at(point.row, problem));
            }
        }
        Ok(())
    }

    fn index(&self, time: i64) -> usize {
        let since_start = if self.gathered { time - self.start } else { round(time - self.start, self.step) };
        (since_start / self.step) as usize
    }

    pub fn unit(&self, kind: Values) -> Unit {
        match kind {
            Values::PerSecond => Unit(SignedDuration::from_secs(1)),
            Values::PerMinute => Unit(SignedDuration::from_mins(1)),
            Values::PerHour => Unit(SignedDuration::from_hours(1)),
            Values::Counts | Values::Counter | Values::Log => Unit(self.blank.step()),
        }
    }

    /// The points as rates a second. Every series of one grid has the same length.
    pub fn series(&self, points: &[Point], kind: Values) -> Series {
        let unit = self.unit(kind);
        let mut series = self.blank.clone();
        for rows in points.chunk_by(|a, b| self.index(a.time) == self.index(b.time)) {
            let sum: f64 = rows.iter().map(|point| point.value).sum();
            let mean = sum / rows.len() as f64;
            let rate = match (kind, self.own_step) {
                (Values::Counter, _) => mean,
                // Averaged as rates, so that a missing row is not taken for zero.
                (Values::Counts, Some(own)) => mean / (own / 1000) as f64,
                (Values::Counts, None) if self.gathered => unit.to_rate(sum),
                _ => unit.to_rate(mean),
            };
            let saturated = rows.iter().any(|point| point.saturated);
            series
                .set(self.index(rows[0].time), if saturated { Sample::AtLeast(rate) } else { Sample::Measured(rate) });
        }
        series.slice(0..self.blank.len())
    }
}

fn round(number: i64, unit: i64) -> i64 {
    (number + unit / 2).div_euclid(unit) * unit
}
