//! The use that is expected of one type of GPU in the months to come.

use std::collections::BTreeMap;

use super::{
    Basis, DAYS_TO_TRUST, DailyUse, Grid, LoadCurve, ProjectedUse, Projection,
    trend::{self, Day, Trend},
};
use crate::units::Gpus;

pub(super) const DAYS_A_MONTH: f64 = 365.0 / 12.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    Expected,
    /// What is bought must pay on this one, since too little can be put right later and too much cannot.
    Cautious,
}

pub(super) struct Outlook {
    pub basis: Basis,
    /// Levels in GPUs at today's use, rising, each with its share of the time.
    shape: Vec<(f64, f64)>,
    gpus_now: f64,
    trend: Option<Trend>,
    /// In a year, as a share.
    stated_growth: Option<f64>,
    days: Vec<Day>,
}

impl Outlook {
    pub fn new(gpus: &[(usize, Gpus)], grid: &Grid, stated_growth: Option<f64>) -> Self {
        let days = trend::days(gpus, grid);
        let is_long = gpus.len() as f64 * grid.step_hours() / 24.0 > DAYS_TO_TRUST - 1e-6;
        let trend = is_long.then(|| Trend::fit(&days)).flatten();
        let moved = trend.filter(|trend| trend.slope() != 0.0 || trend.break_at.is_some());
        let basis = match (stated_growth, moved) {
            (Some(_), _) => Basis::Stated,
            (None, Some(trend)) if trend.slope() < 0.0 => Basis::Falling,
            (None, Some(trend)) if trend.slope() > 0.0 => Basis::Growing,
            (None, Some(_)) => Basis::NewLevel,
            (None, None) if is_long => Basis::Steady,
            (None, None) => Basis::ShortHistory,
        };
        let mut levels = match moved {
            Some(trend) => latest_weeks_at_todays_level(gpus, grid, &trend),
            None => gpus.iter().map(|(_, gpus)| gpus.0).collect(),
        };
        levels.sort_unstable_by(f64::total_cmp);
        let with_share = |run: &[f64]| (run[0], run.len() as f64 / levels.len() as f64);
        let shape: Vec<_> = levels.chunk_by(|a, b| a.total_cmp(b).is_eq()).map(with_share).collect();
        let gpus_now = shape.iter().map(|(gpus, share)| gpus * share).sum();
        Self { basis, shape, gpus_now, trend, stated_growth, days }
    }

    /// Use on a day to come, against today's.
    pub fn factor(&self, path: Path, day: f64) -> f64 {
        let sloping = self.trend.filter(|trend| trend.slope() != 0.0 && self.gpus_now > 0.0);
        match (self.stated_growth, sloping, path) {
            (Some(growth), ..) => (1.0 + growth).powf(day / 365.0),
            (None, Some(trend), Path::Expected) => trend.expected(day) / self.gpus_now,
            (None, Some(trend), Path::Cautious) => trend.band(day).0 / self.gpus_now,
            (None, None, _) => 1.0,
        }
    }

    pub fn is_falling(&self) -> bool {
        self.factor(Path::Expected, DAYS_A_MONTH) < 1.0 - 1e-9
    }

    /// The day to come on which the present level will have lasted long enough to trust, if it has not yet.
    pub fn day_of_trust(&self, days_observed: f64) -> Option<f64> {
        let lasted = self.trend.and_then(|trend| trend.break_at).map_or(days_observed, |day| -day);
        Some(DAYS_TO_TRUST - lasted).filter(|day| *day > 1e-6)
    }

    /// One mean hour of use, at this multiple of today's.
    pub fn hour(&self, factor: f64, gpus_per_node: u32) -> LoadCurve {
        LoadCurve::of_rising_levels(self.shape.iter().map(|(gpus, share)| (gpus * factor, *share)), gpus_per_node)
    }

    pub fn projection(&self, grid: &Grid, term_days: f64) -> Projection {
        let fitted = self.trend.filter(|_| self.stated_growth.is_none());
        let first = fitted.map_or(0.0, |trend| trend.break_at.unwrap_or(self.days[0].at));
        let point = |day: f64| {
            let gpus = fitted.map_or(self.gpus_now * self.factor(Path::Expected, day), |trend| trend.expected(day));
            let (low, high) = fitted.map_or((gpus, gpus), |trend| trend.band(day));
            ProjectedUse { at: grid.days_after_end(day), gpus, low, high }
        };
        let weeks = (0..).map(|week| first + 7.0 * f64::from(week)).take_while(|day| *day < term_days);
        let slopes = self.trend.map(|trend| trend.slope_band());
        let daily = |day: &Day| DailyUse { at: grid.days_after_end(day.at), gpus: day.gpus };
        Projection {
            basis: self.basis,
            gpus_now: self.gpus_now,
            gpus_at_term_end: self.gpus_now * self.factor(Path::Expected, term_days),
            stated_growth: self.stated_growth,
            changed_at: self.trend.and_then(|trend| trend.break_at).map(|day| grid.days_after_end(day)),
            change_per_month_low: slopes.map(|(low, _)| low * DAYS_A_MONTH),
            change_per_month_high: slopes.map(|(_, high)| high * DAYS_A_MONTH),
            history: self.days.iter().map(daily).collect(),
            path: weeks.chain([term_days]).map(point).collect(),
        }
    }
}

/// Older weeks had another level, and perhaps another shape. Each of these is scaled by its own mean.
fn latest_weeks_at_todays_level(gpus: &[(usize, Gpus)], grid: &Grid, trend: &Trend) -> Vec<f64> {
    let days = trend.break_at.map_or(DAYS_TO_TRUST, |day| DAYS_TO_TRUST.min(-day));
    let mut weeks: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for (index, gpus) in gpus {
        weeks.entry(grid.days_before_end(*index) / 7).or_default().push(gpus.0);
    }
    let scaled = |week: Vec<f64>| {
        let mean = week.iter().sum::<f64>() / week.len() as f64;
        let factor = if mean > 0.0 { trend.expected(0.0) / mean } else { 0.0 };
        week.into_iter().map(move |gpus| gpus * factor)
    };
    weeks.into_values().take((days as usize / 7).max(1)).flat_map(scaled).collect()
}
