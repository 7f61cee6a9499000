//! Counting a log that has a row for each request.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::{
    DemandFile, Unit,
    grid::empty_series,
    tokens::{self, TokenColumns},
};
use crate::{
    files::{FileError, table::Table, token_columns::MOST_TOKENS_A_REQUEST},
    units::{Series, Tokens, format_duration},
};

pub fn count(
    table: &Table,
    times: &[Timestamp],
    step: SignedDuration,
    token_columns: Option<TokenColumns>,
) -> Result<DemandFile, FileError> {
    let log = Log::new(table, times, step)?;
    let step_text = format_duration(step);
    let mut notes =
        vec![format!("each row taken as one request, and counted in each {step_text} (--values changes that)")];
    if log.whole_steps.len() < log.requests.len() {
        notes.push(format!("the log starts or ends partway through a step of {step_text}, which is left out"));
    }
    let series = log.series(|step| Some(log.requests[step].into()));
    let mut file = DemandFile { series, tokens: None, notes, unit: Unit(step) };
    if let Some(columns) = token_columns {
        let tokens = Tokens { input: log.tokens(table, columns.input)?, output: log.tokens(table, columns.output)? };
        tokens::attach(&mut file, tokens, table, columns, "each request's tokens")?;
    }
    Ok(file)
}

struct Log<'a> {
    times: &'a [Timestamp],
    /// Empty: it only gives the start and the step.
    grid: Series,
    /// How many rows fall in each step.
    requests: Vec<u32>,
    whole_steps: Range<usize>,
}

impl<'a> Log<'a> {
    fn new(table: &Table, times: &'a [Timestamp], step: SignedDuration) -> Result<Self, FileError> {
        let mut sorted: Vec<i64> = times.iter().map(|time| time.as_millisecond()).collect();
        sorted.sort_unstable();
        let (first, last, length) = (sorted[0], sorted[sorted.len() - 1], step.as_secs() * 1000);
        let start = first - first.rem_euclid(length);
        let grid = empty_series(table, start / 1000, last / 1000, step.as_secs())?;
        let steps = ((last - start) / length + 1) as usize;
        let mut requests = vec![0_u32; steps];
        for time in &sorted {
            requests[((time - start) / length) as usize] += 1;
        }

        // A step that the log covers only in part would pass for a collapse in demand. A silence at
        // either end that is far longer than any inside the log shows one.
        let longest_silence = sorted.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(length);
        let is_cut = |silence: i64| steps > 2 && silence > (2 * longest_silence).max(length / 20);
        let end = start + steps as i64 * length;
        let whole_steps = usize::from(is_cut(first - start))..steps - usize::from(is_cut(end - last));
        Ok(Self { times, grid, requests, whole_steps })
    }

    fn series(&self, count_in: impl Fn(usize) -> Option<f64>) -> Series {
        let unit = Unit(self.grid.step());
        let rates = self.whole_steps.clone().map(|step| count_in(step).map(|count| unit.to_rate(count)));
        Series::new(self.grid.time_at(self.whole_steps.start), self.grid.step(), rates)
    }

    /// A request whose cell is empty counts as the mean of the others in its step.
    fn tokens(&self, table: &Table, column: usize) -> Result<Series, FileError> {
        let mut sums = vec![0.0; self.requests.len()];
        let mut rows_summed = vec![0_u32; self.requests.len()];
        for (row, tokens) in table.numbers(column)?.into_iter().enumerate() {
            let Some(tokens) = tokens else { continue };
            if !(0.0..=MOST_TOKENS_A_REQUEST).contains(&tokens) {
                let problem = "cannot be a request's tokens; leave the cell empty if they are not known";
                return Err(table.cell_error(row, column, problem));
            }
            let step = self.grid.index_of(self.times[row]).unwrap_or(0).min(sums.len() - 1);
            sums[step] += tokens;
            rows_summed[step] += 1;
        }
        Ok(self.series(|step| match (self.requests[step], rows_summed[step]) {
            (0, _) => Some(0.0),
            (_, 0) => None,
            (requests, summed) => Some(sums[step] * f64::from(requests) / f64::from(summed)),
        }))
    }
}
