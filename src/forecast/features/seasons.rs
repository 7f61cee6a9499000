//! What earlier days, weeks, hours and cycles did at the same point as one step.

use super::analogues::{ANALOGUES, ByDay};
use super::past::{DAY, Past, WEEK, root};
use super::weekend::Weekend;
use crate::units::Sample;

/// One way of telling from the season where demand should be.
#[derive(Clone, Copy)]
pub enum Profile {
    DailyMedian,
    DailyMean,
    /// The last three days, which take up a new schedule before the others do.
    RecentDays,
    /// Working days for a working day, weekends for a weekend.
    LikeDays,
    Weekly,
    HourlyMedian,
    HourlyMean,
    RecentHours,
    CycleMedian,
    CycleMean,
    SmoothDaily,
    SmoothLikeDays,
}

pub const PROFILES: usize = Profile::SmoothLikeDays as usize + 1;
/// The daily, hourly and cycle medians, in the order of [`Season::scatter`].
pub const MEDIANS: [Profile; 3] = [Profile::DailyMedian, Profile::HourlyMedian, Profile::CycleMedian];

pub const DAYS: usize = 14;
const WEEKS: usize = 8;
const HOURS: usize = 48;
/// The hourly median looks less far back than the mean, since sorting is what a forecast spends most on.
const HOURS_RANKED: usize = 16;
const CYCLES: usize = 9;
const RECENT: usize = 3;

/// Every profile at one step. NaN where history has nothing to say.
#[derive(Clone, Copy)]
pub struct Season {
    pub profiles: [f32; PROFILES],
    /// How much days, hours and cycles differed among themselves.
    pub scatter: [Scatter; 3],
    /// Each earlier day by itself, the latest first. The median stands in for a day that is unknown.
    pub days: ByDay,
}

#[derive(Clone, Copy)]
pub struct Scatter {
    /// Mean distance from the median.
    pub typical: f32,
    /// From the median up to a value that was reached more than once.
    pub upward: f32,
}

/// Finds the steps that resemble a given one.
pub struct Lags<'a> {
    pub past: &'a Past<'a>,
    /// No lag is shorter than this, so that a profile is known for the whole horizon.
    pub leads: i64,
    pub cycle: Option<i64>,
    pub weekend: Option<Weekend>,
    /// How many other days to consult.
    pub days: i64,
    /// Lets the first days of a training set borrow later ones. Otherwise their profiles would be
    /// noisier than any met in use, and the fit would learn to distrust them all.
    pub borrow_later_days: bool,
}

