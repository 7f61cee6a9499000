//! Judging what happened, or would have.

pub mod review;
