//! The columns of input and output tokens that may stand beside the requests.

use super::DemandFile;
use crate::{
    files::{
        FileError,
        table::{Table, words},
        token_columns::{INPUT_LENGTH, INPUT_NAMES, MOST_TOKENS_A_REQUEST, OUTPUT_LENGTH, OUTPUT_NAMES, named},
    },
    units::{Series, Tokens},
};

#[derive(Clone, Copy)]
pub struct TokenColumns {
    pub input: usize,
    pub output: usize,
}

impl TokenColumns {
    /// `requests` is the column of demand, which a log does not have.
    pub fn find(table: &Table, requests: Option<usize>) -> Option<Self> {
        let only = |names: &[&str], length: &str| {
            let mut columns = named(table, names);
            if requests.is_none() && columns.is_empty() {
                columns = named(table, &[length]);
            }
            match columns[..] {
                [column] if Some(column) != requests => Some(column),
                _ => None,
            }
        };
        Some(Self { input: only(INPUT_NAMES, INPUT_LENGTH)?, output: only(OUTPUT_NAMES, OUTPUT_LENGTH)? })
    }
}

pub fn mentions_tokens(table: &Table, column: usize) -> bool {
    words(&table.header()[column]).contains("token")
}

/// For a file with no pair of token columns: says so, if it seems meant to have one.
pub fn note_on_unpaired(table: &Table, requests: Option<usize>) -> Option<String> {
    let columns: Vec<usize> = (0..table.header().len()).filter(|&column| mentions_tokens(table, column)).collect();
    let tokens_are_the_demand = requests.is_some_and(|column| columns.contains(&column));
    if columns.is_empty() || tokens_are_the_demand {
        return None;
    }
    Some(format!(
        "tokens left out ({}): they need one column named input_tokens and one named output_tokens, \
         which may be all zeros",
        table.names(columns)
    ))
}

/// Gives `file` its tokens if they can be those of its requests, and notes what they came to.
/// `meaning` is what the columns were taken as.
pub fn attach(
    file: &mut DemandFile,
    tokens: Tokens,
    table: &Table,
    columns: TokenColumns,
    meaning: &str,
) -> Result<(), FileError> {
    refuse_absurd(&file.series, &tokens.input, table, columns.input)?;
    refuse_absurd(&file.series, &tokens.output, table, columns.output)?;
    let names = table.names([columns.input, columns.output]);
    let lengths = mean_length(&file.series, &tokens.input).zip(mean_length(&file.series, &tokens.output));
    match lengths {
        None => file.notes.push(format!("tokens left out ({names}): no step has both requests and tokens")),
        Some((input, output)) if input + output < 1.0 => file.notes.push(format!(
            "tokens left out ({names}): taken as {meaning} they come to under one token a request; \
             they must be sums, and not means"
        )),
        Some((input, output)) => {
            file.notes.push(format!(
                "columns {names} taken as {meaning}: a mean request has {input:.0} input and {output:.0} output tokens"
            ));
            let gaps = steps_without(&file.series, &tokens);
            if gaps > 0 {
                file.notes.push(format!("steps with requests whose tokens are not known: {gaps}"));
            }
            file.tokens = Some(tokens);
        }
    }
    Ok(())
}

fn refuse_absurd(requests: &Series, tokens: &Series, table: &Table, column: usize) -> Result<(), FileError> {
    let step_seconds = requests.step().as_secs_f64();
    for step in 0..requests.len() {
        let Some((request_rate, token_rate)) = requests.rate(step).zip(tokens.rate(step)) else { continue };
        // A step in which nothing arrived may still hold the tokens of an earlier request.
        let length = token_rate * step_seconds / (request_rate * step_seconds).max(1.0);
        if length > MOST_TOKENS_A_REQUEST {
            let (name, time) = (table.names([column]), requests.time_at(step));
            let problem = format!("column {name} comes to {length:.0} tokens a request at {time}, which none can have");
            return Err(table.error(problem));
        }
    }
    Ok(())
}

fn mean_length(requests: &Series, tokens: &Series) -> Option<f64> {
    let (mut all_requests, mut all_tokens) = (0.0, 0.0);
    for step in 0..requests.len() {
        if let Some((request_rate, token_rate)) = requests.rate(step).zip(tokens.rate(step)) {
            all_requests += request_rate;
            all_tokens += token_rate;
        }
    }
    (all_requests > 0.0).then(|| all_tokens / all_requests)
}

fn steps_without(requests: &Series, tokens: &Tokens) -> usize {
    let unknown = |step: usize| tokens.input.rate(step).is_none() || tokens.output.rate(step).is_none();
    (0..requests.len()).filter(|&step| requests.rate(step).is_some() && unknown(step)).count()
}