impl Lags<'_> {
    pub fn season(&self, at: i64) -> Season {
        let mut season = self.days(at);
        let step = self.past.step_seconds();
        let hour = (3600 % step == 0 && step < 3600).then_some(3600 / step);

        let mut hours = self.repeats::<HOURS>(at, hour);
        season.profiles[Profile::HourlyMean as usize] = mean(hours.values());
        hours.len = hours.len.min(HOURS_RANKED);
        (season.profiles[Profile::HourlyMedian as usize], _, season.scatter[1]) = hours.summary();

        hours.len = hours.len.min(RECENT);
        season.profiles[Profile::RecentHours as usize] = hours.summary().0;

        let (median, mean, scatter) = self.repeats::<CYCLES>(at, self.cycle).summary();
        season.profiles[Profile::CycleMedian as usize] = median;
        season.profiles[Profile::CycleMean as usize] = mean;
        season.scatter[2] = scatter;
        season
    }

    /// The part of [`Self::season`] that comes from other days.
    pub fn days(&self, at: i64) -> Season {
        self.holiday(at).unwrap_or_else(|| self.ordinary_day(at))
    }

    /// `None` on other days, and where history has nothing like it.
    fn holiday(&self, at: i64) -> Option<Season> {
        let sources = self.past.is_holiday(at).then(|| self.past.like_a_holiday(at, self.weekend))?;
        let mut pool = Pool::<DAYS>::new();
        let in_time = sources.into_iter().filter(|source| (at - source).abs() >= self.leads);
        in_time.take(DAYS).for_each(|source| pool.push(self.past.usable(source)));
        let (median, mean, scatter) = (pool.len > 0).then(|| pool.summary())?;
        let mut season = Season { profiles: [f32::NAN; PROFILES], scatter: [scatter; 3], days: [median; ANALOGUES] };
        for (profile, value) in [
            (Profile::DailyMedian, median),
            (Profile::DailyMean, mean),
            (Profile::RecentDays, median),
            (Profile::LikeDays, mean),
            (Profile::Weekly, median),
        ] {
            season.profiles[profile as usize] = value;
        }
        Some(season)
    }

    fn ordinary_day(&self, at: i64) -> Season {
        let (mut all, mut like, mut unlike) = (Pool::<DAYS>::new(), Pool::<DAYS>::new(), Pool::<DAYS>::new());
        let weekend = self.weekend.unwrap_or(Weekend::SATURDAY_AND_SUNDAY);
        let second_of_week = self.past.second_of_week(at);
        let (mut samples, mut like_samples) = ([Sample::Missing; DAYS], [Sample::Missing; DAYS]);
        for (slot, days) in (1..=self.days).enumerate() {
            let (mut days, mut source) = (days, self.past.days_before(at, days));
            if source < 0 && self.borrow_later_days {
                days -= self.days + 1;
                source = self.past.days_before(at, days);
            }
            let sample = self.known_in_time(at, source);
            samples[slot] = sample;
            all.push(sample);
            if weekend.contains(second_of_week - days * DAY) == weekend.contains(second_of_week) {
                like_samples[slot] = sample;
                like.push(sample);
            } else {
                unlike.push(sample);
            }
        }
        // Where weekends keep their own timetable, the other kind of day is no precedent.
        if self.weekend.is_some() && like.len > 0 {
            // Two days cannot outvote an event on one of them, so the other days get one vote. A single
            // day may deny a rise but not foretell one, except in training, which rarely has a second.
            let votes_short = like.len == 2 || (like.len == 1 && !self.borrow_later_days);
            if votes_short && unlike.len > 0 {
                like.push_root(unlike.summary().0);
                if like.len == 2 {
                    like.push_root(0.0);
                }
            }
            (all, samples) = (like, like_samples);
        }

        let mut weeks = Pool::<WEEKS>::new();
        let history_weeks = (self.past.len() + self.leads) * self.past.step_seconds() / WEEK;
        for week in 1..=history_weeks.min(WEEKS as i64) {
            weeks.push(self.known_in_time(at, self.past.days_before(at, 7 * week)));
        }

        let mut recent = all;
        recent.len = recent.len.min(RECENT);
        let (median, mean, scatter) = all.summary();
        let like_days = if like.len < 2 { mean } else { like.summary().1 };

        let days = std::array::from_fn(|day| match samples[day] {
            Sample::Measured(rate) => root(rate),
            Sample::AtLeast(rate) => root(rate).max(median),
            Sample::Missing => median,
        });

        let mut season = Season { profiles: [f32::NAN; PROFILES], scatter: [scatter; 3], days };
        season.profiles[Profile::DailyMedian as usize] = median;
        season.profiles[Profile::DailyMean as usize] = mean;
        season.profiles[Profile::RecentDays as usize] = recent.summary().0;
        season.profiles[Profile::LikeDays as usize] = like_days;
        season.profiles[Profile::Weekly as usize] = weeks.summary().0;
        season
    }

    fn known_in_time(&self, at: i64, source: i64) -> Sample {
        if (at - source).abs() >= self.leads { self.past.ordinary(source) } else { Sample::Missing }
    }

    fn repeats<const N: usize>(&self, at: i64, period: Option<i64>) -> Pool<N> {
        let mut pool = Pool::new();
        if let Some(period) = period {
            let nearest = (self.leads + period - 1) / period;
            (nearest..nearest + N as i64).for_each(|repeat| pool.push(self.past.usable(at - repeat * period)));
        }
        pool
    }
}

/// Roots from comparable steps, nearest first.
#[derive(Clone, Copy)]
struct Pool<const N: usize> {
    roots: [f32; N],
    bounded: [bool; N],
    len: usize,
}

impl<const N: usize> Pool<N> {
    fn new() -> Self {
        Self { roots: [0.0; N], bounded: [false; N], len: 0 }
    }

    fn push(&mut self, sample: Sample) {
        if let Some(rate) = sample.rate() {
            self.roots[self.len] = root(rate);
            self.bounded[self.len] = matches!(sample, Sample::AtLeast(_));
            self.len += 1;
        }
    }

    fn push_root(&mut self, root: f32) {
        self.roots[self.len] = root;
        self.len += 1;
    }

    /// A lower bound counts as what was usual when demand was measured, unless it is higher.
    fn values(&mut self) -> &mut [f32] {
        let (roots, bounded) = (&mut self.roots[..self.len], &self.bounded[..self.len]);
        if bounded.contains(&true) {
            let measured = || roots.iter().zip(bounded).filter(|(_, bounded)| !**bounded).map(|(root, _)| root);
            let usual = measured().sum::<f32>() / measured().count().max(1) as f32;
            roots.iter_mut().zip(bounded).filter(|(_, bounded)| **bounded).for_each(|(it, _)| *it = it.max(usual));
        }
        roots
    }

    /// Median, mean and scatter. The highest and the lowest value count as their neighbours, so that
    /// no single event shows in any of the three.
    fn summary(mut self) -> (f32, f32, Scatter) {
        let values = self.values();
        let count = values.len();
        if count == 0 {
            return (f32::NAN, f32::NAN, Scatter { typical: f32::NAN, upward: f32::NAN });
        }
        // Roots are not negative, so their bits sort as they do.
        values.sort_unstable_by_key(|root| root.to_bits());
        if count >= 3 {
            (values[0], values[count - 1]) = (values[1], values[count - 2]);
        }
        let median = values[(count - 1) / 2].midpoint(values[count / 2]);
        let typical = values.iter().map(|value| (value - median).abs()).sum::<f32>() / count as f32;
        (median, mean(values), Scatter { typical, upward: values[count - 1] - median })
    }
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}
