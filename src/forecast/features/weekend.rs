//! Finds the two days of the week that follow another timetable than the other five.
//!
//! They are looked for, and not taken from the calendar: some countries rest on Friday, and a scaler
//! left on UTC sees Tokyo's Monday morning on Sunday.

use super::past::{DAY, Past, WEEK};
use super::seasons::DAYS;

const HOUR: i64 = 3600;
const SATURDAY: i64 = 5 * DAY;
/// The starts that are tried, in hours from Saturday's: Friday's or Saturday's in any time zone.
const STARTS: std::ops::RangeInclusive<i64> = -38..=12;
/// With less history, any two odd days could pass for a weekend, so only the calendar's is tried.
const NEARLY_A_WEEK: i64 = 160 * HOUR;
/// Demand is averaged over blocks of this long, or of one step.
const BLOCK_SECONDS: i64 = 900;
/// By how many times the usual difference between working days a weekend must stand apart.
const CLEARLY: f32 = 5.0;

/// 48 hours of the local week.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weekend {
    /// Seconds after Monday's midnight.
    pub start: i64,
}

impl Weekend {
    pub const SATURDAY_AND_SUNDAY: Self = Self { start: SATURDAY };

    pub fn contains(self, second_of_week: i64) -> bool {
        (second_of_week - self.start).rem_euclid(WEEK) < 2 * DAY
    }
}

/// One day's demand at one time of day, as roots.
struct Block {
    second_of_week: i64,
    level: f32,
    /// Since an hour before.
    change: f32,
}

/// `None` unless there is a time of day at which demand clearly moves otherwise on all of its days.
/// A difference in level alone does not count, since a level shift two days ago would pass for one.
pub fn find_weekend(past: &Past) -> Option<Weekend> {
    if past.step_seconds() > HOUR {
        return None;
    }
    let times_of_day = blocks_by_time_of_day(past);
    let has_week = past.len() * past.step_seconds() >= NEARLY_A_WEEK;
    let mut starts: Vec<i64> = if has_week { STARTS.collect() } else { vec![0] };
    // Of equally good starts, the first wins.
    starts.sort_by_key(|hours| hours.abs());
    let candidates = starts.into_iter().map(|hours| Weekend { start: SATURDAY + hours * HOUR });
    let misfits = candidates.map(|weekend| (weekend, misfit(&times_of_day, weekend)));
    let (best, _) = misfits.min_by(|a, b| a.1.total_cmp(&b.1))?;
    stands_apart(&times_of_day, best).then_some(best)
}

fn blocks_by_time_of_day(past: &Past) -> Vec<Vec<Block>> {
    let step = past.step_seconds();
    let length = (BLOCK_SECONDS / step).max(1);
    let level = |first: i64| {
        let roots: Vec<f32> = (first..first + length).filter_map(|at| past.target(at)).collect();
        (2 * roots.len() as i64 > length).then(|| roots.iter().sum::<f32>() / roots.len() as f32)
    };
    let block = |first: i64| {
        let (level, before) = (level(first)?, level(first - HOUR / step)?);
        Some(Block { second_of_week: past.second_of_week(first), level, change: level - before })
    };
    let last_day = (1..=DAY / step / length).map(|blocks| past.len() - blocks * length);
    last_day.map(|at| (0..DAYS as i64).filter_map(|days| block(past.days_before(at, days))).collect()).collect()
}

/// How far the days lie from the others of their kind.
fn misfit(times_of_day: &[Vec<Block>], weekend: Weekend) -> f32 {
    let mut total = 0.0;
    for days in times_of_day {
        for resting in [false, true] {
            let levels = values(days, weekend, resting, |block| block.level);
            let Some(usual) = median(&levels) else { continue };
            total += levels.iter().map(|level| (level - usual).abs()).sum::<f32>();
        }
    }
    total
}

fn stands_apart(times_of_day: &[Vec<Block>], weekend: Weekend) -> bool {
    let contrasts: Vec<Contrast> = times_of_day.iter().filter_map(|days| Contrast::of(days, weekend)).collect();
    let squares: f32 = contrasts.iter().map(|contrast| contrast.among_working_days.powi(2)).sum();
    let usual = (squares / contrasts.len().max(1) as f32).sqrt();
    contrasts.iter().any(|contrast| contrast.of_weekend > CLEARLY * usual.max(contrast.among_working_days))
}

/// How the days' changes differ at one time of day, measured from the working days' median.
struct Contrast {
    /// The second largest distance, so that one holiday or event does not count.
    among_working_days: f32,
    /// The smallest distance, or zero if the weekend's days lie on both sides.
    of_weekend: f32,
}

impl Contrast {
    fn of(days: &[Block], weekend: Weekend) -> Option<Self> {
        let working = values(days, weekend, false, |block| block.change);
        let resting = values(days, weekend, true, |block| block.change);
        if working.len() < 3 || resting.len() < 2 {
            return None;
        }
        let usual = median(&working)?;
        let mut distances: Vec<f32> = working.iter().map(|change| (change - usual).abs()).collect();
        distances.sort_by(f32::total_cmp);
        let (above, below) = (resting[0] - usual, usual - resting[resting.len() - 1]);
        Some(Self { among_working_days: distances[distances.len() - 2], of_weekend: above.max(below).max(0.0) })
    }
}

/// Of the days of one kind, in rising order.
fn values(days: &[Block], weekend: Weekend, resting: bool, value: fn(&Block) -> f32) -> Vec<f32> {
    let of_kind = days.iter().filter(|block| weekend.contains(block.second_of_week) == resting);
    let mut values: Vec<f32> = of_kind.map(value).collect();
    values.sort_by(f32::total_cmp);
    values
}

fn median(sorted: &[f32]) -> Option<f32> {
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}
