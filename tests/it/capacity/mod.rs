//! Pools, the GPU agent and the cost review.

mod agent;
mod allocation;
mod mix;
pub mod node;
