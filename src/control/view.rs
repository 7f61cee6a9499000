//! One scaler as this replica last saw it, for its metrics, gRPC and the status page.

use std::sync::Arc;

use jiff::Timestamp;

use super::PoolUsage;
use crate::{
    forecast::{Forecast, Health},
    measure::Observation,
    scaler::Decision,
    spec::Settings,
};

/// How many minutes of a scaler's past are kept for display.
const TIMELINE_MINUTES: usize = 180;

#[derive(Clone, Debug)]
pub struct ScalerView {
    pub settings: Arc<Settings>,
    pub observation: Observation,
    /// This replica's own. The one in force is in the status.
    pub decision: Decision,
    pub forecast: Option<Forecast>,
    pub health: Health,
    /// Of each pool.
    pub usage: Vec<PoolUsage>,
    /// One a minute, oldest first.
    pub timeline: Arc<Vec<Moment>>,
}

/// NaN is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub at: Timestamp,
    pub arrivals_per_second: f32,
    /// The forecast for the minute that starts here.
    pub p50: f32,
    pub p90: f32,
    pub waiting: f32,
    pub ready: f32,
    pub desired: f32,
}

impl Moment {
    /// Adds the first observation of each minute to `timeline`, and drops the oldest.
    pub fn record(
        timeline: &mut Arc<Vec<Self>>,
        observation: &Observation,
        decision: &Decision,
        forecast: Option<&Forecast>,
    ) {
        let minute = |time: Timestamp| time.as_second().div_euclid(60);
        if timeline.last().is_some_and(|last| minute(last.at) == minute(observation.at)) {
            return;
        }
        let known = |value: Option<f64>| value.map_or(f32::NAN, |value| value as f32);
        let next = forecast.and_then(|forecast| forecast.steps.first());
        let moment = Self {
            at: observation.at,
            arrivals_per_second: known(observation.traffic.arrivals_per_second),
            p50: known(next.map(|step| step.p50)),
            p90: known(next.map(|step| step.p90)),
            waiting: known(observation.traffic.waiting),
            ready: known(observation.pools.iter().map(|pool| pool.ready.map(f64::from)).sum()),
            desired: decision.desired_replicas as f32,
        };
        let kept = &timeline[timeline.len().saturating_sub(TIMELINE_MINUTES - 1)..];
        *timeline = Arc::new([kept, &[moment]].concat());
    }
}
