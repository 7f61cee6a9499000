//! Which capacity to run on, tick by tick, and how much of it to commit to.

mod allocator;
mod health;
mod interruptions;
mod mix;
mod pool;
mod review;
mod spare;
mod transition;

pub use allocator::{Allocation, Allocator, Need, PoolAllocation};
pub use health::{GpuReading, is_hardware_xid, replica_health};
pub use mix::{Offer, Requirement, cheapest_mix};
pub use pool::{Availability, PoolFacts, Weight};
pub use review::*;
