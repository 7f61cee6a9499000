//! Times: RFC 3339, Unix numbers, and dates as spreadsheets and logs spell them.

use std::sync::LazyLock;

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time},
    tz::{AmbiguousOffset, Offset, TimeZone},
};
use regex::{Captures, Regex};

use super::{DateOrder, FileError, TIME_NAMES, Table, numbers, words};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const NOT_A_TIME: &str = "is not a time such as 2026-01-05T09:00:00Z";
/// Unix seconds below this are before March 1973, so they count from something else.
const EARLIEST_UNIX: f64 = 1e8;

static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) ^\[? (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
        (?<first>[0-9]{1,4}|[a-z]{3,9}) [-/.\s] (?<second>[0-9]{1,2}|[a-z]{3,9}) (?:[-/.\s]|,\s) (?<third>[0-9]{1,4})
        (?: [T:,@\s]+ (?<hour>[0-9]{1,2}) : (?<minute>[0-9]{2})
            (?: : (?<seconds>[0-9]{2}) (?:[.,](?<fraction>[0-9]+))? )?
            \s* (?<half>am|pm)? \s* (?<utc>z|utc|gmt)? (?<offset>[-+][0-9]{2} (?: :?[0-9]{2})?)? (?:\sutc)? )? \]?$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A column's times, one a row.
#[derive(Debug)]
pub struct Times {
    pub values: Vec<Timestamp>,
    /// What was assumed in reading them.
    pub note: Option<String>,
}

enum Written {
    Instant(Timestamp),
    Local(DateTime),
}

/// A time on the command line: RFC 3339, Unix seconds, or a date that starts with its year, in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let unix = text.parse().ok().filter(|seconds| (EARLIEST_UNIX..1e11).contains(&(*seconds as f64)));
    let time = match unix {
        Some(seconds) => Timestamp::from_second(seconds).ok(),
        None => match iso(text).or_else(|| spelled_year_first(text)) {
            Some(Written::Instant(time)) => Some(time),
            Some(Written::Local(time)) => Offset::UTC.to_timestamp(time).ok(),
            None => None,
        },
    };
    time.ok_or_else(|| format!("{text:?} {NOT_A_TIME}"))
}

/// Forms such as `2026/01/05 9:00`, which jiff does not read. In no other is the day told from the month.
fn spelled_year_first(text: &str) -> Option<Written> {
    let leading_digits = text.bytes().take_while(u8::is_ascii_digit).count();
    spelled(text, DateOrder::DayFirst).filter(|_| leading_digits == 4)
}

pub fn is_date(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
        && [DateOrder::DayFirst, DateOrder::MonthFirst].iter().any(|order| written(cell, *order).is_some())
}

impl Table {
    /// The column that `--time-column` names, or else the one that its name or its cells show to hold times.
    pub fn time_column(&self) -> Result<usize, FileError> {
        if let Some(name) = &self.options.time_column {
            return self.chosen_column("--time-column", name);
        }
        let columns = 0..self.header.len();
        let first_cells = |column: usize| self.cells(column).filter(|cell| !cell.is_empty()).take(3);
        let has_dates = |column: &usize| first_cells(*column).any(is_date);
        let is_unix = |cell: &str| number(cell).is_some_and(|number| (5e8..5e9).contains(&unix_seconds(number)));
        let has_unix_times = |column: &usize| first_cells(*column).any(is_unix);
        let named = TIME_NAMES.iter().filter_map(|name| self.column(&[name]));
        let found = (named.clone().find(|column| has_dates(column) || has_unix_times(column)))
            .or_else(|| columns.clone().find(has_dates))
            .or_else(|| columns.clone().find(has_unix_times))
            .or_else(|| named.clone().next());
        found.ok_or_else(|| {
            self.error(format!("none of its columns ({}) holds times; name it with --time-column", self.names(columns)))
        })
    }

