//! Users' files.

pub mod cost;
