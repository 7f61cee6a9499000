//! Judging what happened, or would have.

pub mod backtest;
pub mod review;
