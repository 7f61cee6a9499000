//! The verdict of a backtest, and the tables behind it.

use super::BacktestReport;
use crate::{
    evaluate::backtest::{Entry, Errors, Outcome},
    units::{format_duration, minute, number},
};

pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// What turns a forecast into GPUs.
#[derive(Clone, Copy, Debug)]
pub struct Replica {
    pub requests_per_second: f64,
    pub gpus: f64,
    /// The rate was not stated, and is the one at which mean demand fills [`Self::ASSUMED_FLEET`].
    pub is_assumed: bool,
}

impl Replica {
    pub const ASSUMED_FLEET: f64 = 10.0;
}

/// A header and its rows.
pub type Sheet = (Vec<&'static str>, Vec<Vec<String>>);

impl BacktestReport<'_> {
    /// GPU-hours and late requests.
    pub fn worth(&self, entry: &Entry) -> (f64, f64) {
        let worth = self.comparison.worth(entry, self.replica.requests_per_second);
        (worth.replica_hours * self.replica.gpus, worth.late_requests)
    }

    /// Who has won, and what that is worth.
    pub fn verdict(&self) -> Vec<String> {
        let (leaders, entries) = (self.comparison.leaders(), self.comparison.entries());
        let names: Vec<&str> = leaders.iter().map(|entry| entry.name.as_str()).collect();
        let mut lines = vec![match names[..] {
            _ if entries.len() == 1 => return Vec::new(),
            [winner] => format!("The winner is {winner}: its lead is beyond noise."),
            _ => format!("No winner: {} are too close to tell apart in this test.", names.join(", ")),
        }];
        let (best, next) =
            (&entries[0], entries.iter().find(|it| !names.contains(&it.name.as_str())).unwrap_or(&entries[1]));
        let ((hours, late), (other_hours, other_late)) = (self.worth(best), self.worth(next));
        let compared = |own: f64, other: f64| {
            format!("{} {}", number((own - other).abs().round()), if own > other { "more" } else { "fewer" })
        };
        lines.push(format!(
            "Against {}, a fleet sized by {} would have used {} GPU-hours, with {} late requests.",
            next.name,
            best.name,
            compared(hours, other_hours),
            compared(late, other_late)
        ));
        let rate = number(self.replica.requests_per_second);
        let assumed = format!(", so that mean demand fills {}; --replica-rate states it", Replica::ASSUMED_FLEET);
        lines.push(format!(
            "That is a rough estimate: replicas follow P95 with no queue, and each serves {rate} requests a second{}.",
            if self.replica.is_assumed { &assumed } else { "" }
        ));
        lines
    }

    pub fn worth_sheet(&self) -> Sheet {
        let row = |entry: &Entry| {
            let (hours, late) = self.worth(entry);
            vec![entry.name.clone(), number(hours), number(late.round())]
        };
        (vec!["Sized by", "GPU-hours", "Late requests"], self.comparison.entries().iter().map(row).collect())
    }

    /// The best model's: by weekday, by lead, by hour, and its worst misses.
    pub fn error_sheets(&self) -> [Sheet; 4] {
        let (comparison, best) = (self.comparison, self.comparison.best());
        let sheet = |name, groups: Vec<(String, Errors)>| {
            let row = |(name, it): (String, Errors)| {
                let figures = [it.median_error, it.bias].map(|rate| number(self.shown(rate)));
                [name].into_iter().chain(figures).chain([format!("{:.1}%", 100.0 * it.under_p90)]).collect()
            };
            (vec![name, "P50 error", "P50 bias", "Under P90"], groups.into_iter().map(row).collect())
        };
        let hours = comparison.by_hour(best, self.zone).into_iter().map(|(hour, it)| (format!("{hour:02}:00"), it));
        let days =
            comparison.by_weekday(best, self.zone).into_iter().map(|(day, it)| (WEEKDAYS[day as usize].to_owned(), it));
        // The first leads differ most.
        let leads = comparison.by_lead(best).into_iter().zip(1_usize..);
        let leads = leads.filter(|(_, place)| place.is_power_of_two() || *place == comparison.leads());
        let miss = |it: Outcome| {
            let rates = [it.actual, it.forecast.p50, it.forecast.p95].map(|rate| number(self.shown(rate)));
            [minute(it.time)].into_iter().chain(rates).collect()
        };
        [
            sheet("Weekday", days.collect()),
            sheet("Ahead", leads.map(|((lead, it), _)| (format_duration(lead), it)).collect()),
            sheet("Hour", hours.collect()),
            (
                vec!["Worst misses", "Demand", "P50", "P95"],
                comparison.worst_misses(best).into_iter().map(miss).collect(),
            ),
        ]
    }

    /// Introduces [`Self::error_sheets`].
    pub fn about_errors(&self) -> String {
        let (name, zone) = (&self.comparison.best().name, self.zone.iana_name().unwrap_or("UTC"));
        format!(
            "The errors of {name}, with weekdays and hours in {zone}. A bias below zero is a forecast that was too low."
        )
    }
}
