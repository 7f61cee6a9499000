//! Usage files: `timestamp,replicas`, and optionally whose they are and what else was measured.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    io,
    path::Path,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    focus::{self, Focus},
    focus_columns,
    ledger::Ledger,
    opencost,
    rows::{FileRows, PoolRows, keep_to_one_currency},
    steps,
    usage_columns::headers,
};
use crate::{
    evaluate::review::{Grid, Machine, Measure, Usage},
    files::{
        FileError, Read,
        table::{LIMIT_MIB, Pieces, TableOptions},
        text::{TextStream, check_size},
    },
    report::cost::guard_formula,
    units::{Sample, Series, format_duration, number},
};

/// Ten years of minutes.
const MOST_STEPS: usize = 5_300_000;
/// Exports of one service may differ where they meet. Files that differ more are of different services.
const MOST_DISAGREEMENT: f64 = 0.2;
/// Busy GPUs may pass those held by this factor, since a replica that drains is busy and not counted.
const MOST_BUSY: f64 = 1.1;

/// A bill is summed as it is read, so its size costs only time.
const BILL_LIMIT_MIB: u64 = 64 << 10;

/// Several files as one. Where usage files overlap, a step counts once and the later file wins. Bills add up.
#[derive(Debug, Default)]
pub struct UsageFiles {
    /// Each row holds until its pool's next, and none is a sample with gaps beside it.
    pub rows_hold: bool,
    /// Those that a bill may name.
    pub machines: Vec<Machine>,
    /// The tag or label that names the team in a bill.
    pub team_label: Option<String>,
    usage: Usage,
    ledger: Ledger,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl UsageFiles {
    /// `scaler` names the rows that name none.
    pub fn read(&mut self, path: &Path, scaler: Option<&str>, options: &TableOptions) -> Result<(), FileError> {
        let stream = TextStream::open(path, BILL_LIMIT_MIB)?;
        self.ledger.start_file(path, scaler, self.team_label.as_deref());
        if stream.start.trim_start().starts_with('{') {
            check_size(path, LIMIT_MIB)?;
            return opencost::read_reply(stream, &mut self.ledger);
        }
        let names: Vec<&str> =
            Measure::ALL.into_iter().flat_map(headers).copied().chain([focus_columns::START]).collect();
        let pieces = Pieces::new(stream, options, &names);
        let header = pieces.header();
        if focus::is_export(&header) {
            return Focus::new(&self.machines, &mut self.ledger).read(pieces);
        }
        if opencost::is_export(&header) {
            return opencost::read_export(pieces, &mut self.ledger);
        }
        check_size(path, LIMIT_MIB)?;
        self.add(path, FileRows::read(path, pieces)?, scaler)
    }

    pub fn finish(mut self) -> Result<Read<Usage>, FileError> {
        let billed = self.ledger.finish()?;
        if !billed.content.is_empty() && !self.usage.is_empty() {
            self.warnings.push("Bills and usage files were added up, so GPUs that are in both count twice.".to_owned());
        }
        self.usage.extend(billed.content);
        let (notes, warnings) = ([self.notes, billed.notes].concat(), [self.warnings, billed.warnings].concat());
        Ok(Read { content: self.usage, notes, warnings })
    }

    fn add(&mut self, path: &Path, rows: FileRows, scaler: Option<&str>) -> Result<(), FileError> {
        let refuse = |problem: String| FileError::new(path, problem);
        let FileRows { mut pools, mut notes, warnings, .. } = rows;
        let steps = if self.rows_hold { steps::of_changes(&pools) } else { steps::of_samples(&pools) };
        let steps = steps.ok_or_else(|| refuse("it needs rows at two times to show its step".into()))?;
        notes.retain(|note| !self.notes.contains(note));
        self.notes.extend(notes);
        self.warnings.extend(warnings);
        let last = pools.iter().flat_map(|pool| pool.times.iter()).max().unwrap_or(0);
        let arranged = pools.iter_mut().zip(&steps).map(|(rows, step)| {
            let measures = if self.rows_hold { hold(rows, *step, last) } else { arrange(rows, *step) };
            // Or a large file would be held twice.
            rows.levels = Default::default();
            measures
        });
        let arranged = arranged.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        self.warnings.extend(doubts_on_steps(&arranged).map(|doubt| format!("{}: {doubt}", path.display())));
        for (mut rows, measures) in pools.into_iter().zip(arranged) {
            check_busy(&measures).map_err(refuse)?;
            if rows.id.scaler.is_empty() {
                scaler.unwrap_or_default().clone_into(&mut rows.id.scaler);
            }
            let pool = self.usage.entry(rows.id).or_default();
            if !rows.team.is_empty() {
                pool.team = rows.team;
            }
            keep_to_one_currency(&mut pool.currency, &rows.currency).map_err(refuse)?;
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

type Measures = BTreeMap<Measure, Series>;

fn doubts_on_steps(pools: &[Measures]) -> impl Iterator<Item = String> + use<> {
    let replicas = || pools.iter().filter_map(|pool| pool.get(&Measure::Replicas));
    let steps: BTreeSet<_> = replicas().map(Series::step).collect();
    let mixed = (steps.len() > 1).then(|| {
        let steps: Vec<_> = steps.into_iter().map(format_duration).collect();
        format!("its pools have rows every {}, and each row is taken to last its own pool's step", steps.join(" and "))
    });
    let fits = |grid: &Grid| grid.len <= MOST_STEPS;
    let patchy = Grid::covering(replicas()).filter(fits).and_then(|grid| {
        let mut is_gap = vec![true; grid.len];
        for series in replicas() {
            is_gap.iter_mut().zip(grid.levels(Some(series))).for_each(|(is_gap, level)| *is_gap &= level.is_nan());
        }
        let gaps = is_gap.iter().filter(|is_gap| **is_gap).count();
        let advice = "if a row is written only on a change, pass --rows-hold";
        (gaps * 20 > grid.len)
            .then(|| format!("{gaps} of its {} steps have no row and are left out; {advice}", grid.len))
    });
    mixed.into_iter().chain(patchy)
}

fn check_busy(pool: &Measures) -> Result<(), String> {
    let held = pool.get(&Measure::Gpus).or(pool.get(&Measure::Replicas)).and_then(Series::mean);
    match pool.get(&Measure::BusyGpus).and_then(Series::mean).zip(held) {
        Some((busy, held)) if busy > MOST_BUSY * held && held > 0.0 => Err(format!(
            "it has {} of {} GPUs busy on average; busy_gpus is a number of GPUs and no percentage, and a replica has \
             one unless a gpus column says otherwise",
            number(busy),
            number(held)
        )),
        _ => Ok(()),
    }
}

/// Each level lasts until the next, and the last until `last`. Requests are no level, so they are left out.
fn hold(rows: &PoolRows, step: u32, last: u32) -> Result<Measures, String> {
    let times: Vec<u32> = rows.times.iter().collect();
    let mut order: Vec<usize> = (0..times.len()).collect();
    order.sort_by_key(|row| times[*row]);
    let first = times[order[0]];
    let length = SignedDuration::from_secs(step.into());
    check_length(((last - first) / step) as usize, length)?;
    let start = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(first.into());
    let held = |levels: &[f32]| {
        let mut known = order.iter().copied().filter(|row| !levels[*row].is_nan()).peekable();
        let mut level = None;
        let level_at = |time: u32| {
            while let Some(row) = known.next_if(|row| times[*row] <= time.saturating_add(step / 2)) {
                level = Some(f64::from(levels[row]));
            }
            level
        };
        Series::new(start, length, (first..=last).step_by(step as usize).map(level_at))
    };
    let levels = Measure::ALL.into_iter().zip(&rows.levels);
    let levels = levels.filter(|(measure, levels)| *measure != Measure::RequestsPerSecond && !levels.is_empty());
    Ok(levels.map(|(measure, levels)| (measure, held(levels))).filter(|(_, series)| series.known() > 0).collect())
}

/// Each row goes to the nearest step, since a scrape's time wavers.
fn arrange(rows: &PoolRows, step: u32) -> Result<Measures, String> {
    let time = |second: u32| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second.into());
    let first = rows.times.iter().min().unwrap_or(0);
    let index = |second: u32| ((second - first) as usize + step as usize / 2) / step as usize;
    let length = SignedDuration::from_secs(step.into());
    check_length(index(rows.times.iter().max().unwrap_or(0)), length)?;

    let mut measures = Measures::new();
    for (measure, levels) in Measure::ALL.into_iter().zip(&rows.levels) {
        let per = if measure == Measure::RequestsPerSecond { f64::from(step) } else { 1.0 };
        let mut series = Series::empty(time(first), length);
        for (second, level) in rows.times.iter().zip(levels).filter(|(_, level)| !level.is_nan()) {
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
            measures.insert(measure, series);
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
    file.write_record(
        labels
            .into_iter()
            .chain(Measure::ALL.map(|measure| headers(measure)[0]))
            .chain(["region", "machine", "currency"]),
    )?;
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
                let levels = levels.map(|level| level.map(|it| it.to_string()).unwrap_or_default());
                file.write_record(
                    levels.into_iter().chain([&id.region, &id.machine, &pool.currency].map(|it| guard_formula(it))),
                )?;
            }
        }
    }
    file.flush()
}
