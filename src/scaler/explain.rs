//! A decision's reason in words.

use super::{Decision, ForecastTerm, Hold, QueueTerm, Reading, Reason};
use crate::{
    spec::{NO_SCALE_DOWN, PAUSED, PINNED_REPLICAS, QueueRule, Settings},
    units::format_duration,
};

impl Decision {
    /// One plain sentence that says why this many replicas.
    pub fn explain(&self, settings: &Settings) -> String {
        let count = self.desired_replicas.in_words();
        let needed = self.forecast.map(|term| term.size).max(self.queue.map(|term| term.size));
        let demand = needed.map_or_else(String::new, |needed| format!("; demand needs {needed}"));
        match &self.reason {
            Reason::Forecast => format!("{count} for {}.", self.forecast.map_or("the forecast".into(), expected)),
            Reason::Queue => {
                let by = if settings.queue_rule == QueueRule::Drain { "" } else { ", by the tiered rule" };
                format!("{count} for {}{by}.", self.queue.map_or("the present load".into(), present))
            }
            Reason::ScaleDownDelay => format!("Keeping {count} {}{demand}.", delay(self.hold)),
            Reason::NoData => format!("Holding {count} because {}.", doubt(self.reading)),
            Reason::MinReplicas => format!("{count} because of minReplicas{demand}."),
            Reason::Schedule(name) => format!("{count} for the schedule {name:?}{demand}."),
            Reason::MaxReplicas => format!("Limited to {count} by maxReplicas{demand}."),
            Reason::MaxStartingReplicas => {
                let most = settings.max_starting_replicas.unwrap_or_default();
                format!("{count} for now, since only {most} may start at once{demand}.")
            }
            Reason::NoScaleDown => format!("Keeping {count} because of {NO_SCALE_DOWN}{demand}."),
            Reason::ScalingIneffective => format!("Holding {count}, since more would get no traffic{demand}."),
            Reason::Budget => format!("Limited to {count} by its GpuBudget{demand}."),
            Reason::OtherRole => format!("Limited to {count}, since another role could not keep up with more{demand}."),
            Reason::Idle => format!(
                "{count}, since no request has come for {} and none is forecast.",
                format_duration(settings.idle_time)
            ),
            Reason::StoredWork => format!("{count}, so that stored work finishes by its deadline{demand}."),
            Reason::Placement => format!("{count}, with those that cover for others{demand}."),
            Reason::Paused => format!("Paused at {count} by {PAUSED}{demand}."),
            Reason::Pinned => format!("Pinned to {count} by {PINNED_REPLICAS}{demand}."),
        }
    }
}

fn rate(per_second: f64) -> String {
    let decimals = if per_second < 1.0 { 2 } else { usize::from(per_second < 100.0) };
    format!("{per_second:.decimals$}")
}

fn expected(term: ForecastTerm) -> String {
    let (expected, planned, at) = (rate(term.expected_rate), rate(term.planned_rate), term.peak_at.strftime("%H:%M"));
    format!("a forecast of {expected} requests a second at {at} UTC, with room for {planned}")
}

fn present(term: QueueTerm) -> String {
    let arriving = term.arrivals_per_second.map(|it| format!("{} requests a second arriving now", rate(it)));
    let waiting = term.waiting.filter(|&waiting| waiting >= 0.5).map(|waiting| format!("a queue of {waiting:.0}"));
    let parts: Vec<String> = arriving.into_iter().chain(waiting).collect();
    if parts.is_empty() { "the present load".into() } else { parts.join(" and ") }
}

fn delay(hold: Option<Hold>) -> &'static str {
    match hold {
        Some(Hold::Loading) => "until history is read and the forecast is trained",
        Some(Hold::Start) => "until the readings have run for a while",
        Some(Hold::Growth) => "because the fleet has just grown",
        Some(Hold::Late) => "while requests are late",
        Some(Hold::UnexpectedFall) => "until the fall has lasted",
        Some(Hold::Outage) => "because traffic has come back from such a stop before",
        Some(Hold::IdleTime) => "until no request has come for scaleDown.idleTime",
        Some(Hold::EarlierRole) => "while an earlier role holds requests back",
        Some(Hold::HandedBack) => "because the external forecast has just gone out of use",
        Some(Hold::Gradual) | None => "and letting go gradually",
    }
}

fn doubt(reading: Reading) -> String {
    match reading {
        Reading::Complete => "what a replica can serve is not known yet".into(),
        Reading::Partial => "the reading is incomplete".into(),
        Reading::Missing => "there is no reading".into(),
        Reading::Rejected(signal) => format!("{signal} had an impossible value"),
    }
}
