//! Measuring what the scaler's author left out of `replica`.

mod capacity;
mod curve;
mod sample;
mod startup;

pub(super) use capacity::CapacityMeter;
pub(super) use curve::{Curve, Line};
pub(super) use startup::StartupMeter;