    pub fn times(&self, column: usize) -> Result<Times, FileError> {
        let is_compact = self.cells(column).all(|cell| compact(cell).is_some());
        if !is_compact && self.cells(column).next().and_then(number).is_some() {
            return self.numbered_times(column);
        }
        let order = self.date_order(column)?;
        let clock = self.clock_column(column);
        let read = |row: usize| match clock {
            _ if is_compact => compact(self.cell(row, column)).map(Written::Local),
            Some(clock) => written(&format!("{} {}", self.cell(row, column), self.cell(row, clock)), order),
            None => written(self.cell(row, column), order),
        };
        let local = |row| if let Some(Written::Local(time)) = read(row) { Some(time) } else { None };
        let newest_first = !self.is_empty() && local(0) > local(self.len() - 1);
        let mut wall = WallClock::new(self.options.time_zone.clone().unwrap_or(TimeZone::UTC), newest_first);
        let values = (0..self.len()).map(|row| {
            let time = match read(row) {
                Some(Written::Instant(time)) => Ok(time),
                Some(Written::Local(time)) => wall.resolve(time),
                None => Err(NOT_A_TIME),
            };
            time.map_err(|problem| self.cell_error(row, column, problem))
        });
        let values = values.collect::<Result<_, _>>()?;
        let assumed = wall.previous.is_some() && self.options.time_zone.is_none();
        Ok(Times { values, note: assumed.then(|| "times with no zone taken as UTC (--time-zone changes that)".into()) })
    }

    /// The column of clock times, where `column` holds dates alone.
    fn clock_column(&self, column: usize) -> Option<usize> {
        let date = self.cells(column).next().filter(|date| !date.contains(':'))?;
        (0..self.header.len())
            .find(|&other| self.cell(0, other).contains(':') && is_date(&format!("{date} {}", self.cell(0, other))))
    }

    fn numbered_times(&self, column: usize) -> Result<Times, FileError> {
        let refuse = |row| self.cell_error(row, column, NOT_A_TIME);
        let decimal = self.decimal_mark(column)?;
        let read = |(row, cell)| numbers::parse(cell, decimal).filter(|it| *it >= 0.0).ok_or_else(|| refuse(row));
        let numbers = self.cells(column).enumerate().map(read).collect::<Result<Vec<f64>, _>>()?;
        let offsets = numbers.iter().all(|number| *number < EARLIEST_UNIX);
        let per_second = match words(&self.header[column]).rsplit(' ').next() {
            Some("ms") => 1000.0,
            Some("s" | "sec" | "seconds") => 1.0,
            _ if offsets && numbers.iter().all(|number| (30_000.0..70_000.0).contains(number)) => {
                return Err(self.cell_error(0, column, "looks like a spreadsheet's day number; format it as a date"));
            }
            _ => 1.0,
        };
        let values = numbers.iter().enumerate().map(|(row, &number)| {
            let seconds = if offsets { number / per_second } else { unix_seconds(number) };
            Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(|_| refuse(row))
        });
        let unit = if per_second > 1.0 { "milliseconds" } else { "seconds" };
        let note = offsets.then(|| format!("times taken as {unit} from the start, which is shown as 1970-01-01"));
        Ok(Times { values: values.collect::<Result<_, _>>()?, note })
    }

    fn date_order(&self, column: usize) -> Result<DateOrder, FileError> {
        if let Some(order) = self.options.date_order {
            return Ok(order);
        }
        let mut doubtful = None;
        let year_last = |cell: &str| cell.bytes().take_while(u8::is_ascii_digit).count() <= 2;
        for (row, cell) in self.cells(column).enumerate().filter(|(_, cell)| year_last(cell)) {
            let Some(parts) = SPELLED.captures(cell) else { continue };
            match (parts["first"].parse::<u8>(), parts["second"].parse::<u8>()) {
                (Ok(13..), Ok(_)) | (Err(_), _) | (_, Err(_)) => return Ok(DateOrder::DayFirst),
                (Ok(_), Ok(13..)) => return Ok(DateOrder::MonthFirst),
                // No country writes the month first with points.
                (Ok(first), Ok(second)) if first == second || cell[1..3].contains('.') => {}
                _ => doubtful = doubtful.or(Some(row)),
            }
        }
        let problem = "may start with the day or the month; say which with --date-order day-first or month-first";
        doubtful.map_or(Ok(DateOrder::DayFirst), |row| Err(self.cell_error(row, column, problem)))
    }
}

/// Places times with no offset in a zone. An hour that a clock change repeats is told apart by the
/// order of the rows: its second pass begins where the clock jumps against that order. With a row an
/// hour it only stands still, and the pass begins after as many rows as the time before had.
struct WallClock {
    zone: TimeZone,
    newest_first: bool,
    previous: Option<DateTime>,
    second_pass: bool,
    rows_at_this_time: usize,
    /// How far from this time the one before was, and how many rows it had.
    time_before: (SignedDuration, usize),
}

impl WallClock {
    fn new(zone: TimeZone, newest_first: bool) -> Self {
        Self {
            zone,
            newest_first,
            previous: None,
            second_pass: false,
            rows_at_this_time: 0,
            time_before: Default::default(),
        }
    }

