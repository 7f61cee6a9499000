//! The one figure for lateness. Whatever shows it reads it from the status, so that all agree.

use jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::status::Status,
    spec::{Mode, Settings},
    units::{format_duration, parse_duration, percent},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatedLateness<'a> {
    pub share: f64,
    /// A status that 0.1 wrote has neither a bound nor a window.
    pub bound: Option<&'a str>,
    pub window: Option<SignedDuration>,
    measured_at: Timestamp,
}

impl<'a> StatedLateness<'a> {
    /// `None` where lateness is unknown.
    pub fn of(status: &'a Status) -> Option<Self> {
        let decision = status.decision.as_ref()?;
        Some(Self {
            share: decision.late_percent? / 100.0,
            bound: decision.late_bound.as_deref(),
            window: decision.late_window.as_deref().and_then(|window| parse_duration(window).ok()),
            measured_at: decision.late_measured_time.unwrap_or(decision.time),
        })
    }

    pub fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_secs(now.duration_since(self.measured_at).as_secs().max(0))
    }

    pub fn misses_objective(&self, settings: &Settings) -> bool {
        self.share > settings.objective.allowed_share()
    }

    /// What the share is of, as words to follow it.
    pub fn basis(&self, settings: &Settings, now: Timestamp) -> String {
        let requests = if settings.mode == Mode::Shadow { "the simulated fleet's requests" } else { "requests" };
        let bound = self.bound.unwrap_or("the objective");
        let window = self.window.map_or(String::new(), |window| format!(" in about {}", format_duration(window)));
        let (age, allowed) = (format_duration(self.age(now)), percent(settings.objective.allowed_share()));
        format!("of {requests} missed {bound}{window}, as of {age} ago; {allowed} may")
    }

    pub fn describe(&self, settings: &Settings, now: Timestamp) -> String {
        format!("{} {}", percent(self.share), self.basis(settings, now))
    }
}
