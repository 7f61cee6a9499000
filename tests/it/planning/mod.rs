//! The core's behaviour, told as time lines.

mod bad_readings;
mod controls;
mod faults;
mod measuring;
mod replay;
mod restarts;
mod sizing;
mod story;
mod tiered;
