//! Whether use is moving, beyond its noise.
//!
//! The days' means are explained by a level or a straight line, with or without one break. Each number that an
//! explanation needs must earn its place in a likelihood-ratio test. Lines are straight because that errs towards
//! buying less either way: a fall reaches zero, and growth does not compound.

use std::collections::BTreeMap;

use super::{DAYS_TO_TRUST, Grid};
use crate::units::Gpus;

/// The chi-squared that one more number must gain, at a 1% chance of a false alarm.
const EVIDENCE_FOR_A_NUMBER: f64 = 6.63;
/// Days that differ by less than this share of the mean show nothing, however regularly they do.
const LEAST_NOISE: f64 = 0.01;
/// Days that are alike count as fewer. Without a limit, a smooth curve would count as none.
const MOST_CORRELATION: f64 = 0.9;
const WEEK: usize = 7;
const MOST_DAYS: usize = 730;
/// Standard errors to each side, for 95%.
const BAND: f64 = 1.96;

#[derive(Clone, Copy, Debug)]
pub(super) struct Day {
    /// Its middle, in days from the end of the usage, so below zero.
    pub at: f64,
    pub gpus: f64,
    /// What is usual for its day of the week, against the week's mean.
    weekday_factor: f64,
}

impl Day {
    fn level(&self) -> f64 {
        self.gpus / self.weekday_factor
    }

    fn weight(&self) -> f64 {
        self.weekday_factor.powi(2)
    }
}

/// Oldest first. A day with gaps is left out, since they may be its night or its noon.
pub(super) fn days(gpus: &[(usize, Gpus)], grid: &Grid) -> Vec<Day> {
    let mut sums: BTreeMap<usize, (f64, usize)> = BTreeMap::new();
    for (index, gpus) in gpus {
        let sum = sums.entry(grid.days_before_end(*index)).or_default();
        *sum = (sum.0 + gpus.0, sum.1 + 1);
    }
    let mut counts: Vec<usize> = sums.values().map(|(_, steps)| *steps).collect();
    counts.sort_unstable();
    let usual = counts.get(counts.len() / 2).copied().unwrap_or(0);
    let whole = sums.into_iter().filter(|(_, (_, steps))| 10 * steps >= 9 * usual).take(MOST_DAYS);
    let means: BTreeMap<usize, f64> = whole.map(|(ago, (sum, steps))| (ago, sum / steps as f64)).collect();
    let factors = weekday_factors(&means);
    let day = |(ago, gpus): (usize, f64)| Day { at: -(ago as f64) - 0.5, gpus, weekday_factor: factors[ago % WEEK] };
    means.into_iter().rev().map(day).collect()
}

/// Each day is set against the week around it, which a trend leaves alone.
fn weekday_factors(means: &BTreeMap<usize, f64>) -> [f64; WEEK] {
    let mut sums = [(0.0, 0.0); WEEK];
    for (&ago, gpus) in means.range(WEEK / 2..) {
        let week: Option<f64> = (ago - WEEK / 2..=ago + WEEK / 2).map(|day| means.get(&day)).sum();
        if let Some(week) = week {
            let sum = &mut sums[ago % WEEK];
            *sum = (sum.0 + gpus, sum.1 + week / WEEK as f64);
        }
    }
    sums.map(|(own, around)| if around > 0.0 { own / around } else { 1.0 })
}

/// A weighted least-squares fit.
#[derive(Clone, Copy, Debug)]
struct Line {
    centre: f64,
    mean: f64,
    slope: f64,
    weight: f64,
    spread: f64,
}

impl Line {
    fn through(days: &[Day]) -> Self {
        let sum = |value: &dyn Fn(&Day) -> f64| days.iter().map(|day| day.weight() * value(day)).sum::<f64>();
        let weight = sum(&|_| 1.0);
        let (centre, mean) = (sum(&|day| day.at) / weight, sum(&Day::level) / weight);
        let spread = sum(&|day| (day.at - centre).powi(2));
        Self { centre, mean, slope: sum(&|day| (day.at - centre) * (day.level() - mean)) / spread, weight, spread }
    }

    fn at(&self, day: f64) -> f64 {
        self.mean + self.slope * (day - self.centre)
    }

    /// The level alone, and the sloping line if there are two weeks to show a slope. Each with the numbers it needs.
    fn choices(days: &[Day]) -> impl Iterator<Item = (Self, usize)> + Clone + use<> {
        let line = Self::through(days);
        [(Self { slope: 0.0, ..line }, 1)].into_iter().chain((days.len() >= 2 * WEEK).then_some((line, 2)))
    }
}

/// One way to explain the days.
#[derive(Clone, Copy, Debug)]
struct Explanation {
    /// The line before the break, and the first day after it.
    earlier: Option<(Line, usize)>,
    line: Line,
    numbers: usize,
}

struct Misfit {
    squares: f64,
    /// How many days are worth one independent day.
    inflation: f64,
}

impl Explanation {
    fn all(days: &[Day]) -> Vec<Self> {
        let mut all: Vec<Self> =
            Line::choices(days).map(|(line, numbers)| Self { earlier: None, line, numbers }).collect();
        for first in WEEK..=days.len() - WEEK {
            let (before, after) = (Line::choices(&days[..first]), Line::choices(&days[first..]));
            for ((earlier, its), (line, own)) in before.flat_map(|it| after.clone().map(move |line| (it, line))) {
                // A fall is believed at once, since one can always buy more later. A rise may be a launch that fades.
                let is_a_new_rise = -days[first].at < DAYS_TO_TRUST - 1.0 && line.mean > earlier.at(line.centre);
                if !is_a_new_rise {
                    all.push(Self { earlier: Some((earlier, first)), line, numbers: its + own + 1 });
                }
            }
        }
        all
    }

