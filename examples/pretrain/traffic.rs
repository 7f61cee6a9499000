//! Made-up demand of every kind that a service might see: people, machines and accidents.
//!
//! Each part is drawn over a wide range and left out at times, so that the network learns to tell
//! from a series which kind it is. All work in requests a minute, one value for each minute.

use std::f64::consts::TAU;

use foresail::internal::units::Series;
use jiff::{SignedDuration, Timestamp};

use crate::chance::Chance;

const DAY: usize = 1440;
const FIRST_MONDAY: i64 = 4 * 86_400;

pub fn invent(chance: &mut Chance, steps: usize, step: usize) -> Series {
    let minutes = steps * step;
    let clock = Clock { first: chance.between(0.0, 7.0 * 24.0) as usize * 60 };
    let level = if chance.happens(0.15) { chance.scale(0.1, 10.0) } else { chance.scale(10.0, 30_000.0) };
    let mut demand = vec![level; minutes];
    if chance.happens(0.85) {
        follow_the_day(chance, &mut demand, clock);
    }
    let machine_driven = chance.happens(0.18);
    if machine_driven {
        let mut jobs = vec![0.0; minutes];
        let shape = if chance.happens(0.5) { demand.clone() } else { vec![level; minutes] };
        (0..chance.pick(&[1, 1, 2, 3])).for_each(|_| add_job(chance, &mut jobs, &shape, 1.0, clock));
        let background = chance.perhaps(0.5, 0.003, 0.5);
        demand.iter_mut().zip(jobs).for_each(|(demand, job)| *demand = *demand * background + job);
    } else if chance.happens(0.35) {
        let shape = if chance.happens(0.6) { demand.clone() } else { vec![level; minutes] };
        let size = chance.scale(0.03, 2.0);
        (0..chance.pick(&[1, 1, 2, 3])).for_each(|_| add_job(chance, &mut demand, &shape, size, clock));
    }
    if !machine_driven || chance.happens(0.5) {
        wander(chance, &mut demand);
    }
    shift_levels(chance, &mut demand);
    add_bursts(chance, &mut demand);
    add_dips(chance, &mut demand);

    let counts = count(chance, &demand, machine_driven);
    let mut rates: Vec<_> = counts.chunks(step).map(|it| Some(it.iter().sum::<f64>() / (60 * step) as f64)).collect();
    lose_readings(chance, &mut rates, step);
    let start = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(FIRST_MONDAY + 60 * clock.first as i64);
    Series::new(start, SignedDuration::from_mins(step as i64), rates)
}

/// Counts minutes from a Monday's midnight.
#[derive(Clone, Copy)]
struct Clock {
    first: usize,
}

impl Clock {
    fn is_weekend(self, minute: usize) -> bool {
        (self.first + minute) / DAY % 7 >= 5
    }
}

/// One day's shape, with a mean of one.
fn daily_shape(chance: &mut Chance) -> Vec<f64> {
    let mut logs = vec![0.0; DAY];
    let (swing, decay) = (chance.scale(0.08, 1.6), chance.between(0.9, 2.2));
    for harmonic in 1..=chance.pick(&[2, 4, 8, 16]) {
        let size = swing * f64::from(harmonic).powf(-decay) * chance.between(0.4, 1.3);
        let phase = chance.between(0.0, TAU);
        for (minute, log) in logs.iter_mut().enumerate() {
            *log += size * (f64::from(harmonic) * TAU * minute as f64 / DAY as f64 + phase).sin();
        }
    }
    // Office hours, lunch breaks and evening rushes.
    for _ in 0..chance.pick(&[0, 0, 1, 2, 3]) {
        let (opens, length) = (chance.between(0.0, 1440.0) as usize, chance.scale(30.0, 700.0));
        let (rise, fall, height) =
            (chance.scale(2.0, 50.0), chance.scale(6.0, 70.0), swing * chance.between(-0.8, 2.0));
        for minute in 0..DAY {
            let since = minute as f64 - 300.0;
            logs[(opens + minute) % DAY] +=
                height / (1.0 + (-since / rise).exp()) / (1.0 + ((since - length) / fall).exp());
        }
    }
    let saturates = chance.happens(0.4);
    let shape: Vec<f64> =
        logs.iter().map(|log| if saturates { 1.0 / (1.0 + (-2.0 * log).exp()) } else { log.exp() }).collect();
    let mean = shape.iter().sum::<f64>() / DAY as f64;
    shape.iter().map(|value| value / mean).collect()
}

