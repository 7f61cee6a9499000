//! Quantile forecasts of the arrival rate.
//!
//! `features` describes the past as seen from one moment. The `regression`, fitted to each
//! deployment, turns that into quantiles, and the pre-trained `net` gives a second opinion. The
//! `blend` weighs and calibrates the two by their recent errors, and a [`Tracker`] keeps all of it
//! up to date as history grows.
//!
//! Models work on the square root of the rate, where the noise of counting is about the same size
//! at every level. Quantiles survive the transform, so squaring them is exact.

pub mod backtest;
mod blend;
mod events;
mod explanation;
mod external;
mod features;
mod file;
mod follower;
mod hindcast;
pub mod long_range;
mod model;
mod net;
mod quantiles;
mod regression;
mod score;
mod shift;
mod tensors;
mod tracker;
mod train;

pub use explanation::{Explanation, Parts, Weights};
pub use external::{ExternalForecasts, ExternalHealth, ExternalState};
pub use features::retention;
pub use file::{Description, ModelFile, ModelFileError, Unsuitable};
pub use model::ModelKind;
pub use quantiles::{Forecast, LEVELS, Quantiles, steps_in};
pub use score::Score;
pub use tracker::{Health, Seasons, Tracker, TrainJob, Trained};
pub use train::{TrainError, train};

/// The parts of training from which `examples/pretrain` builds the network in `models/`.
pub mod parts {
    pub use super::features::{ANCHORS, Past};
    pub use super::model::Model;
    pub use super::net::{CHOICES, DENSE, Lessons, Schedule, initialise};
    pub use super::quantiles::steps_in;
    pub use super::regression::Regression;
    pub use super::tensors::Tensors;
}
