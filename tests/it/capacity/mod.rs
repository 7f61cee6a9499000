//! Pools, the GPU agent and the cost review.

mod allocation;
mod mix;
