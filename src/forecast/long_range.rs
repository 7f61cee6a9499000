//! Forecasts days to months ahead, by the hour or the day, for planning capacity.
//!
//! The last hour says nothing of next week, so the models for minutes are no use here. A step is forecast as the same
//! step of recent weeks, pulled towards what days of its kind usually do, and the more so the more days differ.

use jiff::{SignedDuration, Timestamp, civil::Weekday};

use super::{Explanation, Forecast, LEVELS, Parts, Quantiles, explanation::mean, features::Past, steps_in};
use crate::{spec::ForecastSettings, units::Series};

const WEEKS_REMEMBERED: usize = 4;
/// Where days differ by this share of their root, last week's step and the usual one count alike.
const EVEN_SCATTER: f64 = 0.2;
/// How far the root of a week's mean is taken to stray in a week, until history shows better. That counts as two weeks.
const USUAL_DRIFT: f64 = 0.02;
const NORMAL_QUANTILES: [f64; 4] = [0.0, 1.282, 1.645, 2.326];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LongRangeError {
    #[error("a forecast beyond two hours needs two days of history at least")]
    TooLittleHistory,
    #[error("the demand has steps of over an hour, so it cannot be forecast by the hour; pass --by day")]
    TooCoarse,
}

pub struct LongRange {
    pub forecast: Forecast,
    pub explanation: Explanation,
    /// Without its gaps.
    pub history: SignedDuration,
}

/// One hour or day.
#[derive(Clone, Copy)]
struct Slot {
    /// Whole weeks from its start to the end of history.
    weeks_ago: usize,
    day: jiff::civil::Date,
    hour: i8,
    is_holiday: bool,
    /// Of demand, at the last week's level.
    root: f64,
}

impl Slot {
    fn at(time: Timestamp, step: SignedDuration, settings: &ForecastSettings) -> Self {
        let middle = settings.time_zone.to_datetime(time + step / 2);
        let hour = if step > HOUR { 0 } else { middle.hour() };
        Self {
            weeks_ago: 0,
            day: middle.date(),
            hour,
            is_holiday: settings.holidays.contains(&middle.date()),
            root: 0.0,
        }
    }

    fn is_weekend(&self) -> bool {
        matches!(self.day.weekday(), Weekday::Saturday | Weekday::Sunday)
    }
}

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// `step` is an hour or a day. Days end where the history does.
pub fn forecast(
    series: &Series,
    settings: &ForecastSettings,
    step: SignedDuration,
) -> Result<LongRange, LongRangeError> {
    if series.step() > step {
        return Err(LongRangeError::TooCoarse);
    }
    let start = if series.step() >= HOUR { series.end() } else { floor_hour(series.end(), settings) };
    let mut slots = slots(series, settings, start, step);
    let history = step * slots.len() as i32;
    if history < 48 * HOUR {
        return Err(LongRangeError::TooLittleHistory);
    }
    let level = Level::fit(&mut slots, step);
    let pattern = Pattern::fit(slots);

    let (mut steps, mut parts) = (Vec::new(), Vec::new());
    for lead in 0..steps_in(settings.horizon, step) {
        let time = start + step * lead as i32;
        let slot = Slot::at(time, step, settings);
        // From the middle of the last week, whose level it is.
        let weeks = (step * lead as i32).div_duration_f64(WEEK) + 0.5;
        let (usual, growth) = (pattern.expected(&slot), level.growth(weeks));
        let scale = growth * usual.midpoint(pattern.level);
        let root = |index: usize| {
            growth * usual + scale * pattern.errors[index].hypot(NORMAL_QUANTILES[index] * level.doubt(weeks))
        };
        let plain = Quantiles::from_roots(std::array::from_fn(|index| root(index) as f32));
        let quantiles = plain.scaled(event_factor(settings, time, step));
        steps.push(quantiles);
        parts.push(Parts {
            trend: plain.p50 - usual * usual,
            events: quantiles.p50 - plain.p50,
            ..pattern.parts(&slot)
        });
    }
    Ok(LongRange {
        forecast: Forecast { start, step, steps },
        explanation: Explanation { parts, weights: None },
        history,
    })
}

