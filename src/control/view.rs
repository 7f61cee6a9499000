//! One scaler as this replica last saw it, for its metrics, gRPC and the status page.

use std::sync::Arc;

use jiff::Timestamp;

use super::PoolHardware;
use crate::{
    forecast::{Explanation, Forecast, Health},
    measure::Observation,
    scaler::{Decision, Scaler},
    spec::{Bound, Mode, Settings},
};

/// How many minutes of a scaler's past are kept for display.
const CHART_MINUTES: usize = 180;

#[derive(Clone, Debug)]
pub struct ScalerView {
    pub settings: Arc<Settings>,
    pub observation: Observation,
    /// This replica's own. The one in force is in the status.
    pub decision: Decision,
    pub forecast: Option<Forecast>,
    pub explanation: Option<Explanation>,
    pub health: Health,
    /// Of each pool.
    pub usage: Vec<PoolHardware>,
    /// One a minute, oldest first.
    pub chart: Arc<Vec<ChartPoint>>,
}

impl ScalerView {
    /// The view after a step of `core`, with no usage. The step is added to `chart`.
    pub fn record(
        settings: Arc<Settings>,
        core: &Scaler,
        observation: Observation,
        decision: Decision,
        chart: &mut Arc<Vec<ChartPoint>>,
    ) -> Self {
        let (forecast, health) = (core.forecast(), core.forecast_health());
        ChartPoint::record(chart, &observation, &decision, forecast.as_ref());
        let explanation = core.forecast_explanation();
        Self {
            settings,
            observation,
            decision,
            forecast,
            explanation,
            health,
            usage: Vec::new(),
            chart: Arc::clone(chart),
        }
    }

    /// Requests of the real fleet that miss `bound`, if that is known.
    pub fn misses_per_second(&self, bound: Bound) -> Option<f64> {
        self.observation.traffic.misses(bound).filter(|misses| misses.is_finite() && *misses >= 0.0)
    }

    /// Those that miss the worst-kept bound. A bound that is unknown may be that one.
    pub fn late_per_second(&self) -> Option<f64> {
        // In Shadow the decision's lateness is not the real fleet's.
        if let Some(lateness) = self.decision.lateness.filter(|_| self.settings.mode == Mode::Active) {
            return self.misses_per_second(lateness.bound);
        }
        let mut stated = self.settings.objective.stated();
        stated.try_fold(0.0, |worst: f64, (bound, _)| Some(worst.max(self.misses_per_second(bound)?)))
    }
}

/// One minute of the status page's charts. Each scaler keeps hours of them, so they are small, and NaN is unknown.
#[derive(Clone, Copy, Debug)]
pub struct ChartPoint {
    pub at: Timestamp,
    pub arrivals_per_second: f32,
    /// The furthest that the forecast then reached, and what it gave for that time.
    pub minutes_ahead: u16,
    pub p50: f32,
    pub p90: f32,
    pub waiting: f32,
    pub ready: f32,
    pub desired: f32,
}

impl ChartPoint {
    /// Adds the first observation of each minute to `chart`, and drops the oldest.
    fn record(chart: &mut Arc<Vec<Self>>, observation: &Observation, decision: &Decision, forecast: Option<&Forecast>) {
        let minute = |time: Timestamp| time.as_second().div_euclid(60);
        if chart.last().is_some_and(|last| minute(last.at) == minute(observation.at)) {
            return;
        }
        let known = |value: Option<f64>| value.map_or(f32::NAN, |value| value as f32);
        let furthest = forecast.and_then(|forecast| forecast.steps.last());
        let reach = forecast.map(|forecast| forecast.start + forecast.step * forecast.steps.len() as i32);
        let point = Self {
            at: observation.at,
            arrivals_per_second: known(observation.traffic.arrivals_per_second),
            minutes_ahead: reach.map_or(0, |reach| (minute(reach) - minute(observation.at)).max(0) as u16),
            p50: known(furthest.map(|step| step.p50)),
            p90: known(furthest.map(|step| step.p90)),
            waiting: known(observation.traffic.waiting),
            ready: known(observation.pools.iter().map(|pool| pool.ready.map(f64::from)).sum()),
            desired: decision.desired_replicas.0 as f32,
        };
        let kept = &chart[chart.len().saturating_sub(CHART_MINUTES - 1)..];
        *chart = Arc::new([kept, &[point]].concat());
    }
}
