//! What readings say about a fleet: which to believe, what requests cost, and how lateness rises with load.

mod balance;
mod cost;
mod findings;
mod group;
mod health;
mod inflow;
mod lateness;
mod lengths;
mod observation;
mod orders;
mod outages;
mod source;
mod startup;
mod validation;

pub use balance::{Balance, PoolBalance, Spread};
pub use cost::{BatchLimit, CostModel, Pace, Profile, ReplicaModel, SavedCost, Savings};
pub use findings::{Doubt, Futility};
pub use health::{GpuReading, is_hardware_xid, replica_health};
pub use inflow::Inflow;
pub use lateness::{Curve, LatenessModel, LoadSample, Prior, Queueing, SavedLateness};
pub use lengths::{LengthMeter, Lengths};
pub use observation::*;
pub use orders::Orders;
pub use outages::Outages;
pub use source::{Source, Sourced};
pub use startup::StartupMeter;
pub use validation::{ABSURD_RATE, Believed, Expectation, Reading, Validator, sound};