fn floor_hour(time: Timestamp, settings: &ForecastSettings) -> Timestamp {
    let local = time.as_second() + i64::from(settings.time_zone.to_offset(time).seconds());
    time - SignedDuration::from_secs(local.rem_euclid(3600))
}

/// Newest first. One that is mostly a gap is left out.
fn slots(series: &Series, settings: &ForecastSettings, end: Timestamp, step: SignedDuration) -> Vec<Slot> {
    let past = Past::new(series, settings);
    let index = |time: Timestamp| time.duration_since(series.start()).as_secs().div_euclid(past.step_seconds());
    let starts = (1..).map(|back| end - step * back);
    let starts = starts.take_while(|start| *start >= series.start() && end.duration_since(*start) <= settings.history);
    let slot = |start: Timestamp| {
        let steps = index(start)..index(start + step);
        let rates: Vec<f64> = steps.clone().filter_map(|at| past.usable(at).rate()).collect();
        let rate = mean(rates.iter().copied()).filter(|_| 2 * rates.len() > steps.count())?;
        let weeks_ago = end.duration_since(start + step).div_duration_f64(WEEK) as usize;
        Some(Slot { weeks_ago, root: rate.sqrt(), ..Slot::at(start, step, settings) })
    };
    starts.filter_map(slot).collect()
}

/// Each event counts for the share of the step that it covers.
fn event_factor(settings: &ForecastSettings, start: Timestamp, step: SignedDuration) -> f64 {
    let factors = settings.events.iter().map(|event| {
        let covered = event.window.end.min(start + step).duration_since(event.window.start.max(start));
        1.0 + (event.factor - 1.0) * covered.div_duration_f64(step).max(0.0)
    });
    factors.product()
}

/// The root of a week's mean, as a random walk with a drift. Both are shares of the last week's, for a week.
struct Level {
    drift: f64,
    drift_error: f64,
    stray: f64,
}

impl Level {
    /// It also brings every whole week to the last one's level.
    fn fit(slots: &mut [Slot], step: SignedDuration) -> Self {
        let mut levels = Vec::new();
        for week in slots.chunk_by_mut(|a, b| a.weeks_ago == b.weeks_ago) {
            let is_whole = 8 * week.len() >= 7 * steps_in(WEEK, step);
            let level = mean(week.iter().filter(|slot| !slot.is_holiday).map(|slot| slot.root));
            levels.extend(level.filter(|level| is_whole && *level > 0.0).map(|level| (week[0].weeks_ago, level)));
            if let Some(((_, latest), (_, own))) = levels.first().zip(levels.last()) {
                for slot in week {
                    slot.root *= latest / own;
                }
            }
        }
        let neighbours = levels.windows(2).filter(|pair| pair[1].0 == pair[0].0 + 1);
        let changes: Vec<f64> = neighbours.map(|pair| (pair[0].1 - pair[1].1) / pair[0].1.max(levels[0].1)).collect();
        let count = changes.len() as f64;
        let slope = mean(changes.iter().copied()).filter(|_| count >= 3.0).unwrap_or(0.0);
        let squares: f64 = changes.iter().map(|change| (change - slope).powi(2)).sum();
        let stray = ((squares + 2.0 * USUAL_DRIFT.powi(2)) / (count + 2.0)).sqrt();
        let drift_error = if count >= 3.0 { stray / count.sqrt() } else { USUAL_DRIFT / 2.0 };
        // A slope counts as far as it stands out from its error.
        let drift = slope * (1.0 - (drift_error / slope.abs().max(f64::MIN_POSITIVE)).powi(2)).max(0.0);
        Self { drift, drift_error, stray }
    }

    fn growth(&self, weeks: f64) -> f64 {
        (1.0 + self.drift * weeks).max(0.0)
    }

    fn doubt(&self, weeks: f64) -> f64 {
        (self.stray * weeks.sqrt()).hypot(self.drift_error * weeks)
    }
}

