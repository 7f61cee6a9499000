//! The past as the models see it.
//!
//! For one origin and one step ahead, a [`Row`] holds *anchors*, each a simple forecast in its own
//! right, and *spreads*, each a guess at the size of the error. Models only weigh them, so a forecast
//! scales with demand and a pulse keeps its edges.
//!
//! Model files store weights for these features by position. A change here needs a new file format.

mod analogues;
mod cycle;
mod frame;
mod past;
mod seasons;
mod weekend;
mod window;

use std::ops::Range;

use jiff::SignedDuration;

use analogues::{ANALOGUE_ANCHORS, ANALOGUE_SPREADS, Analogues, Precedent};
pub use cycle::find_cycle;
pub use frame::Frame;
pub use past::{DAY, Past, WEEK, root};
use seasons::{MEDIANS, PROFILES, Profile};
pub use weekend::{Weekend, find_weekend};
pub use window::dot;
use window::{SPEEDS, before, mean_size, median_of_last, only_on};

use crate::spec::ForecastSettings;

/// How many steps before an origin count as recent.
pub const WINDOW: usize = 64;
/// How far a smoothed profile looks each way.
const SMOOTHING: SignedDuration = SignedDuration::from_mins(24);

/// Keeps a divisor from zero, yet is large enough that products do not become subnormal, and slow.
const TINY: f32 = 1e-9;

const LEVEL_ANCHORS: usize = 8;
const ANCHORS_PER_PROFILE: usize = 4;
/// Among a profile's anchors, the one that adds its change to the present level.
const CHANGE_FROM_FAST: usize = 2;
pub const ANCHORS: usize = LEVEL_ANCHORS + PROFILES * ANCHORS_PER_PROFILE + ANALOGUE_ANCHORS;
const RECENT_SPREADS: usize = 6;
pub const SPREADS: usize = RECENT_SPREADS + ANALOGUE_SPREADS + 4 * MEDIANS.len();
pub const HIGHS: usize = MEDIANS.len() + 2;
/// Positions among the spreads.
pub const NOISE: usize = 1;
pub const WANDER: usize = 2;

/// The profiles whose recent fit is measured.
const WATCHED: [Profile; 6] = [
    Profile::DailyMedian,
    Profile::HourlyMedian,
    Profile::CycleMedian,
    Profile::RecentDays,
    Profile::LikeDays,
    Profile::Weekly,
];
pub const MISFITS: usize = 2 * WATCHED.len();

/// How much history to keep, so that the recent window can be compared with the oldest day.
pub fn retention(settings: &ForecastSettings, step: SignedDuration) -> SignedDuration {
    settings.kept_history() + step * WINDOW as i32 + SMOOTHING.max(step)
}

/// The anchors that this history has too few examples of to learn weights for.
pub fn unlearnable_anchors(past: &Past) -> Vec<usize> {
    use Profile::{DailyMean, DailyMedian, LikeDays, RecentDays, SmoothDaily, SmoothLikeDays, Weekly};
    const HOURS_FOR_DAILY: i64 = 30;
    /// More than a weekend, whose weights may say nothing of a working day.
    const HOURS_FOR_WEEKLY: i64 = 72;

    let hours = |steps: usize| steps as i64 * past.step_seconds() / 3600;
    let has_last_week = |&at: &i64| past.target(at).is_some() && past.target(past.days_before(at, 7)).is_some();
    let mut anchors = Vec::new();
    if hours(past.series().known()) < HOURS_FOR_DAILY {
        let daily = [DailyMedian, DailyMean, RecentDays, LikeDays, SmoothDaily, SmoothLikeDays];
        anchors.extend(daily.into_iter().flat_map(|profile| anchors_of(profile as usize)));
        anchors.extend(ANCHORS - ANALOGUE_ANCHORS..ANCHORS);
    }
    if hours((0..past.len()).filter(has_last_week).count()) < HOURS_FOR_WEEKLY {
        anchors.extend(anchors_of(Weekly as usize));
    }
    anchors
}

