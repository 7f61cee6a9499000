//! Quantities, durations and series of them.

mod demand;
mod duration;
mod format;
mod highest;
mod mean;
mod quantities;
mod series;
mod size;

pub use demand::{Demand, Tokens};
pub use duration::{DURATION_PATTERN, format_duration, parse_duration};
pub use format::{minute, number, percent};
pub use highest::Highest;
pub use mean::{FadingRatio, Streak, smoothing};
pub use quantities::{Gpus, Money, Rate, Replicas, Work, significant};
pub use series::*;
pub use size::parse_size;
