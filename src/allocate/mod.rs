//! Which capacity to run on, tick by tick.

mod allocator;
mod interruptions;
mod mix;
mod pool;
mod spare;
mod transition;

pub use allocator::{Allocation, Allocator, Need, PoolAllocation, replicas_to_hold};
pub use mix::{Offer, Requirement, cheapest_mix};
pub use pool::{Availability, PoolFacts, Weight};
