//! Several sets of forecasts, scored on equal terms.

mod errors;

use std::{collections::BTreeMap, ops::Range};

pub use errors::{Errors, Outcome, Worth};
use jiff::Timestamp;

use crate::{
    forecast::{
        Forecast,
        backtest::{self, Accuracy},
    },
    units::Series,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ComparisonError {
    #[error("{0} has no origin in common with the other forecasts; check its times, and --from")]
    NoCommonOrigin(String),
    #[error("nothing can be scored: every step that was forecast is a gap or saturated")]
    NothingMeasured,
}

pub struct Entry {
    pub name: String,
    pub accuracy: Accuracy,
    pub forecasts: Vec<Forecast>,
}

pub struct Comparison<'a> {
    pub series: &'a Series,
    /// Best first, and never empty. All have the same origins, each with the same number of steps.
    entries: Vec<Entry>,
}

impl<'a> Comparison<'a> {
    /// Keeps only the steps that every entrant forecast, so that none gains by skipping hard ones.
    pub fn new(series: &'a Series, entrants: Vec<(String, Vec<Forecast>)>) -> Result<Self, ComparisonError> {
        let mut shared: Option<BTreeMap<Timestamp, usize>> = None;
        for (name, forecasts) in &entrants {
            let reach = |forecast: &Forecast| {
                let others = shared.as_ref().map_or(Some(&usize::MAX), |shared| shared.get(&forecast.start))?;
                Some((forecast.start, forecast.steps.len().min(*others)))
            };
            let common: BTreeMap<_, _> = forecasts.iter().filter_map(reach).collect();
            if common.is_empty() {
                return Err(ComparisonError::NoCommonOrigin(name.clone()));
            }
            shared = Some(common);
        }
        let shared = shared.ok_or(ComparisonError::NothingMeasured)?;
        let entries = entrants.into_iter().map(|(name, mut forecasts)| {
            forecasts.retain(|forecast| shared.contains_key(&forecast.start));
            for forecast in &mut forecasts {
                forecast.steps.truncate(shared[&forecast.start]);
            }
            Some(Entry { name, accuracy: backtest::score(series, &forecasts)?, forecasts })
        });
        let mut entries: Vec<Entry> = entries.collect::<Option<_>>().ok_or(ComparisonError::NothingMeasured)?;
        entries.sort_by(|a, b| a.accuracy.loss.total_cmp(&b.accuracy.loss));
        Ok(Self { series, entries })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn best(&self) -> &Entry {
        &self.entries[0]
    }

    /// From the first origin to the end of the last one's step.
    pub fn window(&self) -> Range<Timestamp> {
        let forecasts = &self.best().forecasts;
        forecasts[0].start..forecasts[forecasts.len() - 1].time_at(1)
    }

    /// The most steps that a forecast has.
    pub fn leads(&self) -> usize {
        self.best().forecasts.iter().map(|forecast| forecast.steps.len()).max().unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::MINUTE;

    #[test]
    fn skipping_the_hard_steps_wins_nothing() {
        let series = Series::new(Timestamp::UNIX_EPOCH, MINUTE, [10.0, 10.0, 90.0, 10.0].map(Some));
        let flat = |origin: usize, leads: usize, rate: f64| Forecast {
            start: series.time_at(origin),
            step: MINUTE,
            steps: vec![[rate; 4].into(); leads],
        };
        let everything = ("everything".to_owned(), (0..4).map(|origin| flat(origin, 2, 10.0)).collect());
        let choosy = ("choosy".to_owned(), vec![flat(1, 1, 11.0), flat(3, 1, 11.0)]);
        let comparison = Comparison::new(&series, vec![choosy, everything]).unwrap();
        assert_eq!(comparison.best().name, "everything");
        assert!(comparison.entries().iter().all(|entry| entry.accuracy.forecasts == 2));
    }
}
