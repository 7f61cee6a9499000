//! Several sets of forecasts, scored on equal terms.

mod page;

use std::{collections::BTreeMap, ops::Range};

use jiff::{SignedDuration, Timestamp};

use super::{minute, number};
use crate::{
    forecast::{
        Forecast,
        backtest::{self, Accuracy},
    },
    units::{Series, format_duration},
};

/// The columns of [`Comparison::rows`].
pub const HEADER: [&str; 7] = ["Model", "Loss", "Vs best", "P50 error", "Under P50", "Under P90", "Under P95"];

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
    forecasts: Vec<Forecast>,
}

pub struct Comparison<'a> {
    series: &'a Series,
    /// Values are shown as requests in this long.
    unit: SignedDuration,
    /// Best first, and never empty. All have the same origins, each with the same number of steps.
    entries: Vec<Entry>,
}

impl<'a> Comparison<'a> {
    /// Keeps only the steps that every entrant forecast, so that none gains by skipping hard ones.
    pub fn new(
        series: &'a Series,
        unit: SignedDuration,
        entrants: Vec<(String, Vec<Forecast>)>,
    ) -> Result<Self, ComparisonError> {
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
        Ok(Self { series, unit, entries })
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

    /// A sentence on what was tested.
    pub fn scope(&self) -> String {
        let (window, origins) = (self.window(), self.best().forecasts.len());
        let horizon = format_duration(self.series.step() * self.leads() as i32);
        format!("{origins} forecasts of the next {horizon}, from {} to {}", minute(window.start), minute(window.end))
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        let least = self.best().accuracy.loss;
        let row = |Entry { name, accuracy, .. }: &Entry| {
            let behind =
                if least > 0.0 { format!("{:+.1}%", (accuracy.loss / least - 1.0) * 100.0) } else { "-".into() };
            let scores =
                [name.clone(), format!("{:.4}", accuracy.loss), behind, number(self.shown(accuracy.median_error))];
            let coverage = accuracy.coverage[..3].iter().map(|share| format!("{:.1}%", share * 100.0));
            scores.into_iter().chain(coverage).collect()
        };
        self.entries.iter().map(row).collect()
    }

    /// How to read [`Self::rows`].
    pub fn legend(unit: &str) -> [String; 3] {
        [
            "Loss is the pinball loss at P50, P90 and P95 over mean demand. Lower is better.".to_owned(),
            format!("P50 error is the mean absolute error, in {unit}."),
            "Under P90 is the share of steps in which demand was at or below P90. It should be near 90%.".to_owned(),
        ]
    }

    fn leads(&self) -> usize {
        self.best().forecasts.iter().map(|forecast| forecast.steps.len()).max().unwrap_or(1)
    }

    fn shown(&self, rate: f64) -> f64 {
        rate * self.unit.as_secs_f64()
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
        let comparison = Comparison::new(&series, MINUTE, vec![choosy, everything]).unwrap();
        assert_eq!(comparison.best().name, "everything");
        assert!(comparison.entries().iter().all(|entry| entry.accuracy.forecasts == 2));
    }
}