fn follow_the_day(chance: &mut Chance, demand: &mut [f64], clock: Clock) {
    let shape = daily_shape(chance);
    let weekend_shape = if chance.happens(0.2) { daily_shape(chance) } else { shape.clone() };
    let weekend = if chance.happens(0.55) { chance.scale(0.08, 1.3) } else { 1.0 };
    let trough = shape.iter().copied().fold(f64::INFINITY, f64::min);
    let night = shape.iter().position(|&value| value <= trough).unwrap_or(0);
    let (heights, holidays) = (chance.scale(0.02, 0.35), chance.perhaps(0.3, 0.03, 0.3));
    let lateness = drift(chance, demand.len(), 600.0, 2);
    let unpunctual = chance.perhaps(0.7, 2.0, 30.0);

    // Days change character overnight, when it shows least.
    let (mut height, mut resting, mut eased) = (1.0, 0.0, None::<(f64, f64)>);
    for (minute, demand) in demand.iter_mut().enumerate() {
        if minute == 0 || (clock.first + minute) % DAY == night {
            let rests = clock.is_weekend(minute + if minute == 0 { 0 } else { DAY / 2 }) || chance.happens(holidays);
            (height, resting) = (chance.factor(heights) * if rests { weekend } else { 1.0 }, f64::from(rests));
        }
        let (height_now, resting_now) = eased.get_or_insert((height, resting));
        *height_now += (height - *height_now) / 90.0;
        *resting_now += (resting - *resting_now) / 90.0;
        let at = ((clock.first + minute + DAY) as f64 + unpunctual * lateness[minute]) as usize % DAY;
        let usual = shape[at] + *resting_now * (weekend_shape[at] - shape[at]);
        *demand *= 0.7 * trough + (usual - 0.7 * trough).max(0.0) * *height_now;
    }
}

/// Noise of unit variance that forgets in about `memory` minutes. Each further pass makes it smoother.
fn drift(chance: &mut Chance, minutes: usize, memory: f64, passes: usize) -> Vec<f64> {
    let kept = (-1.0 / memory).exp();
    let (mut rough, mut smooth) = (chance.normal(), 0.0);
    let jumpy = chance.perhaps(0.4, 0.003, 0.1);
    let next = |minute: usize| {
        let shock =
            if chance.happens(jumpy) { (0.6 / jumpy).sqrt() } else { (1.0 - 0.6 * f64::from(jumpy > 0.0)).sqrt() };
        rough = kept * rough + (1.0 - kept * kept).sqrt() * shock * chance.normal();
        smooth += (rough - smooth) / if passes > 1 && minute > 0 { 1.0 + memory / 3.0 } else { 1.0 };
        smooth
    };
    (0..minutes).map(next).collect()
}

fn wander(chance: &mut Chance, demand: &mut [f64]) {
    let minutes = demand.len();
    let (mood_memory, moodiness) = (chance.scale(30.0, 1000.0), chance.perhaps(0.65, 0.15, 0.7));
    let mood = drift(chance, minutes, mood_memory, 1);
    let unrest = chance.scale(0.015, 0.25);
    for (probability, shortest, longest) in [(0.55, 0.7, 8.0), (0.75, 8.0, 90.0), (0.85, 90.0, 3000.0)] {
        if chance.happens(probability) {
            let (memory, passes) = (chance.scale(shortest, longest), chance.pick(&[1, 1, 2]));
            let size = (unrest * chance.factor(0.5) * (memory / 10.0).powf(0.17)).min(0.7);
            let moodiness = if memory < 90.0 { moodiness } else { 0.0 };
            for ((demand, noise), mood) in demand.iter_mut().zip(drift(chance, minutes, memory, passes)).zip(&mood) {
                *demand *= (size * noise * (moodiness * mood).exp()).clamp(-3.0, 2.5).exp();
            }
        }
    }
}

/// Work on a timetable, in proportion to `shape`.
fn add_job(chance: &mut Chance, demand: &mut [f64], shape: &[f64], size: f64, clock: Clock) {
    let usual = chance.pick(&[2, 5, 5, 10, 15, 15, 20, 30, 30, 60, 60, 60, 60, 120, 180, 240, 360, 720, DAY, DAY, DAY]);
    let period = if chance.happens(0.12) { chance.scale(3.0, 400.0) as usize } else { usual };
    let length = chance.scale(0.7, 0.6 * period as f64);
    let (offset, size) = (chance.between(0.0, period as f64) as usize, size * chance.scale(0.4, 3.0));
    let (jitter, uneven) = (chance.perhaps(0.3, 0.3, 1.0 + period as f64 / 50.0), chance.perhaps(0.7, 0.03, 0.8));
    let (skips, overruns) = (chance.perhaps(0.25, 0.01, 0.3), chance.perhaps(0.35, 0.03, 0.4));
    let (tails_off, weekdays_only) = (chance.happens(0.4), chance.happens(if period == DAY { 0.4 } else { 0.1 }));
    let turn_spread = chance.perhaps(0.55, 0.15, 1.2);
    let turns = (chance.pick(&[60, DAY]) / period).max(1);
    let turns: Vec<_> = (0..turns).map(|_| chance.factor(turn_spread)).collect();
    // Some jobs meet more work by running longer, at a pace that changes when their workers do.
    let stretches = chance.happens(0.4);
    let mut pace = vec![1.0; demand.len()];
    shift_levels(chance, &mut pace);
    let mean_shape = shape.iter().sum::<f64>() / shape.len() as f64;
    let switch = chance.between(0.0, demand.len() as f64) as usize;
    let (all, before, after) = (0..demand.len(), 0..switch, switch..demand.len());
    let active = if chance.happens(0.85) {
        all
    } else if chance.happens(0.5) {
        before
    } else {
        after
    };

    for (turn, due) in (offset..demand.len()).step_by(period).enumerate() {
        if !active.contains(&due) || chance.happens(skips) || (weekdays_only && clock.is_weekend(due)) {
            continue;
        }
        let start = (due as f64 + jitter * chance.normal()).round() as usize;
        let work = turns[turn % turns.len()] * chance.factor(uneven);
        let stretch = if stretches { (work * shape[due] / mean_shape / pace[due]).clamp(0.05, 6.0) } else { 1.0 };
        let (height, length) = (size * work / stretch, length * stretch * chance.factor(overruns));
        let span = if tails_off { 3.0 * length } else { length }.min(3.0 * period as f64).ceil() as usize;
        for (since, (demand, shape)) in demand.iter_mut().zip(shape).skip(start).take(span).enumerate() {
            *demand += height * shape * if tails_off { (-1.5 * since as f64 / length).exp() } else { 1.0 };
        }
    }
}

