//! A sample of request lengths: a row for each request, with its input and output tokens.

use std::path::Path;

use super::{
    FileError,
    table::{Table, TableOptions},
};
use crate::simulate::{Length, Lengths};

const INPUT_NAMES: &[&str] =
    &["input tokens", "prompt tokens", "context tokens", "contexttokens", "request tokens", "input length"];
const OUTPUT_NAMES: &[&str] =
    &["output tokens", "completion tokens", "generated tokens", "generatedtokens", "response tokens", "output length"];
const MOST_TOKENS: f64 = 1e8;

/// A row with neither count is skipped.
pub fn read_lengths(path: &Path, options: &TableOptions) -> Result<Lengths, FileError> {
    let table = Table::read(path, options, &[INPUT_NAMES, OUTPUT_NAMES].concat())?;
    let column = |names: &[&str]| {
        let column = table.column(names).ok_or_else(|| {
            let (wanted, found) = (names[0].replace(' ', "_"), table.names(0..table.header().len()));
            table.error(format!("no column is named {wanted}; found {found}"))
        })?;
        Ok::<_, FileError>((column, table.numbers(column)?))
    };
    let (inputs, outputs) = (column(INPUT_NAMES)?, column(OUTPUT_NAMES)?);
    let tokens = |row: usize, (column, values): &(usize, Vec<Option<f64>>)| match values[row] {
        Some(count) if (0.0..=MOST_TOKENS).contains(&count) && count.fract() == 0.0 => Ok(count as u32),
        _ => Err(table.cell_error(row, *column, "is not a count of tokens")),
    };
    let rows = (0..table.len()).filter(|row| inputs.1[*row].or(outputs.1[*row]).is_some());
    let sample = rows.map(|row| Ok(Length { input: tokens(row, &inputs)?, output: tokens(row, &outputs)? }));
    Lengths::new(sample.collect::<Result<_, FileError>>()?).ok_or_else(|| table.error("it holds no requests"))
}
