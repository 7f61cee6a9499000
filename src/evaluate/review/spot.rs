//! What an hour of spot costs, with the start-ups and the spare that its interruptions cause.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interruptions {
    /// For each node.
    pub per_hour: f64,
    pub startup_hours: f64,
    /// The share of requests that the objective allows to be late.
    pub allowed_late: f64,
}

/// For a GPU-hour of spot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpotOverhead {
    pub startups: f64,
    pub spare: f64,
}

impl Interruptions {
    /// An interruption takes one of `zones`, and `spot_share` of the use runs on spot.
    pub(super) fn overhead(&self, spot: f64, on_demand: f64, spot_share: f64, zones: u32) -> SpotOverhead {
        let lost = self.per_hour * self.startup_hours;
        // The other half is for errors of the forecast.
        let allowed = self.allowed_late / 2.0;
        let to_cover = if lost * spot_share > allowed { 1.0 - allowed / (lost * spot_share) } else { 0.0 };
        let full_spare = if zones > 1 { spot / f64::from(zones - 1) } else { on_demand };
        // Both the node that covers and the spot that returns are paid for while they start.
        SpotOverhead { startups: lost * (spot + on_demand), spare: to_cover * full_spare }
    }
}
