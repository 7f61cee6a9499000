//! When each row of a usage file is, and how long it lasts.

use std::collections::BTreeMap;

use super::rows::PoolRows;

/// Rows that are written on a change are placed to the minute at best.
const FINEST_HELD_STEP: u32 = 60;

/// Unix seconds, kept as runs at a steady pace. Most pools are one run, which halves the memory of a large file.
#[derive(Default)]
pub(super) struct RowTimes(Vec<Run>);

struct Run {
    first: u32,
    /// It wraps, for rows that go back in time.
    pace: u32,
    rows: u32,
}

impl Run {
    fn time(&self, row: u32) -> u32 {
        self.first.wrapping_add(self.pace.wrapping_mul(row))
    }
}

impl RowTimes {
    pub fn push(&mut self, time: u32) {
        match self.0.last_mut() {
            Some(run) if run.rows == 1 => (run.pace, run.rows) = (time.wrapping_sub(run.first), 2),
            Some(run) if run.time(run.rows) == time => run.rows += 1,
            _ => self.0.push(Run { first: time, pace: 0, rows: 1 }),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|run| (0..run.rows).map(|row| run.time(row)))
    }
}

/// How often each time from one of the pool's rows to its next occurs.
fn distances(pool: &PoolRows) -> BTreeMap<u32, usize> {
    let mut times: Vec<u32> = pool.times.iter().collect();
    times.sort_unstable();
    times.dedup();
    let mut counts = BTreeMap::new();
    times.windows(2).for_each(|pair| *counts.entry(pair[1] - pair[0]).or_default() += 1);
    counts
}

/// Of equals the shortest, since the others are gaps.
fn commonest(counts: &BTreeMap<u32, usize>) -> Option<(u32, usize)> {
    counts.iter().map(|(step, count)| (*step, *count)).rev().max_by_key(|(_, count)| *count)
}

/// Each pool's step: the file's usual one, unless the pool keeps steadily to another.
pub(super) fn of_samples(pools: &[PoolRows]) -> Option<Vec<u32>> {
    let by_pool: Vec<_> = pools.iter().map(distances).collect();
    let mut all = BTreeMap::new();
    by_pool.iter().flatten().for_each(|(step, count)| *all.entry(*step).or_default() += count);
    let (usual, _) = commonest(&all)?;
    let step_of = |counts: &BTreeMap<u32, usize>| {
        let is_steady = |(_, count): &(u32, usize)| *count > 1 && 2 * count > counts.values().sum();
        // A scrape's time wavers by a few seconds.
        let is_another = |step: &u32| step.abs_diff(usual) * 4 > usual;
        commonest(counts).filter(is_steady).map(|(step, _)| step).filter(is_another).unwrap_or(usual)
    };
    Some(by_pool.iter().map(step_of).collect())
}

/// For rows that hold until the next: the longest step on which all of them fall.
pub(super) fn of_changes(pools: &[PoolRows]) -> Option<Vec<u32>> {
    let times = || pools.iter().flat_map(|pool| pool.times.iter());
    let first = times().min()?;
    let step = times().fold(0, |step, time| common_divisor(step, time - first));
    (step > 0).then(|| vec![step.max(FINEST_HELD_STEP); pools.len()])
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if a == 0 { b } else { common_divisor(b % a, a) }
}
