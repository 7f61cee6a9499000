//! Usage files: `timestamp,replicas`, and optionally whose they are and what else was measured.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    path::Path,
};

use jiff::{SignedDuration, Timestamp};

use super::rows::{FileRows, PoolRows, headers};
use crate::{
    evaluate::review::{Grid, Measure, Usage},
    files::{FileError, table::TableOptions},
    report::cost::guard_formula,
    units::{Sample, Series, format_duration},
};

/// Ten years of minutes.
const MOST_STEPS: usize = 5_300_000;
/// Exports of one service may differ where they meet. Files that differ more are of different services.
const MOST_DISAGREEMENT: f64 = 0.2;

/// Several exports as one. Where they overlap, a step counts once and the later file wins.
#[derive(Debug, Default)]
pub struct UsageFiles {
    pub usage: Usage,
    /// What was assumed, for stderr.
    pub notes: Vec<String>,
}

impl UsageFiles {
    /// `scaler` names the rows that name none.
    pub fn read(&mut self, path: &Path, scaler: Option<&str>, options: &TableOptions) -> Result<(), FileError> {
        let refuse = |problem: String| FileError::new(path, problem);
        let FileRows { pools, note, .. } = FileRows::read(path, options)?;
        let step = usual_step(&pools).ok_or_else(|| refuse("it needs rows at two times to show its step".into()))?;
        self.notes.extend(note.filter(|note| !self.notes.contains(note)));
        for mut rows in pools {
            let measures = arrange(&rows, step).map_err(refuse)?;
            if rows.id.scaler.is_empty() {
                scaler.unwrap_or_default().clone_into(&mut rows.id.scaler);
            }
            let pool = self.usage.entry(rows.id).or_default();
            if !rows.team.is_empty() {
                pool.team = rows.team;
            }
            for (measure, later) in measures {
                match pool.measures.entry(measure) {
                    Entry::Vacant(entry) => drop(entry.insert(later)),
                    Entry::Occupied(mut entry) => {
                        entry.insert(merged(entry.get(), &later, measure).map_err(refuse)?);
                    }
                }
            }
        }
        Grid::of(&self.usage).map_or(Ok(()), |grid| check_length(grid.len, grid.step).map_err(refuse))
    }
}

/// The commonest time from a pool's row to its next, and of equals the shortest, since the others are gaps.
fn usual_step(pools: &[PoolRows]) -> Option<u32> {
    let mut counts: BTreeMap<u32, usize> = BTreeMap::new();
    for pool in pools {
        let mut times = pool.times.clone();
        times.sort_unstable();
        times.dedup();
        times.windows(2).for_each(|pair| *counts.entry(pair[1] - pair[0]).or_default() += 1);
    }
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(step, _)| step)
}

/// Each row goes to the nearest step, since a scrape's time wavers.
fn arrange(rows: &PoolRows, step: u32) -> Result<Vec<(Measure, Series)>, String> {
    let time = |second: u32| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second.into());
    let first = rows.times.iter().copied().min().unwrap_or(0);
    let index = |second: u32| ((second - first) as usize + step as usize / 2) / step as usize;
    let length = SignedDuration::from_secs(step.into());
    check_length(index(rows.times.iter().copied().max().unwrap_or(0)), length)?;

    let mut measures = Vec::new();
    for (measure, levels) in Measure::ALL.into_iter().zip(&rows.levels) {
        let per = if measure == Measure::RequestsPerSecond { f64::from(step) } else { 1.0 };
        let mut series = Series::empty(time(first), length);
        for (&second, level) in rows.times.iter().zip(levels).filter(|(_, level)| !level.is_nan()) {
            let level = f64::from(*level) / per;
            if let Some(other) = series.rate(index(second)).filter(|other| differ(*other, level)) {
                return Err(format!(
                    "the step at {} has two values of {}, {} and {}; if they are of different services or pools, say so \
                     in a scaler or pool column",
                    time(second),
                    headers(measure)[0],
                    other * per,
                    level * per
                ));
            }
            series.set(index(second), Sample::Measured(level));
        }
        if !series.is_empty() {
            measures.push((measure, series));
        }
    }
    Ok(measures)
}

fn merged(earlier: &Series, later: &Series, measure: Measure) -> Result<Series, String> {
    let grid = Grid::covering([earlier, later].into_iter()).expect("two series");
    check_length(grid.len, grid.step)?;
    let pairs = || grid.levels(Some(earlier)).zip(grid.levels(Some(later)));
    let shared = pairs().filter(|(a, b)| !a.is_nan() && !b.is_nan()).count();
    let differing = pairs().filter(|(a, b)| differ(*a, *b)).count();
    let comparable = measure == Measure::Replicas && earlier.step() == later.step();
    if comparable && differing > 1 && differing as f64 > shared as f64 * MOST_DISAGREEMENT {
        return Err(format!(
            "its replicas differ from an earlier file's in {differing} of the {shared} steps that they share; if it is \
             another service, name each file as --usage NAME=FILE"
        ));
    }
    Ok(Series::new(grid.start, grid.step, pairs().map(|(a, b)| Some(if b.is_nan() { a } else { b }))))
}

fn differ(a: f64, b: f64) -> bool {
    (a - b).abs() > 1e-6 * a.max(b)
}

fn check_length(steps: usize, step: SignedDuration) -> Result<(), String> {
    if steps <= MOST_STEPS {
        return Ok(());
    }
    Err(format!("the usage spans more than {MOST_STEPS} steps of {}; look for a mistyped date", format_duration(step)))
}

/// In the form that [`UsageFiles::read`] reads.
pub fn write_usage(usage: &Usage, writer: impl io::Write) -> io::Result<()> {
    let mut file = csv::Writer::from_writer(writer);
    let labels = ["timestamp", "scaler", "pool", "capacity_type", "gpu_model", "team"];
    file.write_record(labels.into_iter().chain(Measure::ALL.map(|measure| headers(measure)[0])))?;
    let Some(grid) = Grid::of(usage) else { return file.flush() };
    for (id, pool) in usage {
        let labels =
            [id.scaler.as_str(), &id.pool, id.capacity_type.map_or("", |it| it.label()), &id.gpu_model, &pool.team]
                .map(guard_formula);
        let mut columns = Measure::ALL.map(|measure| {
            let per = if measure == Measure::RequestsPerSecond { grid.step.as_secs_f64() } else { 1.0 };
            grid.levels(pool.measures.get(&measure)).map(move |level| (level * per) as f32)
        });
        for index in 0..grid.len {
            let levels = columns.each_mut().map(|column| column.next().filter(|level| !level.is_nan()));
            if levels.iter().any(Option::is_some) {
                file.write_field(grid.time_at(index).to_string())?;
                labels.iter().try_for_each(|label| file.write_field(label))?;
                file.write_record(levels.map(|level| level.map(|it| it.to_string()).unwrap_or_default()))?;
            }
        }
    }
    file.flush()
}
