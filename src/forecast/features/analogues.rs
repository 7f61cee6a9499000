//! Earlier days, weighed by how much their last hour looked like today's.
//!
//! This tells a holiday from a working day, and one regime from another, with no calendar.

use std::array::from_fn;

use wide::{f32x4, f32x8};

use super::window::{SPEEDS, before, dot};
use super::{Levels, TINY, WINDOW};

/// How much less each older day is trusted, other things being equal.
const AGEING: f32 = 0.87;

pub const ANALOGUES: usize = 8;
pub const ANALOGUE_ANCHORS: usize = 6;
pub const ANALOGUE_SPREADS: usize = 4;

/// A value for each earlier day, the latest first.
pub type ByDay = [f32; ANALOGUES];

/// Each field has a lane for each earlier day.
pub struct Analogues {
    /// They sum to one.
    weights: f32x8,
    last: f32x8,
    fast: f32x8,
    slow: f32x8,
}

/// What the analogues did at one step ahead.
pub struct Precedent {
    pub forecasts: [f32; ANALOGUE_ANCHORS],
    pub spreads: [f32; ANALOGUE_SPREADS],
    /// A level that a fair share of them reached.
    pub high: f32,
}

impl Precedent {
    pub const UNKNOWN: Self =
        Self { forecasts: [f32::NAN; ANALOGUE_ANCHORS], spreads: [f32::NAN; ANALOGUE_SPREADS], high: f32::NAN };
}

impl Analogues {
    /// Weighs the first `count` of `days`. `None` unless they cover the whole window.
    pub fn new(days: &[ByDay], count: usize, position: usize, today: &[f32; WINDOW]) -> Option<Self> {
        let days = before(days, position);
        let day = |at: usize| f32x8::from_array(days[at]);
        let slow = weighted_sum(&SPEEDS.slow, day);
        if slow.to_array()[0].is_nan() {
            return None;
        }
        let offsets = dot(today, &SPEEDS.slow) - slow;
        let unlikeness = weighted_sum(&SPEEDS.even, |at| (today[at] - day(at) - offsets).abs());
        let slack = 0.02 * dot(today, &SPEEDS.even) + TINY;
        let distances = (unlikeness + 0.5 * offsets.abs() + slack).to_array();

        let nearest = distances.into_iter().take(count).fold(f32::INFINITY, f32::min);
        let likeness = |day: usize| (nearest / distances[day]).max(0.01).powi(3);
        let weights =
            f32x8::from_array(from_fn(|day| if day < count { AGEING.powi(day as i32) * likeness(day) } else { 0.0 }));
        let fast = weighted_sum(&SPEEDS.fast, day);
        Some(Self { weights: weights / weights.reduce_add(), last: day(WINDOW - 1), fast, slow })
    }

    pub fn precedent(&self, then: &ByDay, now: Levels) -> Precedent {
        if then[0].is_nan() {
            return Precedent::UNKNOWN;
        }
        let then = f32x8::from_array(*then);
        // Each day's change counts as a ratio while demand is well above zero, and as a difference near it.
        let continued = |usual: f32x8, now: f32| {
            let damping = 0.1 * (then + now) + TINY;
            now + (then - usual) * ((now + damping) / (usual + damping)).fast_min(f32x8::splat(2.0))
        };
        let [levels, from_last, by_fast, by_slow] = without_extremes([
            then,
            continued(self.last, now.last),
            continued(self.fast, now.fast),
            continued(self.slow, now.slow),
        ]);
        let mean = |values: f32x8| (values * self.weights).reduce_add();
        let deviation = |values: f32x8, from: f32| mean((values - from).abs());

        let ([median, high], [changed]) = (self.quantiles(levels, [0.5, 0.8]), self.quantiles(from_last, [0.5]));
        let distance = (mean(from_last) - now.last).abs();
        Precedent {
            forecasts: [median, mean(levels), changed, mean(from_last), mean(by_fast), mean(by_slow)],
            spreads: [deviation(levels, median), high - median, deviation(from_last, changed), distance],
            high,
        }
    }

    fn quantiles<const N: usize>(&self, values: f32x8, levels: [f32; N]) -> [f32; N] {
        let others = values.to_array();
        let at_or_below = weighted_sum(&self.weights.to_array(), |day| values.simd_ge(others[day]) & f32x8::ONE);
        levels.map(|level| {
            let reaching = at_or_below.simd_ge(level).select(values, f32x8::INFINITY);
            reaching.to_array().into_iter().fold(f32::INFINITY, lower)
        })
    }
}

#[inline]
fn weighted_sum(weights: &[f32], values: impl Fn(usize) -> f32x8) -> f32x8 {
    weights.iter().enumerate().fold(f32x8::ZERO, |sum, (at, &weight)| sum + weight * values(at))
}

/// In each set, the highest and the lowest count as their neighbours, so that no single event shows.
#[inline]
fn without_extremes(sets: [f32x8; 4]) -> [f32x8; 4] {
    let (mut lowest, mut highest) = ([f32x4::INFINITY; 2], [f32x4::NEG_INFINITY; 2]);
    for day in 0..ANALOGUES {
        let values = f32x4::from_array(from_fn(|set| sets[set].as_array()[day]));
        lowest = [lowest[0].fast_min(values), lowest[1].fast_min(lowest[0].fast_max(values))];
        highest = [highest[0].fast_max(values), highest[1].fast_max(highest[0].fast_min(values))];
    }
    let (floors, ceilings) = (lowest[1].to_array(), highest[1].to_array());
    from_fn(|set| sets[set].fast_max(floors[set].into()).fast_min(ceilings[set].into()))
}

/// One instruction, where `f32::min` takes several to handle NaN.
fn lower(left: f32, right: f32) -> f32 {
    if left < right { left } else { right }
}
