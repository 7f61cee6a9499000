//! Which capacity to run on, tick by tick.

mod allocator;
pub mod budget;
mod interruptions;
mod mix;
mod pool;
mod proposal;
mod spare;
mod transition;

pub use allocator::{Allocation, Allocator, Need, PoolAllocation, replicas_to_hold};
pub use mix::{Offer, Requirement, cheapest_mix};
pub use pool::{Availability, PoolFacts, Weight};
pub use proposal::{Cut, Grant, LateShares, PoolProposal, Proposal, keep_proportions};
