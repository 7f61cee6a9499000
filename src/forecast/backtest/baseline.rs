//! The forecasts that a model has to beat to be worth having.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;

use crate::forecast::features::{Past, root};
use crate::forecast::{Forecast, LEVELS, Quantiles};

/// How many past errors each lead's quantiles come from, and how often they are worked out again.
const REMEMBERED: usize = 2880;
const REFRESH_EVERY: usize = 120;

/// A point forecast, with quantiles from its own past errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// The last known value.
    Last,
    /// The same time a day earlier, or else the last known value.
    Yesterday,
}

impl Baseline {
    pub const ALL: [Self; 2] = [Self::Last, Self::Yesterday];

    pub fn name(self) -> &'static str {
        match self {
            Self::Last => "last",
            Self::Yesterday => "yesterday",
        }
    }

    pub(super) fn walk(self, past: &Past, origins: Range<usize>, leads: usize) -> Vec<Forecast> {
        let series = past.series();
        let first_known = series.samples().position(|sample| sample.rate().is_some()).unwrap_or(0);
        let mut last_known = vec![0.0];
        for sample in series.samples() {
            last_known.push(sample.rate().map_or(last_known[last_known.len() - 1], root));
        }
        let point = |origin: usize, lead: usize| {
            let yesterday = past.days_before((origin + lead) as i64, 1);
            let seasonal = self == Self::Yesterday && yesterday < origin as i64;
            past.observed(yesterday).rate().filter(|_| seasonal).map_or(last_known[origin], root)
        };

        let mut errors = vec![VecDeque::new(); leads];
        let mut offsets = vec![[0.0; 4]; leads];
        let mut forecasts = Vec::with_capacity(origins.len());
        for origin in origins.start.saturating_sub(REMEMBERED).max(1)..origins.end {
            if let Some(actual) = past.target(origin as i64 - 1) {
                for (lead, errors) in errors.iter_mut().enumerate().take(origin.saturating_sub(first_known + 1)) {
                    errors.push_front(actual - point(origin - 1 - lead, lead));
                    errors.truncate(REMEMBERED);
                }
            }
            let Some(walked) = origin.checked_sub(origins.start) else { continue };
            if walked % REFRESH_EVERY == 0 {
                offsets = errors.iter().map(quantiles_of).collect();
            }
            let quantiles = |lead: usize| Quantiles::from_roots(offsets[lead].map(|it| point(origin, lead) + it));
            let steps = (0..leads).map(quantiles).collect();
            forecasts.push(Forecast { start: series.time_at(origin), step: series.step(), steps });
        }
        forecasts
    }
}

fn quantiles_of(errors: &VecDeque<f32>) -> [f32; 4] {
    let mut sorted = Vec::from(errors.clone());
    sorted.sort_unstable_by(f32::total_cmp);
    LEVELS.map(|level| sorted.get((level * sorted.len() as f64) as usize).copied().unwrap_or(0.0))
}

impl fmt::Display for Baseline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
