//! Numbers with either decimal mark, grouped digits, and the units that Grafana puts in cells.

use super::{Decimal, FileError, Table};

const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];
const MISSING: [&str; 13] =
    ["", "-", "nan", "na", "n/a", "#n/a", "null", "none", "undefined", "no data", "inf", "+inf", "infinity"];
const MULTIPLES: [(&str, f64); 7] =
    [("", 1.0), ("K", 1e3), ("k", 1e3), ("Mil", 1e6), ("M", 1e6), ("Bil", 1e9), ("m", 1e-3)];
const THINGS: [&str; 9] = ["", "r", "c", "req", "reqs", "requests", "ops", "evt", "events"];
const PERIODS: [(&str, u32); 8] =
    [("/s", 1), ("/sec", 1), ("ps", 1), ("/m", 60), ("/min", 60), ("pm", 60), ("/h", 3600), ("/hr", 3600)];

/// A column's numbers. `None` is a cell that says there is no value.
#[derive(Debug)]
pub struct Quantities {
    pub values: Vec<Option<f64>>,
    /// The period of the rate that the cells name: 60 for `12 req/min`.
    pub per_seconds: Option<u32>,
}

impl Table {
    /// Finite numbers, one a row.
    pub fn numbers(&self, column: usize) -> Result<Vec<Option<f64>>, FileError> {
        self.quantities(column).map(|quantities| quantities.values)
    }

    pub fn quantities(&self, column: usize) -> Result<Quantities, FileError> {
        let decimal = self.decimal_mark(column)?;
        let mut quantities = Quantities { values: Vec::with_capacity(self.len()), per_seconds: None };
        for (row, cell) in self.cells(column).enumerate() {
            if is_missing(cell) {
                quantities.values.push(None);
                continue;
            }
            let (digits, suffix) = split(cell);
            let Some((number, (multiple, period))) = parse(digits, decimal).zip(unit(suffix)) else {
                let problem = match (is_number(cell), decimal) {
                    (false, _) => "is not a number",
                    (true, Decimal::Point) => "is not a number with a decimal point; see --decimal",
                    (true, Decimal::Comma) => "is not a number with a decimal comma; see --decimal",
                };
                return Err(self.cell_error(row, column, problem));
            };
            if period.is_some_and(|period| *quantities.per_seconds.get_or_insert(period) != period) {
                return Err(self.cell_error(row, column, "is in another unit than the rows above it"));
            }
            quantities.values.push(Some(number * multiple));
        }
        Ok(quantities)
    }

    /// Whether at least half of the column's first values are numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        let values = self.cells(column).filter(|cell| !is_missing(cell)).take(100);
        values.clone().filter(|cell| is_number(cell)).count() * 2 >= values.count().max(1)
    }

    pub(super) fn decimal_mark(&self, column: usize) -> Result<Decimal, FileError> {
        if let Some(decimal) = self.options.decimal {
            return Ok(decimal);
        }
        let mut doubtful = None;
        for (row, cell) in self.cells(column).enumerate().filter(|(_, cell)| cell.contains(['.', ','])) {
            let (digits, _) = split(cell);
            match (parse(digits, Decimal::Point), parse(digits, Decimal::Comma)) {
                (Some(_), None) => return Ok(Decimal::Point),
                (None, Some(_)) => return Ok(Decimal::Comma),
                // Programs that write decimal commas do not separate cells with commas.
                (Some(_), Some(_)) if self.delimiter == b';' || (self.delimiter != b',' && digits.contains(',')) => {
                    doubtful.get_or_insert(row);
                }
                _ => {}
            }
        }
        let problem = "may have a decimal mark or a thousands mark; say which with --decimal point or --decimal comma";
        doubtful.map_or(Ok(Decimal::Point), |row| Err(self.cell_error(row, column, problem)))
    }
}

pub fn is_number(cell: &str) -> bool {
    let (digits, suffix) = split(cell);
    unit(suffix).is_some() && parse(digits, Decimal::Point).or_else(|| parse(digits, Decimal::Comma)).is_some()
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The number and what follows it.
fn split(cell: &str) -> (&str, &str) {
    let cell = cell.trim_matches(['"', '$', '€', '£']).trim();
    let (digits, suffix) = cell.split_at(cell.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1));
    (digits, suffix.trim_start_matches('.').trim())
}

pub(super) fn parse(digits: &str, decimal: Decimal) -> Option<f64> {
    // Most cells are whole numbers, which need no copy.
    if let Ok(whole) = digits.parse::<u64>() {
        return Some(whole as f64);
    }
    let (mark, group) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let mut groups = whole.split(|c| c == group || GROUP_MARKS.contains(&c));
    let mut plain = groups.next()?.to_owned();
    let leading = plain.trim_start_matches(['+', '-']);
    let can_lead = (1..=3).contains(&leading.len()) && !leading.starts_with('0');
    for group in groups {
        if !can_lead || group.len() != 3 {
            return None;
        }
        plain.push_str(group);
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The multiple and the period in a suffix such as `K req/s`.
fn unit(suffix: &str) -> Option<(f64, Option<u32>)> {
    if suffix.is_empty() {
        return Some((1.0, None));
    }
    MULTIPLES.iter().find_map(|&(prefix, multiple)| {
        let rest = suffix.strip_prefix(prefix)?.trim().to_lowercase();
        let rate = PERIODS.iter().find_map(|&(period, seconds)| {
            rest.strip_suffix(period).filter(|thing| THINGS.contains(thing)).map(|_| (multiple, Some(seconds)))
        });
        // A bare `m` is more likely minutes or millions than thousandths.
        rate.or((THINGS.contains(&rest.as_str()) && prefix != "m").then_some((multiple, None)))
    })
}
