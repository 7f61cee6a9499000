//! Follows a level shift that the models do not believe in.
//!
//! A model fitted to steady demand has learned that departures pass, and so drifts back to the old
//! level. For as long as a shift confuses the models, the forecast is made from the steps since the
//! shift alone. That replaces their level and is never added to it, so a shift cannot count twice.

use std::collections::VecDeque;

use super::Quantiles;
use super::features::{Past, WINDOW, root};
use super::model::Opinions;
use super::regression::holding;
use crate::units::Sample;

/// How many steps in a row must miss on the same side.
const RUN: usize = 4;
/// By how many times the usual loss. With normal errors that is over four standard deviations.
const FAR: f64 = 20.0;
/// While the old level is in the window that the models read, they are erratic, even if right at times. Coarser steps
/// than a minute get no longer, since the time of day matters more by then.
const CONFUSES_FOR_SECONDS: i64 = WINDOW as i64 * 60;
/// Yesterday holds the old level for this long, and may confuse the models again.
const REMEMBERED_SECONDS: i64 = 86_400;
/// They count as confused while their spread is this many times what demand has shown since the shift.
const TOO_WIDE: f32 = 2.0;

/// Times are Unix seconds.
#[derive(Clone, Debug, Default)]
pub struct ShiftWatch {
    /// The models' last few medians, each for the very next step.
    medians: VecDeque<(i64, f64)>,
    shift: Option<Shift>,
    is_following: bool,
}

#[derive(Clone, Copy, Debug)]
struct Shift {
    began: i64,
    side: Side,
    /// The rate that was expected when it began.
    old_rate: f64,
}

impl Shift {
    fn new_level(self, past: &Past, now: i64) -> Option<NewLevel> {
        let step = past.step_seconds();
        let seconds = (self.began.max(now - WINDOW as i64 * step)..now).step_by(step as usize);
        let roots: Vec<f32> = seconds.filter_map(|second| observed(past, second).rate()).map(root).collect();
        NewLevel::after(&roots, root(self.old_rate))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Side {
    Above,
    Below,
}

impl ShiftWatch {
    pub fn is_following(&self) -> bool {
        self.is_following
    }

    /// The level to forecast from second `now`, if there is a shift to follow. `next` is what the
    /// models say of that step.
    pub fn watch(&mut self, past: &Past, now: i64, usual_loss: f64, next: Quantiles) -> Option<NewLevel> {
        let (step, far) = (past.step_seconds(), FAR * usual_loss);
        let run_began = now - RUN as i64 * step;
        self.medians.retain(|(second, _)| (run_began..now).contains(second));
        let missed_side = self.side_of_run(past, far);
        self.shift = match (missed_side, self.shift) {
            (Some(side), Some(shift)) if side == shift.side && self.is_following => Some(shift),
            (Some(side), _) => Some(Shift { began: run_began, side, old_rate: self.medians[0].1 }),
            (None, shift) => shift.filter(|shift| {
                let lasts = side_of(observed(past, now - step), shift.old_rate, far) == Some(shift.side);
                lasts && now - shift.began < REMEMBERED_SECONDS
            }),
        };
        self.medians.push_back((now, next.p50));

        let new_level = self.shift.and_then(|shift| {
            let is_confusing = missed_side.is_some() || now - shift.began < CONFUSES_FOR_SECONDS;
            shift.new_level(past, now).filter(|level| is_confusing || level.is_far_sharper_than(next))
        });
        self.is_following = new_level.is_some();
        new_level
    }

    /// The side on which demand lay far from every one of a whole run of medians.
    fn side_of_run(&self, past: &Past, far: f64) -> Option<Side> {
        let mut sides = self.medians.iter().map(|&(second, median)| side_of(observed(past, second), median, far));
        let first = sides.next()?;
        first.filter(|_| self.medians.len() == RUN && sides.all(|side| side == first))
    }
}

/// `None` unless demand is known to have been over `far` from `expected`.
fn side_of(sample: Sample, expected: f64, far: f64) -> Option<Side> {
    match sample {
        Sample::Measured(rate) | Sample::AtLeast(rate) if rate - expected > far => Some(Side::Above),
        Sample::Measured(rate) if expected - rate > far => Some(Side::Below),
        _ => None,
    }
}

fn observed(past: &Past, second: i64) -> Sample {
    past.observed((second - past.series().start().as_second()).div_euclid(past.step_seconds()))
}

/// Demand since a shift, as roots.
pub struct NewLevel {
    level: f32,
    /// The mean change between steps.
    noise: f32,
    /// The mean distance from the level.
    wander: f32,
    /// After a fall, the usual rises shrink with the level.
    share_left: f32,
}

impl NewLevel {
    /// Plain means at first, which then forget: the level within a few steps, the spreads within a dozen.
    fn after(roots: &[f32], old_level: f32) -> Option<Self> {
        let (mut level, mut noise, mut wander) = (*roots.first()?, 0.0, 0.0);
        for (pair, count) in roots.windows(2).zip(1_u8..) {
            let pace = f32::from(count.min(12)).recip();
            noise += pace * ((pair[1] - pair[0]).abs() - noise);
            wander += pace * ((pair[1] - level).abs() - wander);
            level += f32::from((count + 1).min(3)).recip() * (pair[1] - level);
        }
        let share_left = if level < old_level { level / old_level } else { 1.0 };
        Some(Self { level, noise, wander, share_left })
    }

    fn is_far_sharper_than(&self, models: Quantiles) -> bool {
        let [median, p90, ..] = holding(self.level, self.noise, self.wander);
        root(models.p90) - root(models.p50) > TOO_WIDE * (p90 - median)
    }

    /// The shift confuses the models, so a rise in `steps` is kept only as far as it is also usual.
    pub fn replace(&self, steps: &mut [Quantiles], opinions: &[Opinions]) {
        let next = root(steps[0].p50);
        for (quantiles, opinions) in steps.iter_mut().zip(opinions) {
            let rise = (root(quantiles.p50) - next).min(opinions.usual_rise * self.share_left).max(0.0);
            *quantiles = Quantiles::from_roots(holding(self.level + rise, self.noise, self.wander));
        }
    }
}
