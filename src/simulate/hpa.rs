//! Kubernetes' HPA controller, for external metrics with an `AverageValue` target.

use crate::{
    actuate::{HpaLimits, Size},
    units::Highest,
};

const DEFAULT_WINDOW_SECONDS: u32 = 300;

/// How far one sync may scale up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// An HPA without `behavior`: to double, or to four.
    Legacy,
    /// The default policies of one with it: by 100% or by four pods.
    Default,
    Unlimited,
}

/// Rate limits are applied to each sync alone, since their period is the sync period.
#[derive(Clone, Debug)]
pub struct Hpa {
    tolerance: f64,
    growth: Growth,
    recommendations: Highest<u32>,
}

impl Hpa {
    pub fn new(tolerance: f64, scale_down_window_seconds: u32, growth: Growth) -> Self {
        Self { tolerance, growth, recommendations: Highest::within(scale_down_window_seconds.into()) }
    }

    pub fn without_behavior(tolerance: f64) -> Self {
        Self::new(tolerance, DEFAULT_WINDOW_SECONDS, Growth::Legacy)
    }

    /// The new `spec.replicas`. Each of `metrics` is already divided by its target; none is a failed read.
    pub fn sync(&mut self, second: u32, metrics: &[f64], scale: Size, limits: HpaLimits) -> u32 {
        let current = scale.asked;
        if self.recommendations.is_empty() {
            self.recommendations.record(second.into(), current);
        }
        if !(limits.min_replicas..=limits.max_replicas).contains(&current) {
            return current.clamp(limits.min_replicas, limits.max_replicas);
        }
        let Some(wanted) = metrics.iter().map(|metric| self.replicas_for(*metric, scale.existing)).max() else {
            return current;
        };
        let highest = self.recommendations.record(second.into(), wanted);
        let (stabilised, most) = match self.growth {
            Growth::Legacy => (highest, (2 * current).max(4)),
            Growth::Default => (current.clamp(wanted, highest), (2 * current).max(current + 4)),
            Growth::Unlimited => (current.clamp(wanted, highest), u32::MAX),
        };
        let floor = if limits.may_shrink { limits.min_replicas } else { current };
        let ceiling = if limits.may_grow { limits.max_replicas.min(most) } else { current };
        stabilised.clamp(floor, ceiling)
    }

    fn replicas_for(&self, metric: f64, existing: u32) -> u32 {
        let band = 1.0 - self.tolerance..=1.0 + self.tolerance;
        if band.contains(&(metric / f64::from(existing))) { existing } else { metric.ceil() as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size after each sync, 15 seconds apart.
    fn sizes(mut hpa: Hpa, mut size: u32, metrics: &[f64]) -> Vec<u32> {
        let sync = |(turn, metric): (u32, &f64)| {
            size = hpa.sync(15 * turn, &[*metric], Size { asked: size, existing: size }, HpaLimits::open(1, 1, 100));
            size
        };
        (0..).zip(metrics).map(sync).collect()
    }

    #[test]
    fn growth_is_limited_at_each_sync() {
        assert_eq!(sizes(Hpa::without_behavior(0.1), 1, &[40.0; 5]), [4, 8, 16, 32, 40]);
        assert_eq!(sizes(Hpa::new(0.1, 0, Growth::Default), 1, &[40.0; 4]), [5, 10, 20, 40]);
    }

    #[test]
    fn the_dead_band_swallows_a_tenth() {
        assert_eq!(sizes(Hpa::new(0.1, 0, Growth::Default), 20, &[18.0, 22.0, 17.001]), [20, 20, 18]);
        assert_eq!(sizes(Hpa::new(0.0, 0, Growth::Default), 20, &[19.0, 20.0]), [19, 20]);
    }

    #[test]
    fn scaling_down_waits_out_the_window() {
        assert_eq!(sizes(Hpa::new(0.1, 45, Growth::Default), 20, &[5.0, 9.0, 5.0, 5.0, 5.0]), [20, 20, 20, 9, 5]);
    }
}
