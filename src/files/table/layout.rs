//! Finding the table in a file: its delimiter, its header, and the rows that are not data.

use csv::StringRecord;

use super::{TIME_NAMES, TableOptions, numbers, times, words};

/// How many rows from the top are searched for the header and the delimiter.
const SEARCHED: usize = 200;
/// What a failed formula leaves in its cell. The row is data, and no comment.
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];

pub struct Layout {
    pub delimiter: u8,
    pub header: Vec<String>,
    pub first_data_line: usize,
}

/// Rows with their line numbers, in one reused buffer.
pub struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let text = text.as_bytes();
        let reader = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
        Self { text, reader, record: StringRecord::new() }
    }

    pub fn advance(&mut self) -> Option<(usize, &StringRecord)> {
        let more = self.reader.read_record(&mut self.record).expect("flexible rows of text in memory always parse");
        let position = self.record.position().filter(|_| more)?;
        // The reader gives the position before any blank lines that it skipped.
        let blank = self.text[position.byte() as usize..].iter().take_while(|byte| **byte == b'\n').count();
        Some((position.line() as usize + blank, &self.record))
    }
}

struct Row {
    line: usize,
    cells: Vec<String>,
    has_values: bool,
}

pub fn find(text: &str, options: &TableOptions, names: &[&str]) -> Layout {
    let delimiter = delimiter(text);
    let rows = first_rows(text, delimiter);
    let mapped = options.mapped.iter().map(|pair| pair.value.as_str());
    let names: Vec<String> = names.iter().chain(TIME_NAMES).copied().chain(mapped).map(words).collect();
    let is_named = |row: &Row| row.cells.iter().any(|cell| names.contains(&words(cell)));
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let data_width = rows.iter().rfind(|row| row.has_values).map_or(0, filled);

    // Titles and export details come first, so of equally likely rows the last one wins.
    let above_data = &rows[..rows.iter().rposition(|row| row.has_values).unwrap_or(rows.len())];
    let header = (above_data.iter())
        .filter(|row| is_named(row) || (!row.has_values && filled(row) >= data_width.min(2)))
        .max_by_key(|row| (is_named(row), !row.has_values, filled(row)));

    let below_header = rows.iter().filter(|row| row.line > header.map_or(0, |header| header.line));
    // A row of units may stand between the header and the data.
    let first_data = below_header.clone().take(2).find(|row| row.has_values).or(below_header.clone().next());
    let name = |column: usize| match header.map(|header| &header.cells[column]) {
        Some(name) if !name.is_empty() => name.clone(),
        _ => format!("column {}", column + 1),
    };
    let width = header.or(first_data).map_or(0, |row| row.cells.len());
    Layout {
        delimiter,
        header: (0..width).map(name).collect(),
        first_data_line: first_data.map_or(usize::MAX, |row| row.line),
    }
}

fn first_rows(text: &str, delimiter: u8) -> Vec<Row> {
    let mut records = Records::new(text, delimiter);
    let mut rows = Vec::new();
    while rows.len() < SEARCHED
        && let Some((line, record)) = records.advance()
    {
        if !is_furniture(record, &[]) {
            let cells: Vec<String> = record.iter().map(|cell| cell.trim().trim_matches('"').to_owned()).collect();
            let has_values = cells.iter().any(|cell| numbers::is_number(cell) || times::is_date(cell));
            rows.push(Row { line, cells, has_values });
        }
    }
    rows
}

fn delimiter(text: &str) -> u8 {
    let first = text.lines().next().unwrap_or("").trim_matches('"');
    if let [b's', b'e', b'p', b'=', declared @ ..=127, ..] = first.as_bytes() {
        return *declared;
    }
    // The comma comes last, since it is also a decimal mark.
    let splits_most_rows = |delimiter: &u8| {
        let rows = first_rows(text, *delimiter);
        // Titles above a short table may outnumber its rows, so only the lower half has a say.
        let lower = &rows[rows.len() / 2..];
        lower.iter().filter(|row| row.cells.len() > 1).count() * 2 > lower.len()
    };
    b"\t;|".iter().copied().find(splits_most_rows).unwrap_or(b',')
}

/// Whether a row is blank, a comment, a total, or the header again where two exports were joined. `header` is empty
/// while it is being looked for.
pub fn is_furniture(record: &StringRecord, header: &[String]) -> bool {
    let cells = || record.iter().map(str::trim);
    let Some(first) = cells().find(|cell| !cell.is_empty()) else { return true };
    let has_a_date = || cells().any(times::is_date);
    let is_a_name = || !first.starts_with("# ") && header.len() == record.len() && has_a_date();
    let is_comment = first.starts_with('#') && !SPREADSHEET_ERRORS.contains(&first) && !is_a_name();
    let says_total = |cell: &str| ["total", "grand total", "sum"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    // A column may be named so too.
    let may_be_the_header = || header.is_empty() && !cells().any(numbers::is_number);
    is_comment
        || ["```", "sep="].iter().any(|mark| first.starts_with(mark))
        || cells().map(|cell| cell.trim_start_matches('\u{feff}')).eq(header)
        || (cells().any(says_total) && !has_a_date() && !may_be_the_header())
}
