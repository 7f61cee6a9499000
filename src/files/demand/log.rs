//! Counting a log that has a row for each request.

use jiff::{SignedDuration, Timestamp};

use super::{Demand, Unit, grid::empty_series};
use crate::{
    files::{FileError, table::Table},
    units::{Sample, format_duration},
};

pub fn count(table: &Table, times: &[Timestamp], step: SignedDuration) -> Result<Demand, FileError> {
    let mut times: Vec<i64> = times.iter().map(|time| time.as_millisecond()).collect();
    times.sort_unstable();
    let (first, last, length) = (times[0], times[times.len() - 1], step.as_secs() * 1000);
    let start = first - first.rem_euclid(length);
    let mut series = empty_series(table, start / 1000, last / 1000, step.as_secs())?;
    let mut counts = vec![0_u32; ((last - start) / length + 1) as usize];
    for time in &times {
        counts[((time - start) / length) as usize] += 1;
    }
    let unit = Unit(step);
    for count in counts {
        series.push(Sample::Measured(unit.to_rate(count.into())));
    }

    let step = format_duration(step);
    let mut notes = vec![format!("each row taken as one request, and counted in each {step} (--values changes that)")];
    // A step that the log covers only in part would pass for a collapse in demand. A silence at
    // either end that is far longer than any inside the log shows one.
    let longest_silence = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(length);
    let is_cut = |silence: i64| series.len() > 2 && silence > (2 * longest_silence).max(length / 20);
    let (cut_first, cut_last) = (is_cut(first - start), is_cut(series.end().as_millisecond() - last));
    if cut_first || cut_last {
        series = series.slice(usize::from(cut_first)..series.len() - usize::from(cut_last));
        notes.push(format!("the log starts or ends partway through a step of {step}, which is left out"));
    }
    Ok(Demand { series, notes, unit })
}
