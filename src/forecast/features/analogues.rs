//! Earlier days, weighed by how much their last hour looked like today's.
//!
//! This tells a holiday from a working day, and one regime from another, with no calendar.

use std::array::from_fn;

use super::window::{SPEEDS, Weights, before, dot};
use super::{Levels, TINY, WINDOW};

/// How much less each older day is trusted, other things being equal.
const AGEING: f32 = 0.87;

pub const ANALOGUES: usize = 8;
pub const ANALOGUE_ANCHORS: usize = 6;
pub const ANALOGUE_SPREADS: usize = 4;

/// A value for each earlier day, the latest first. Work on these has no branches, so it vectorises.
pub type ByDay = [f32; ANALOGUES];

pub struct Analogues {
    /// They sum to one.
    weights: ByDay,
    last: ByDay,
    fast: ByDay,
    slow: ByDay,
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
        let average = |weights: &Weights| weighted_sum(weights, |at| days[at]);
        let (slow, slow_today) = (average(&SPEEDS.slow), dot(today, &SPEEDS.slow));
        if slow[0].is_nan() {
            return None;
        }
        let offsets = slow.map(|then| slow_today - then);
        let unlikeness =
            weighted_sum(&SPEEDS.even, |at| from_fn(|day| (today[at] - days[at][day] - offsets[day]).abs()));
        let slack = 0.02 * dot(today, &SPEEDS.even) + TINY;
        let distances: ByDay = from_fn(|day| unlikeness[day] + 0.5 * offsets[day].abs() + slack);

        let nearest = distances.into_iter().take(count).fold(f32::INFINITY, f32::min);
        let likeness = |day: usize| (nearest / distances[day]).max(0.01).powi(3);
        let weights: ByDay = from_fn(|day| if day < count { AGEING.powi(day as i32) * likeness(day) } else { 0.0 });
        let total: f32 = weights.iter().sum();
        Some(Self { weights: weights.map(|it| it / total), last: days[WINDOW - 1], fast: average(&SPEEDS.fast), slow })
    }

    pub fn precedent(&self, then: &ByDay, now: Levels) -> Precedent {
        if then[0].is_nan() {
            return Precedent::UNKNOWN;
        }
        // Each day's change counts as a ratio while demand is well above zero, and as a difference near it.
        let continued = |usual: &ByDay, now: f32| {
            without_extremes(from_fn(|day| {
                let damping = 0.1 * (then[day] + now) + TINY;
                now + (then[day] - usual[day]) * ((now + damping) / (usual[day] + damping)).min(2.0)
            }))
        };
        let mean = |values: &ByDay| dot(values, &self.weights);
        let deviation = |values: &ByDay, from: f32| mean(&from_fn(|day| (values[day] - from).abs()));

        let (levels, from_last) = (without_extremes(*then), continued(&self.last, now.last));
        let ([median, high], [changed]) = (self.quantiles(&levels, [0.5, 0.8]), self.quantiles(&from_last, [0.5]));
        let (by_fast, by_slow) = (continued(&self.fast, now.fast), continued(&self.slow, now.slow));
        let distance = (mean(&from_last) - now.last).abs();
        Precedent {
            forecasts: [median, mean(&levels), changed, mean(&from_last), mean(&by_fast), mean(&by_slow)],
            spreads: [deviation(&levels, median), high - median, deviation(&from_last, changed), distance],
            high,
        }
    }

    fn quantiles<const N: usize>(&self, values: &ByDay, levels: [f32; N]) -> [f32; N] {
        let at_or_below = weighted_sum(&self.weights, |other| from_fn(|day| f32::from(values[other] <= values[day])));
        levels.map(|level| {
            let reaching: ByDay = from_fn(|day| if at_or_below[day] >= level { values[day] } else { f32::INFINITY });
            reaching.into_iter().fold(f32::INFINITY, lower)
        })
    }
}

#[inline]
fn weighted_sum(weights: &[f32], values: impl Fn(usize) -> ByDay) -> ByDay {
    let mut sums = [0.0; ANALOGUES];
    for (at, weight) in weights.iter().enumerate() {
        sums.iter_mut().zip(values(at)).for_each(|(sum, value)| *sum += weight * value);
    }
    sums
}

/// The highest and the lowest count as their neighbours, so that no single event shows.
#[inline]
fn without_extremes(values: ByDay) -> ByDay {
    let (mut lowest, mut highest) = ([f32::INFINITY; 2], [f32::NEG_INFINITY; 2]);
    for value in values {
        lowest = [lower(lowest[0], value), lower(lowest[1], higher(lowest[0], value))];
        highest = [higher(highest[0], value), higher(highest[1], lower(highest[0], value))];
    }
    from_fn(|day| lower(higher(values[day], lowest[1]), highest[1]))
}

/// One instruction, where `f32::min` takes several to handle NaN.
fn lower(left: f32, right: f32) -> f32 {
    if left < right { left } else { right }
}

fn higher(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}
