//! The core's behaviour, told as time lines.

mod bad_readings;
mod contradictions;
mod controls;
mod engines;
mod external;
mod faults;
mod fluid;
mod long_requests;
mod replay;
mod restarts;
mod sizing;
pub mod story;
mod tally;
mod tiered;
