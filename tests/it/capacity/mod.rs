//! Pools, the GPU agent and the cost review.

mod advice;
mod agent;
mod allocation;
mod bills;
mod commitment;
mod mix;
pub mod node;
mod review;
mod review_files;
mod scaling;
mod spot;