/// The shape of a week, in roots.
struct Pattern {
    by_hour: [Vec<Slot>; 24],
    level: f64,
    /// The same in requests a second.
    mean_rate: f64,
    trust_in_last_week: f64,
    /// Above the median, as shares of the level at that step.
    errors: [f64; 4],
}

impl Pattern {
    fn fit(mut slots: Vec<Slot>) -> Self {
        let newest = slots[0].weeks_ago;
        slots.retain(|slot| slot.weeks_ago < newest + WEEKS_REMEMBERED || slot.is_holiday);
        let level = mean(slots.iter().map(|slot| slot.root)).unwrap_or(0.0);
        let mean_rate = mean(slots.iter().map(|slot| slot.root.powi(2))).unwrap_or(0.0);
        let by_hour = std::array::from_fn(|hour| slots.iter().copied().filter(|it| it.hour as usize == hour).collect());
        let mut pattern = Self { by_hour, level, mean_rate, trust_in_last_week: 0.0, errors: [0.0; 4] };

        let scatter = mean(pattern.errors_on(&slots).into_iter().map(f64::abs)).unwrap_or(0.0);
        pattern.trust_in_last_week = EVEN_SCATTER / (EVEN_SCATTER + scatter);
        let errors = pattern.errors_on(&slots);
        let spread = mean(errors.iter().map(|error| error * error)).unwrap_or(0.0).sqrt();
        pattern.errors =
            std::array::from_fn(|index| match errors.get((LEVELS[index] * errors.len() as f64) as usize) {
                _ if index == 0 => 0.0,
                Some(error) if (1.0 - LEVELS[index]) * errors.len() as f64 >= 2.0 => error.max(0.0),
                // Too few errors show no tail.
                _ => (NORMAL_QUANTILES[index] * spread).max(errors.last().copied().unwrap_or(0.0)),
            });
        pattern
    }

    /// Of each day's forecast from the other days, in rising order.
    fn errors_on(&self, slots: &[Slot]) -> Vec<f64> {
        let error = |slot: &Slot| {
            let expected = self.without_its_day(slot)?;
            Some((slot.root - expected) / expected.midpoint(self.level)).filter(|error| error.is_finite())
        };
        let mut errors: Vec<f64> = slots.iter().filter_map(error).collect();
        errors.sort_by(f64::total_cmp);
        errors
    }

    fn expected(&self, slot: &Slot) -> f64 {
        self.without_its_day(slot).unwrap_or(self.level)
    }

    fn without_its_day(&self, slot: &Slot) -> Option<f64> {
        let roots = |is_like: &dyn Fn(&Slot) -> bool| -> Vec<f64> {
            let others = self.by_hour[slot.hour as usize].iter().filter(|other| other.day != slot.day);
            others.filter(|other| is_like(other)).map(|other| other.root).collect()
        };
        if let Some(like_holidays) = slot.is_holiday.then(|| median(roots(&|it| it.is_holiday))).flatten() {
            return Some(like_holidays);
        }
        let is_off = slot.is_holiday || slot.is_weekend();
        // All days together get one vote, so that two weekend days can outvote an event on one of them.
        let mut votes = roots(&|it| !it.is_holiday && it.is_weekend() == is_off);
        votes.push(median(roots(&|it| !it.is_holiday))?);
        let usual = median(votes)?;
        let same_day = roots(&|it| !it.is_holiday && !slot.is_holiday && it.day.weekday() == slot.day.weekday());
        Some(median(same_day).map_or(usual, |own| usual + self.trust_in_last_week * (own - usual)))
    }

    fn parts(&self, slot: &Slot) -> Parts {
        let ordinary = self.by_hour[slot.hour as usize].iter().filter(|it| !it.is_holiday);
        let on_any_day = mean(ordinary.map(|it| it.root.powi(2))).unwrap_or(self.mean_rate);
        let on_this_day = self.expected(&Slot { is_holiday: false, ..*slot }).powi(2);
        Parts {
            level: self.mean_rate,
            daily: on_any_day - self.mean_rate,
            weekly: on_this_day - on_any_day,
            holiday: self.expected(slot).powi(2) - on_this_day,
            ..Parts::default()
        }
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}
