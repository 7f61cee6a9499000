//! Made-up traffic, for the demo and the drill.

use std::f64::consts::TAU;

use jiff::Timestamp;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::Scenario;
use crate::units::{MINUTE, Series};

/// Tuesday 6 January 2026, so that the eighth day is a working day.
const START: Timestamp = Timestamp::constant(1_767_657_600, 0);
const DAY: usize = 1440;

/// The demo's traffic: a week of [`office_hours`] to learn from, and the next day to run.
pub fn demo_day(seed: u64) -> Scenario {
    const HISTORY_DAYS: usize = 7;
    const PEAK_REQUESTS_PER_SECOND: f64 = 24.0;
    let trace = office_hours(HISTORY_DAYS + 1, PEAK_REQUESTS_PER_SECOND, seed);
    let last_day = trace.time_at(HISTORY_DAYS * DAY);
    Scenario::from_trace(&trace.into(), Some(last_day), None).expect("a day is long enough").with_drawn_history(seed)
}

/// A service used in office hours, peaking near `peak` requests a second: a daily wave, a step at
/// 09:00, a batch job at 02:00, quiet weekends, drift, and each day, at a random time, a surge of 30%
/// that takes 20 minutes to build.
pub fn office_hours(days: usize, peak: f64, seed: u64) -> Series {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let surges: Vec<f64> = (0..days).map(|_| random.random_range(5.0..22.0)).collect();
    let rates = drift(0.04, random).take(days * DAY).enumerate().map(|(minute, drift)| {
        let (day, hour) = (minute / DAY, (minute % DAY) as f64 / 60.0);
        let plateau = |from: f64, to: f64, ramp: f64| ((hour - from).min(to - hour) / ramp).clamp(0.0, 1.0);
        let wave = 0.32 + 0.2 * (TAU * (hour - 15.0) / 24.0).cos();
        let office = 0.45 * (plateau(9.0, 12.4, 0.1) + plateau(13.5, 18.0, 0.15)) + 0.15 * plateau(12.3, 13.65, 0.15);
        let working = if matches!(day % 7, 4 | 5) { 0.6 } else { 1.0 };
        let surge = 1.0 + 0.3 * plateau(surges[day], surges[day] + 1.0, 0.33);
        Some(peak * (wave + working * office + 0.25 * plateau(2.0, 3.0, 0.05)) * surge * drift)
    });
    Series::new(START, MINUTE, rates)
}

/// `rate` requests a second, give or take a little drift.
pub fn steady(minutes: usize, rate: f64, seed: u64) -> Series {
    Series::new(START, MINUTE, drift(0.02, Pcg64Mcg::seed_from_u64(seed)).take(minutes).map(|drift| Some(rate * drift)))
}

/// Factors near one with this spread, which forget their past in about half an hour.
fn drift(spread: f64, mut random: Pcg64Mcg) -> impl Iterator<Item = f64> {
    const MEMORY: f64 = 0.97;
    let mut level = 0.0;
    std::iter::repeat_with(move || {
        level = MEMORY * level + spread * (1.0 - MEMORY * MEMORY).sqrt() * random.sample::<f64, _>(StandardNormal);
        f64::exp(level)
    })
}
