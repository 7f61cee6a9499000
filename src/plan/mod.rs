//! How much capacity the demand needs: the larger of a forecast term and a queue term, let go with care.
//!
//! The plan counts units, each the capacity of the smallest replica on offer. Limits and pools come after it.

mod budget;
mod calibration;
mod idle;
mod outlook;
mod planner;
mod projection;
mod prospect;
mod queue;
mod scale_down;
mod schedule;
mod situation;
mod sizing;
mod stored;
mod supply;
mod terms;
mod tiered;

pub use budget::{Account, ErrorBudget, Lateness};
pub use calibration::Calibration;
pub use outlook::{LeadTime, Outlook};
pub use planner::Planner;
pub use projection::{FleetState, Projection};
pub use prospect::Prospect;
pub use scale_down::Hold;
pub use schedule::Timetable;
pub use situation::Situation;
pub use supply::{Limit, Supply};
pub use terms::{Basis, ForecastTerm, Plan, QueueTerm};

/// Rounds up, but not for the last bits of a division.
pub fn whole_units(units: f64) -> u32 {
    ((units - 1e-6).ceil() as u32).min(crate::spec::MOST_REPLICAS)
}

fn seconds(seconds: f64) -> jiff::SignedDuration {
    jiff::SignedDuration::from_secs_f64(seconds)
}
