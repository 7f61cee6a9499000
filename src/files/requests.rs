//! A sample of request lengths: a row for each request, with its input and output tokens.

use std::path::Path;

use super::{
    FileError, Read,
    table::{Table, TableOptions},
    token_columns::{INPUT_LENGTH, INPUT_NAMES, MOST_TOKENS_A_REQUEST, OUTPUT_LENGTH, OUTPUT_NAMES, named},
};
use crate::simulate::{Length, Lengths};

/// The longest context of most models that have a long one.
const MOST_USUAL_TOKENS: f64 = 1e6;

/// A row with neither count is skipped.
pub fn read_lengths(path: &Path, options: &TableOptions) -> Result<Read<Lengths>, FileError> {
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
    let content = Lengths::new(sample.collect::<Result<_, FileError>>()?);
    let taken = [(inputs.0, "a request's input tokens".to_owned()), (outputs.0, "its output tokens".to_owned())];
    Ok(Read {
        content: content.ok_or_else(|| table.error("it holds no requests"))?,
        notes: vec![table.account(&taken)],
        warnings: warning_of_totals(&table, &inputs.1).into_iter().collect(),
    })
}

fn warning_of_totals(table: &Table, inputs: &[Option<f64>]) -> Option<String> {
    let counts = table.column(&["requests", "request count"]).and_then(|column| table.numbers(column).ok());
    let of_several = counts.and_then(|counts| counts.iter().position(|count| *count > Some(1.0)));
    let row = of_several.or_else(|| inputs.iter().position(|tokens| *tokens > Some(MOST_USUAL_TOKENS)))?;
    let problem = format!(
        "{} input tokens are taken for one request, and look like a total; totals for each step belong in --demand",
        inputs[row]?
    );
    Some(table.error_at(row, problem).to_string())
}
