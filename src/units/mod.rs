//! Quantities, durations and series of them.

mod demand;
mod duration;
mod highest;
mod quantities;
mod series;

pub use demand::{Demand, Tokens};
pub use duration::{DURATION_PATTERN, format_duration, parse_duration};
pub use highest::Highest;
pub use quantities::{Gpus, Money, Rate, Work, significant};
pub use series::*;
