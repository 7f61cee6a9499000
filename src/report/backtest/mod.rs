//! A comparison of forecasts in words and figures.

mod findings;
mod page;

pub use findings::{Replica, Sheet, WEEKDAYS};
use jiff::{SignedDuration, tz::TimeZone};

use crate::{
    evaluate::backtest::{Comparison, Entry},
    units::{format_duration, minute, number},
};

/// The columns of [`BacktestReport::rows`].
pub const HEADER: [&str; 7] = ["Model", "Loss", "Vs best", "P50 error", "Under P50", "Under P90", "Under P95"];

pub struct BacktestReport<'a> {
    pub comparison: &'a Comparison<'a>,
    /// Values are shown as requests in this long.
    pub unit: SignedDuration,
    /// Of the hours and the weekdays.
    pub zone: &'a TimeZone,
    pub replica: Replica,
}

impl BacktestReport<'_> {
    /// A sentence on what was tested.
    pub fn scope(&self) -> String {
        let (window, origins) = (self.comparison.window(), self.comparison.best().forecasts.len());
        let horizon = format_duration(self.comparison.series.step() * self.comparison.leads() as i32);
        format!("{origins} forecasts of the next {horizon}, from {} to {}", minute(window.start), minute(window.end))
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        let least = self.comparison.best().accuracy.loss;
        let row = |Entry { name, accuracy, .. }: &Entry| {
            let behind =
                if least > 0.0 { format!("{:+.1}%", (accuracy.loss / least - 1.0) * 100.0) } else { "-".into() };
            let scores =
                [name.clone(), format!("{:.4}", accuracy.loss), behind, number(self.shown(accuracy.median_error))];
            let coverage = accuracy.coverage[..3].iter().map(|share| format!("{:.1}%", share * 100.0));
            scores.into_iter().chain(coverage).collect()
        };
        self.comparison.entries().iter().map(row).collect()
    }

    /// How to read [`Self::rows`].
    pub fn legend(unit: &str) -> [String; 3] {
        [
            "Loss is the pinball loss at P50, P90 and P95 over mean demand. Lower is better.".to_owned(),
            format!("P50 error is the mean absolute error, in {unit}."),
            "Under P90 is the share of steps in which demand was at or below P90. It should be near 90%.".to_owned(),
        ]
    }

    fn shown(&self, rate: f64) -> f64 {
        rate * self.unit.as_secs_f64()
    }
}
