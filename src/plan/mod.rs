//! How many replicas the demand needs: the larger of a forecast term and a queue term, let go with care.
//!
//! The plan is one total, in replicas of one [`Service`]. Limits, controls and pools come after it.

mod budget;
mod calibration;
mod descent;
mod drain;
mod fleet;
mod outlook;
mod planner;
mod queueing;
mod schedule;
mod sizing;
mod tiered;

pub use budget::{Budget, Lateness};
pub use calibration::Calibration;
pub use fleet::{FleetState, ModelFleet};
pub use outlook::{Demand, Outlook, Reach};
pub use planner::{Basis, ForecastTerm, Plan, Planner, QueueTerm, Situation, Traffic};
pub use queueing::Service;
pub use schedule::Timetable;

/// How far a mean with this memory moves towards a sample that stands for `elapsed` seconds.
pub fn smoothing(elapsed: f64, memory: f64) -> f64 {
    -(-elapsed / memory).exp_m1()
}

/// Rounds up, but not for the last bits of a division.
fn whole_replicas(replicas: f64) -> u32 {
    (replicas - 1e-6).ceil() as u32
}