fn anchors_of(profile: usize) -> Range<usize> {
    let first = LEVEL_ANCHORS + profile * ANCHORS_PER_PROFILE;
    first..first + ANCHORS_PER_PROFILE
}

/// What features depend on besides the history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// How many steps are forecast.
    pub leads: usize,
    /// The period of a rhythm shorter than a day, in steps.
    pub cycle: Option<usize>,
    /// Where one was found, only days of the same kind go into the daily profiles.
    pub weekend: Option<Weekend>,
}

/// A column's value at the last step, and its averages over the last few and the last few dozen.
#[derive(Clone, Copy)]
struct Levels {
    last: f32,
    fast: f32,
    slow: f32,
}

impl Levels {
    fn of(window: &[f32; WINDOW]) -> Self {
        Self { last: window[WINDOW - 1], fast: dot(window, &SPEEDS.fast), slow: dot(window, &SPEEDS.slow) }
    }
}

/// One moment to forecast from.
pub struct Origin<'a> {
    frame: &'a Frame,
    position: usize,
    demand: Levels,
    profiles: [Levels; PROFILES],
    level_anchors: [f32; LEVEL_ANCHORS],
    analogues: Option<Analogues>,
    recent_spreads: [f32; RECENT_SPREADS],
    /// For each watched profile, how far recent demand was from it, and how far its changes were
    /// from the profile's. NaN for a profile that is not known.
    pub misfits: [f32; MISFITS],
}

/// The features for one step ahead of an origin. An unknown anchor or spread is zero.
#[derive(Clone)]
pub struct Row {
    /// As differences from [`Origin::base`].
    pub anchors: [f32; ANCHORS],
    pub spreads: [f32; SPREADS],
    /// How high demand has gone at this point of other days, hours, cycles and weeks.
    pub highs: [f32; HIGHS],
}

impl Row {
    /// The most that demand usually rises from the origin to this step, by the day, the hour or the cycle.
    pub fn usual_rise(&self) -> f32 {
        let rises = MEDIANS.map(|profile| self.anchors[anchors_of(profile as usize).start + CHANGE_FROM_FAST]);
        rises.into_iter().fold(0.0, f32::max)
    }
}

impl<'a> Origin<'a> {
    /// `step` is the first that may not be seen.
    pub fn new(frame: &'a Frame, step: usize) -> Self {
        let position = frame.position(step);
        let window = before(&frame.demand, position);
        let demand = Levels::of(window);
        let (medium, even) = (dot(window, &SPEEDS.medium), dot(window, &SPEEDS.even));
        let levels = [
            demand.last,
            window[WINDOW - 2],
            dot(window, &SPEEDS.fastest),
            medium,
            demand.slow,
            even,
            median_of_last::<5>(window),
            median_of_last::<15>(window),
        ];

        // Filled-in steps are smooth, and would pass for calm traffic.
        let seen = before(&frame.unseen, position).map(|steps| f32::from(steps == 0));
        let [on_fast, on_medium, on_slow, on_even] =
            [&SPEEDS.fast, &SPEEDS.medium, &SPEEDS.slow, &SPEEDS.even].map(|weights| only_on(&seen, weights));
        let steps = changes(window);
        let mut misfits = [0.0; MISFITS];
        for (misfit, profile) in misfits.as_chunks_mut().0.iter_mut().zip(WATCHED) {
            let profile = before(&frame.profiles[profile as usize], position);
            let departures = std::array::from_fn(|at| window[at] - profile[at]);
            *misfit = [mean_size(&departures, &on_slow), mean_size(&changes(&departures), &on_even)];
        }
        Self {
            frame,
            position,
            demand,
            profiles: std::array::from_fn(|profile| Levels::of(before(&frame.profiles[profile], position))),
            level_anchors: levels.map(|level| level - demand.fast),
            analogues: Analogues::new(&frame.days, frame.day_count, position, window),
            recent_spreads: [
                mean_size(&steps, &on_medium),
                mean_size(&steps, &on_even),
                mean_size(&window.map(|value| value - demand.slow), &on_slow),
                (demand.last - medium).abs(),
                mean_size(&steps, &on_fast),
                // Averaging roots lets one jump count for little.
                dot(&steps.map(|change| change.abs().sqrt()), &on_slow).powi(2),
            ],
            misfits,
        }
    }