    fn resolve(&mut self, time: DateTime) -> Result<Timestamp, &'static str> {
        let previous = self.previous.replace(time).unwrap_or(time);
        if time != previous {
            self.time_before = (time.duration_since(previous).abs(), std::mem::take(&mut self.rows_at_this_time));
        }
        self.rows_at_this_time += 1;
        let offset = match self.zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                self.second_pass = false;
                offset
            }
            AmbiguousOffset::Fold { before, after } => {
                let back =
                    if self.newest_first { time.duration_since(previous) } else { previous.duration_since(time) };
                // A log's rows may be seconds out of order.
                self.second_pass |= back > SignedDuration::from_mins(5);
                let (step, usual_rows) = self.time_before;
                self.second_pass |= step == before.duration_since(after) && self.rows_at_this_time > usual_rows;
                if self.second_pass == self.newest_first { before } else { after }
            }
            AmbiguousOffset::Gap { .. } => return Err("was skipped by a clock change in the --time-zone given"),
        };
        offset.to_timestamp(time).map_err(|_| NOT_A_TIME)
    }
}

/// `20260105`, and so on down to `20260105090000`. Unix times start with other digits until 2033.
fn compact(cell: &str) -> Option<DateTime> {
    let fits = [8, 10, 12, 14].contains(&cell.len()) && cell.starts_with("20");
    let digits = Some(cell).filter(|_| fits && cell.bytes().all(|byte| byte.is_ascii_digit()))?;
    format!("{}T{:0<6}", &digits[..8], &digits[8..]).parse().ok()
}

fn number(cell: &str) -> Option<f64> {
    let parsed = cell.parse().or_else(|_| cell.replacen(',', ".", 1).parse());
    parsed.ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// Seconds, milliseconds, microseconds and nanoseconds do not overlap from 1973 to 5138.
fn unix_seconds(number: f64) -> f64 {
    [1.0, 1e3, 1e6].into_iter().map(|per_second| number / per_second).find(|it| *it < 1e11).unwrap_or(number / 1e9)
}

fn written(cell: &str, order: DateOrder) -> Option<Written> {
    iso(cell).or_else(|| spelled(cell, order))
}

/// By far the most common forms. Those with no dashes are left out, since they look like numbers.
fn iso(text: &str) -> Option<Written> {
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    text.parse().map(Written::Instant).or_else(|_| text.parse().map(Written::Local)).ok()
}

fn spelled(cell: &str, order: DateOrder) -> Option<Written> {
    let parts = SPELLED.captures(cell.trim_matches('"'))?;
    let local = date(&parts, order)?.to_datetime(clock(&parts)?);
    let offset = match (parts.name("offset"), parts.name("utc")) {
        (Some(offset), _) => {
            let digits = format!("{:0<5}", offset.as_str().replace(':', "")).parse::<i32>().ok()?;
            Offset::from_seconds(digits / 100 * 3600 + digits % 100 * 60).ok()?
        }
        (None, Some(_)) => Offset::UTC,
        (None, None) => return Some(Written::Local(local)),
    };
    offset.to_timestamp(local).ok().map(Written::Instant)
}

fn date(parts: &Captures, order: DateOrder) -> Option<Date> {
    let (first, second, third) = (&parts["first"], &parts["second"], &parts["third"]);
    let named = |text: &str| MONTHS.iter().position(|name| text.to_lowercase().starts_with(name));
    let (year, month, day) = match (named(first), named(second), order) {
        (None, _, _) if first.len() == 4 => (first, second, third),
        (Some(_), _, _) | (None, None, DateOrder::MonthFirst) => (third, first, second),
        _ => (third, second, first),
    };
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year @ 70..) => year + 1900,
        (2, year) => year + 2000,
        _ => return None,
    };
    let month = named(month).map(|index| index as i8 + 1).or_else(|| month.parse().ok())?;
    Date::new(year, month, day.parse().ok()?).ok()
}

fn clock(parts: &Captures) -> Option<Time> {
    let field = |name| parts.name(name).map_or(Some(0), |digits| digits.as_str().parse::<i8>().ok());
    let hour = match parts.name("half") {
        Some(half) => field("hour")? % 12 + if half.as_str().eq_ignore_ascii_case("pm") { 12 } else { 0 },
        None => field("hour")?,
    };
    let nanoseconds = format!("{:0<9.9}", parts.name("fraction").map_or("", |digits| digits.as_str())).parse().ok()?;
    Time::new(hour, field("minute")?, field("seconds")?, nanoseconds).ok()
}
