//! A sample of request lengths: a row for each request, with its input and output tokens.

use std::path::Path;

use super::{
    FileError,
    table::{Table, TableOptions},
    token_columns::{INPUT_LENGTH, INPUT_NAMES, MOST_TOKENS_A_REQUEST, OUTPUT_LENGTH, OUTPUT_NAMES, named},
};
use crate::simulate::{Length, Lengths};

/// A row with neither count is skipped.
pub fn read_lengths(path: &Path, options: &TableOptions) -> Result<Lengths, FileError> {
    let input_names = [INPUT_NAMES, &[INPUT_LENGTH]].concat();
    let output_names = [OUTPUT_NAMES, &[OUTPUT_LENGTH]].concat();
    let table = Table::read(path, options, &[input_names.as_slice(), &output_names].concat())?;
    let column = |names: &[&str]| {
        let column = table.column(names).or(named(&table, names).first().copied()).ok_or_else(|| {
            let (wanted, found) = (names[0].replace(' ', "_"), table.names(0..table.header().len()));
            table.error(format!("no column is named {wanted}; found {found}"))
        })?;
        Ok::<_, FileError>((column, table.numbers(column)?))
    };
    let (inputs, outputs) = (column(&input_names)?, column(&output_names)?);
    let tokens = |row: usize, (column, values): &(usize, Vec<Option<f64>>)| match values[row] {
        Some(count) if (0.0..=MOST_TOKENS_A_REQUEST).contains(&count) && count.fract() == 0.0 => Ok(count as u32),
        _ => Err(table.cell_error(row, *column, "is not a count of tokens")),
    };
    let rows = (0..table.len()).filter(|row| inputs.1[*row].or(outputs.1[*row]).is_some());
    let sample = rows.map(|row| Ok(Length { input: tokens(row, &inputs)?, output: tokens(row, &outputs)? }));
    Lengths::new(sample.collect::<Result<_, FileError>>()?).ok_or_else(|| table.error("it holds no requests"))
}