    /// The present level, which anchors are measured from.
    pub fn base(&self) -> f32 {
        self.demand.fast
    }

    pub fn window(&self) -> &'a [f32; WINDOW] {
        before(&self.frame.demand, self.position)
    }

    /// For how many seconds demand has been unknown.
    pub fn blind_for(&self) -> f32 {
        self.frame.unseen[self.position - 1] as f32 * self.frame.step_seconds as f32
    }

    pub fn step_minutes(&self) -> f32 {
        self.frame.step_seconds as f32 / 60.0
    }

    pub fn history_days(&self) -> f32 {
        self.frame.history_days
    }

    /// `lead` is zero for the origin's own step.
    pub fn row(&self, lead: usize) -> Row {
        let (at, now) = (self.position + lead, self.demand);
        let mut anchors = [0.0; ANCHORS];
        anchors[..LEVEL_ANCHORS].copy_from_slice(&self.level_anchors);
        for (profile, usual) in self.profiles.iter().enumerate() {
            let then = self.frame.profiles[profile][at];
            // Keeps the ratio near one while both levels are small beside the value it multiplies.
            let damping = 0.1 * then + 0.05 * now.slow + TINY;
            let forecasts: [f32; ANCHORS_PER_PROFILE] = [
                then,
                then - usual.last + now.last,
                then + now.fast - usual.fast,
                then * (now.slow + damping) / (usual.slow + damping),
            ];
            anchors[anchors_of(profile)].copy_from_slice(&forecasts.map(|it| known(it - now.fast)));
        }

        let precedent =
            self.analogues.as_ref().map_or(Precedent::UNKNOWN, |it| it.precedent(&self.frame.days[at], now));
        anchors[ANCHORS - ANALOGUE_ANCHORS..].copy_from_slice(&precedent.forecasts.map(|it| known(it - now.fast)));

        let mut spreads = [0.0; SPREADS];
        let (recent, rest) = spreads.split_at_mut(RECENT_SPREADS);
        let (analogues, seasonal) = rest.split_at_mut(ANALOGUE_SPREADS);
        recent.copy_from_slice(&self.recent_spreads);
        analogues.copy_from_slice(&precedent.spreads.map(known));
        for (season, spreads) in seasonal.as_chunks_mut().0.iter_mut().enumerate() {
            let (scatter, median) = (self.frame.scatter[at][season], MEDIANS[season] as usize);
            let change = self.frame.profiles[median][at] - self.profiles[median].fast;
            *spreads = [scatter.typical, scatter.upward, change.abs(), self.misfits[2 * season + 1]].map(known);
        }
        let profiles = &self.frame.profiles;
        let high = |season: usize| profiles[MEDIANS[season] as usize][at] + self.frame.scatter[at][season].upward;
        let highs = [high(0), high(1), high(2), profiles[Profile::Weekly as usize][at], precedent.high].map(known);
        Row { anchors, spreads, highs }
    }
}

fn changes(window: &[f32; WINDOW]) -> [f32; WINDOW] {
    let mut changes = [0.0; WINDOW];
    for (change, (after, before)) in changes[1..].iter_mut().zip(window[1..].iter().zip(window)) {
        *change = after - before;
    }
    changes
}

fn known(value: f32) -> f32 {
    if value.is_nan() { 0.0 } else { value }
}
