//! What would a scaler have done? The real core and its peers, each in a closed loop with a model fleet.

mod acceptance;
mod drill;
mod fleet;
mod hpa;
mod monitoring;
mod rules;
mod simulation;
pub mod spot;
pub mod synthetic;
mod timeline;
mod tuning;
mod verdict;
mod workload;

pub use acceptance::{Acceptance, Setup, Standing, Study};
pub use drill::{Drill, Phase, PhaseResult};
pub use fleet::{Admissions, Fleet, FleetModel, Length, Lengths, Totals};
pub use hpa::{Growth, Hpa};
pub use rules::{Constant, Foresail, Peer, Recorded, Rule};
pub use simulation::{Simulation, Tick};
pub use timeline::{Moment, Outcome, Timeline};
pub use verdict::{Judgement, Verdict};
pub use workload::{Workload, WorkloadError};

/// Between scrapes, between Foresail's decisions, and between an HPA's syncs.
pub const TICK_SECONDS: u32 = 15;
