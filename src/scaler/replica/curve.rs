//! How a duration grows with the number of requests that a replica runs at once.

use crate::plan::smoothing;

/// The shape belongs to the model and the GPU, so it is learned over hours.
const SHAPE_MEMORY_SECONDS: f64 = 6.0 * 3600.0;
/// The level follows the requests, so it is learned over minutes, or as long as enough of them take.
const LEVEL_MEMORY_SECONDS: f64 = 150.0;
const LEVEL_MEMORY_REQUESTS: f64 = 600.0;

/// Until concurrency has varied, this share of a duration is taken to grow with it. That is on the
/// steep side, which understates what a fuller replica can do.
const ASSUMED_GROWING_SHARE: f64 = 0.5;
/// The assumption weighs as much as concurrency that has varied by this share of its mean.
const ASSUMPTION_SPREAD: f64 = 0.05;

/// A straight line through the recent operating point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::scaler) struct Curve {
    pub shape: Line,
    pub recent: Line,
}

/// Fading moments of concurrency and duration.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::scaler) struct Line {
    /// From 0 when empty to 1 when the memory is full.
    pub weight: f64,
    pub running: f64,
    pub seconds: f64,
    pub variance: f64,
    pub covariance: f64,
}

impl Line {
    fn add(&mut self, running: f64, seconds: f64, share: f64) {
        self.weight += (1.0 - self.weight) * share;
        let share = share / self.weight;
        let (across, up) = (running - self.running, seconds - self.seconds);
        self.running += share * across;
        self.seconds += share * up;
        self.variance = (1.0 - share) * (self.variance + share * across * across);
        self.covariance = (1.0 - share) * (self.covariance + share * across * up);
    }
}

impl Curve {
    /// The share of the recent level that `requests` completed in `elapsed` seconds replace.
    pub fn share(elapsed: f64, requests: f64) -> f64 {
        smoothing(elapsed, LEVEL_MEMORY_SECONDS).min(smoothing(requests, LEVEL_MEMORY_REQUESTS))
    }

    pub fn record(&mut self, running: f64, seconds: f64, share: f64) {
        self.recent.add(running, seconds, share);
        self.shape.add(running, seconds, share * LEVEL_MEMORY_SECONDS / SHAPE_MEMORY_SECONDS);
    }

    pub fn at(&self, running: f64) -> Option<f64> {
        let (base, slope) = self.line()?;
        Some(base + slope * running)
    }

    /// The concurrency at which the duration reaches `seconds`. Infinite if it never does.
    pub fn reaches(&self, seconds: f64) -> Option<f64> {
        let (base, slope) = self.line()?;
        Some(if seconds > base { (seconds - base) / slope } else { 0.0 })
    }

    fn line(&self) -> Option<(f64, f64)> {
        let Self { shape, recent } = self;
        if [shape.running, shape.seconds, recent.running, recent.seconds].iter().any(|&mean| mean <= 0.0) {
            return None;
        }
        // One request alone slows nothing, so a nearly idle replica gives no reason to assume a steep line.
        let assumed = ASSUMED_GROWING_SHARE * shape.seconds / shape.running.max(4.0);
        let doubt = (ASSUMPTION_SPREAD * shape.running).powi(2) + 0.25;
        let slope = (shape.covariance + doubt * assumed) / (shape.variance + doubt);
        let slope = slope.clamp(0.0, 0.9 * shape.seconds / shape.running);
        let base = shape.seconds - slope * shape.running;
        let level = recent.seconds / (base + slope * recent.running);
        Some((base * level, slope * level))
    }
}
