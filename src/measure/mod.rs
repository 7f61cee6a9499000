//! What readings say about a fleet.

mod findings;
mod health;
mod observation;

pub use findings::{Doubt, Futility};
pub use health::{GpuReading, is_hardware_xid, replica_health};
pub use observation::*;
