//! Tables as people save them. Conventions such as the decimal mark and the order of day and month
//! are settled for a whole column, and where the column cannot settle them a flag must.

mod choices;
mod groups;
mod layout;
mod numbers;
mod pieces;
mod times;

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

pub use choices::Pair;
pub use groups::Groups;
pub use numbers::Quantities;
pub use pieces::Pieces;
pub use times::{Times, parse_time};

use super::{FileError, read_text};

pub const LIMIT_MIB: u64 = 1024;
const MOST_CELLS: usize = 200_000_000;

/// Headers that mean the time of a row, best first.
pub const TIME_NAMES: &[&str] =
    &["timestamp", "datetime", "time", "ts", "date", "ds", "time utc", "arrival", "arrival s", "offset s", "start"];

/// How a file writes its times and numbers, where it cannot be told from the file.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// By name or number.
    pub time_column: Option<String>,
    /// The zone of times that the file gives with none. UTC if there is none here either.
    pub time_zone: Option<TimeZone>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
    /// What a reader calls a column, and what the file does.
    pub mapped: Vec<Pair>,
    /// A column, and what it holds in the rows to read.
    pub only: Vec<Pair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// The data rows of a file, trimmed and padded to the header's width.
#[derive(Clone, Debug)]
pub struct Table {
    path: PathBuf,
    options: TableOptions,
    delimiter: u8,
    /// With the names that `--map` gives, and without.
    header: Vec<String>,
    written_header: Vec<String>,
    /// Every cell, end to end: a request log has tens of millions, too many for a `String` each.
    text: String,
    cell_ends: Vec<u32>,
    lines: Vec<u32>,
}

impl Table {
    /// `names` are headers that the caller expects, besides [`TIME_NAMES`]. They help to tell the header
    /// from a title or a row of units, and need not be there.
    pub fn read(path: &Path, options: &TableOptions, names: &[&str]) -> Result<Self, FileError> {
        Self::parse(path, &read_text(path, LIMIT_MIB)?, options, names)
    }

    pub fn parse(path: &Path, text: &str, options: &TableOptions, names: &[&str]) -> Result<Self, FileError> {
        let layout = layout::find(text, options, names);
        let choices = choices::Choices::new(&layout.header, options);
        let mut table =
            Self { header: choices.header, delimiter: layout.delimiter, ..Self::new(path, options, layout.header) };
        let mut records = layout::Records::new(text, layout.delimiter);
        while let Some((line, record)) = records.advance() {
            let is_wanted = |(column, cell): &(usize, &str)| record.get(*column).map(str::trim) == Some(*cell);
            let is_data = line >= layout.first_data_line && !layout::is_furniture(record, &table.written_header);
            if is_data && choices.wanted_cells.iter().all(is_wanted) {
                let is_ignored = |column: usize| choices.is_ignored.get(column) == Some(&true);
                let cells = record.iter().enumerate();
                table.push(line, cells.map(|(column, cell)| if is_ignored(column) { "" } else { cell.trim() }))?;
            }
        }
        Ok(table)
    }

    pub(super) fn new(path: &Path, options: &TableOptions, header: Vec<String>) -> Self {
        Self {
            path: path.to_owned(),
            options: options.clone(),
            delimiter: b',',
            written_header: header.clone(),
            header,
            text: String::new(),
            cell_ends: Vec::new(),
            lines: Vec::new(),
        }
    }

    /// `line` is 0 for a row that has none.
    pub(super) fn push<'a>(&mut self, line: usize, mut cells: impl Iterator<Item = &'a str>) -> Result<(), FileError> {
        self.lines.push(line as u32);
        for _ in 0..self.header.len() {
            self.text.push_str(cells.next().unwrap_or(""));
            self.cell_ends.push(self.text.len() as u32);
        }
        if self.cell_ends.len() > MOST_CELLS {
            return Err(self.error(format!("it has more than the limit of {MOST_CELLS} cells")));
        }
        if cells.any(|cell| !cell.is_empty()) {
            let problem = format!(
                "the row has more cells than the header's {}; a cell that holds {:?} needs quotes",
                self.header.len(),
                char::from(self.delimiter)
            );
            return Err(self.error_at(self.len() - 1, problem));
        }
        Ok(())
    }

    /// A file with no header gets `column 1`, `column 2` and so on.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// For a format whose times are in UTC, whatever `--time-zone` says.
    pub fn take_times_as_utc(&mut self) {
        self.options.time_zone = Some(TimeZone::UTC);
    }

    /// Gives a column of a known format the name that its reader looks for, unless `--map` gave that to another.
    pub fn rename(&mut self, written: &str, name: &str) {
        if let Some(column) = self.column(&[written]).filter(|_| self.column(&[name]).is_none()) {
            name.clone_into(&mut self.header[column]);
        }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn cell(&self, row: usize, column: usize) -> &str {
        let index = row * self.header.len() + column;
        let start = index.checked_sub(1).map_or(0, |before| self.cell_ends[before]);
        &self.text[start as usize..self.cell_ends[index] as usize]
    }

    pub fn cells(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(move |row| self.cell(row, column))
    }

    /// The column with the earliest of these names, whatever its letter case and punctuation.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        // Report tools write `ChargePeriodStart` as `Charge Period Start`.
        let letters = |name: &str| words(name).replace(' ', "");
        names.iter().find_map(|name| self.header.iter().position(|header| letters(header) == letters(name)))
    }

    /// The column that a user named with `flag`, by header or by number from 1.
    pub fn chosen_column(&self, flag: &str, name: &str) -> Result<usize, FileError> {
        let exact = self.header.iter().position(|header| header == name);
        let numbered = name.parse::<usize>().ok().filter(|number| (1..=self.header.len()).contains(number));
        exact
            .or_else(|| self.column(&[name]))
            .or(numbered.map(|number| number - 1))
            .ok_or_else(|| self.error(format!("{flag} {name:?} is none of its columns: {}", self.all_names())))
    }

    /// The headers of these columns, for a message.
    pub fn names(&self, columns: impl IntoIterator<Item = usize>) -> String {
        const SHOWN: usize = 12;
        let mut names: Vec<String> = columns.into_iter().map(|column| quoted(&self.written_header[column])).collect();
        if names.len() > SHOWN {
            let more = format!("and {} more", names.len() - SHOWN);
            names.splice(SHOWN.., [more]);
        }
        names.join(", ")
    }

    pub fn line(&self, row: usize) -> Option<usize> {
        Some(self.lines[row] as usize).filter(|line| *line > 0)
    }

    pub fn error(&self, problem: impl Into<String>) -> FileError {
        FileError::new(&self.path, problem)
    }

    pub fn error_at(&self, row: usize, problem: impl Into<String>) -> FileError {
        FileError { line: self.line(row), ..self.error(problem) }
    }

    /// An error that reads: `"x" in column "y"`, then `problem`.
    pub fn cell_error(&self, row: usize, column: usize, problem: &str) -> FileError {
        self.error_at(row, format!("{} in column {} {problem}", quoted(self.cell(row, column)), self.names([column])))
    }
}

/// A name in lower case with one space between its words: `Requests_per_s` is `requests per s`.
pub fn words(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").to_lowercase()
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