    fn misfit(&self, days: &[Day], floor: f64) -> Misfit {
        let (mut squares, mut products, mut previous) = (0.0, 0.0, 0.0);
        for (index, day) in days.iter().enumerate() {
            let line = self.earlier.filter(|(_, first)| index < *first).map_or(self.line, |(line, _)| line);
            let residual = day.gpus - day.weekday_factor * line.at(day.at);
            (squares, products, previous) = (squares + residual * residual, products + residual * previous, residual);
        }
        let correlation = (products / (squares + floor)).clamp(0.0, MOST_CORRELATION);
        Misfit { squares, inflation: (1.0 + correlation) / (1.0 - correlation) }
    }
}

/// Use since its last break. Days count from the end of the usage, and levels are a week's mean in GPUs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trend {
    line: Line,
    /// As fitted, also where that is noise and `line` has none.
    slope: f64,
    variance: f64,
    /// The day on which use changed its level or its direction.
    pub break_at: Option<f64>,
}

impl Trend {
    /// `None` with too few days, or no use.
    pub fn fit(days: &[Day]) -> Option<Self> {
        let days: Vec<Day> = days.iter().copied().filter(|day| day.weekday_factor > LEAST_NOISE).collect();
        if days.len() < 2 * WEEK || days.iter().all(|day| day.gpus <= 0.0) {
            return None;
        }
        let explanations = Explanation::all(&days);
        let floor = days.len() as f64 * (LEAST_NOISE * explanations[0].line.mean).powi(2);
        let unexplained = explanations[0].misfit(&days, floor).squares + floor;
        // The weekdays' factors were fitted too.
        let freedom = |it: &Explanation| (days.len() - (WEEK - 1) - it.numbers) as f64;
        let score = |it: &Explanation| {
            let Misfit { squares, inflation } = it.misfit(&days, floor);
            let evidence = freedom(it) / inflation * (unexplained / (squares + floor)).ln();
            evidence - EVIDENCE_FOR_A_NUMBER * it.numbers as f64
        };
        let (_, best) = explanations.iter().map(|it| (score(it), it)).max_by(|a, b| a.0.total_cmp(&b.0))?;
        let Misfit { squares, inflation } = best.misfit(&days, floor);
        let first = best.earlier.map(|(_, first)| first);
        Some(Self {
            line: best.line,
            slope: Line::through(&days[first.unwrap_or(0)..]).slope,
            variance: squares / freedom(best) * inflation,
            break_at: first.map(|first| days[first].at - 0.5),
        })
    }

    /// In GPUs a day, and zero where that is within the noise.
    pub fn slope(&self) -> f64 {
        self.line.slope
    }

    /// The low and the high end of the slope, whether or not it is noise.
    pub fn slope_band(&self) -> (f64, f64) {
        let margin = BAND * (self.variance / self.line.spread).sqrt();
        (self.slope - margin, self.slope + margin)
    }

    pub fn expected(&self, day: f64) -> f64 {
        self.line.at(day).max(0.0)
    }

    /// The low and the high end of the line. It says nothing of breaks to come.
    pub fn band(&self, day: f64) -> (f64, f64) {
        let Line { centre, weight, spread, .. } = self.line;
        let margin = BAND * (self.variance * (weight.recip() + (day - centre).powi(2) / spread)).sqrt();
        ((self.line.at(day) - margin).max(0.0), (self.line.at(day) + margin).max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    /// Weekends are at half the level, and each day is up to a tenth off.
    fn fit(length: usize, seed: u64, level: impl Fn(f64) -> f64) -> Trend {
        let mut random = Pcg64::seed_from_u64(seed);
        let weekday = |day: usize| if day % 7 < 5 { 7.0 / 6.0 } else { 7.0 / 12.0 };
        let day = |day: usize| (day, Gpus(level(day as f64) * weekday(day) * random.random_range(0.9..1.1)));
        let grid = Grid { start: Timestamp::UNIX_EPOCH, step: SignedDuration::from_hours(24), len: length };
        Trend::fit(&days(&(0..length).map(day).collect::<Vec<_>>(), &grid)).unwrap()
    }

    #[test]
    fn noise_is_seldom_taken_for_a_trend() {
        for length in [28, 91] {
            let moves = |seed: &u64| {
                let trend = fit(length, *seed, |_| 50.0);
                trend.slope() != 0.0 || trend.break_at.is_some()
            };
            let alarms = (0..300).filter(moves).count();
            assert!(alarms <= 9, "{alarms} of 300 in {length} days");
        }
    }

    #[test]
    fn a_line_is_found_in_four_weeks_and_its_band_holds_the_truth() {
        let trends: Vec<_> = (0..100).map(|seed| fit(28, seed, |day| 60.0 - 0.6 * day)).collect();
        assert!(trends.iter().all(|trend| trend.expected(0.0) < 50.0));
        let holds = |trend: &&Trend| (trend.slope_band().0..trend.slope_band().1).contains(&-0.6);
        assert!(trends.iter().filter(holds).count() >= 88);
    }

    #[test]
    fn a_fall_of_last_week_counts_and_a_rise_only_once_it_has_lasted() {
        let step = |to: f64, ago: f64| fit(91, 1, |day| if day < 91.0 - ago { 50.0 } else { to });
        assert!((step(25.0, 8.0).expected(90.0) - 25.0).abs() < 3.0);
        assert!(step(100.0, 8.0).expected(0.0) < 75.0);
        assert!((step(100.0, 35.0).expected(90.0) - 100.0).abs() < 5.0);
    }

    #[test]
    fn growth_that_has_turned_is_a_fall() {
        assert!(fit(91, 2, |day| 80.0 - (day - 55.0).abs()).slope() < -0.7);
    }
}