/// Customers come and go, and traffic is moved between clusters.
fn shift_levels(chance: &mut Chance, demand: &mut [f64]) {
    let (per_day, size) = (chance.perhaps(0.4, 0.2, 15.0), chance.scale(0.06, 0.7));
    let (moments, easing) = (chance.moments(per_day, demand.len()), 1.0 + chance.perhaps(0.5, 1.0, 15.0));
    let (mut goal, mut log) = (0.0, 0.0);
    for (minute, demand) in demand.iter_mut().enumerate() {
        if moments.binary_search(&minute).is_ok() {
            goal = 0.6 * goal + size * chance.normal();
        }
        log += (goal - log) / easing;
        *demand *= f64::exp(log);
    }
}

/// News, retries and batch uploads.
fn add_bursts(chance: &mut Chance, demand: &mut [f64]) {
    for _ in 0..chance.pick(&[0, 1, 1, 2]) {
        let (length, size) = (chance.scale(0.5, 60.0), chance.scale(0.08, 1.5));
        let (per_day, flat) = (chance.scale(0.2, 60.0 / length.sqrt()), chance.happens(0.3));
        let rise = chance.perhaps(0.5, 0.05, 0.8);
        for start in chance.moments(per_day, demand.len()) {
            let (height, length) = (demand[start] * (size * chance.factor(0.9)).min(15.0), length * chance.factor(0.6));
            let span = if flat { length } else { 5.0 * length }.ceil() as usize;
            for (since, demand) in demand[start..].iter_mut().take(span).enumerate() {
                let fading = if flat { 1.0 } else { (-(since as f64) / length).exp() };
                *demand += height * fading * (1.0 - (-(since as f64 + 1.0) / (rise * length)).exp());
            }
        }
    }
}

/// Outages upstream.
fn add_dips(chance: &mut Chance, demand: &mut [f64]) {
    let (per_day, length) = (chance.perhaps(0.35, 0.15, 4.0), chance.scale(1.0, 60.0));
    for start in chance.moments(per_day, demand.len()) {
        let (left, span) = (chance.between(-0.2, 0.9).max(0.0), (length * chance.factor(0.7)).ceil() as usize);
        demand[start..].iter_mut().take(span).for_each(|demand| *demand *= left);
    }
}

/// Requests come singly, in clumps, or like clockwork.
fn count(chance: &mut Chance, demand: &[f64], machine_driven: bool) -> Vec<f64> {
    let mean = demand.iter().sum::<f64>() / demand.len() as f64;
    let clockwork = chance.happens(if machine_driven { 0.4 } else { 0.03 });
    let clump = mean * chance.perhaps(0.5, 0.002, 3.0);
    let scatter = chance.perhaps(0.4, 0.01, 0.4);
    let counted = |&expected: &f64| {
        if clockwork {
            return (expected * chance.factor(scatter / 3.0)).round();
        }
        let clumped = if clump > 0.0 { clump * chance.gamma(expected / clump) } else { expected };
        let expected = clumped * chance.factor(scatter);
        chance.poisson(expected)
    };
    demand.iter().map(counted).collect()
}

/// Monitoring fails, and the steps on either side of the gap are often only partly counted.
fn lose_readings(chance: &mut Chance, rates: &mut [Option<f64>], step: usize) {
    let per_day = chance.perhaps(0.2, 0.2, 2.0);
    for start in chance.moments(per_day, rates.len() * step).into_iter().map(|minute| minute / step) {
        let end = (start + 1 + chance.scale(2.0, 300.0) as usize / step).min(rates.len() - 1);
        for edge in [start, end] {
            rates[edge] = rates[edge].map(|rate| rate * chance.between(0.0, 2.0).min(1.0));
        }
        rates.iter_mut().take(end).skip(start + 1).for_each(|rate| *rate = None);
    }
}
