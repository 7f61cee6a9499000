//! One model in use: it forecasts, and later checks a few of those forecasts against what happened.

use std::sync::Arc;

use super::blend::Blend;
use super::features::Past;
use super::model::{Model, Opinions};
use super::score::Tally;
use super::shift::ShiftWatch;
use super::{Forecast, Quantiles, Weights, events};
use crate::units::Sample;

/// How many leads of each forecast are checked, in rotation. Neighbouring leads err together, so
/// more would add memory and little else.
pub(super) const CHECKS: usize = 3;
/// The newest steps may yet be corrected by late samples.
pub(super) const UNSETTLED_STEPS: i64 = 2;
pub(super) const SCORE_HALF_LIFE_SECONDS: f64 = 86_400.0;

#[derive(Clone, Debug)]
pub struct Follower {
    pub model: Arc<Model>,
    pub blend: Blend,
    pub tally: Tally,
    /// Those of the latest forecast, before events.
    pub medians: Vec<f64>,
    checks: Vec<Check>,
    shifts: ShiftWatch,
}

/// Times are Unix seconds, since a history's indices shift as it loses old steps.
#[derive(Clone, Debug)]
struct Check {
    origin: i64,
    target: i64,
    opinions: Opinions,
    published: Quantiles,
}

impl Follower {
    pub fn new(model: Arc<Model>) -> Self {
        Self {
            blend: Blend::new(model.kind, model.step),
            model,
            tally: Tally::default(),
            medians: Vec::new(),
            checks: Vec::new(),
            shifts: ShiftWatch::default(),
        }
    }

    pub fn forecast_latest(&mut self, past: &Past, leads: usize) -> Forecast {
        let opinions = self.model.consult_latest(past);
        self.publish(past, past.series().len(), &opinions[..leads])
    }

    /// Learns from the steps before `origin`, then blends `opinions` on the steps from it.
    pub fn publish(&mut self, past: &Past, origin: usize, opinions: &[Opinions]) -> Forecast {
        let (start, step) = (past.series().time_at(origin), past.step_seconds());
        let now = start.as_second();
        let checks = CHECKS.min(opinions.len());
        self.learn(past, now, 1.0 / checks as f64);

        let recipe = self.blend.recipe();
        let mut steps: Vec<_> = opinions.iter().map(|opinions| recipe.apply(opinions)).collect();
        if let Some(usual_loss) = self.blend.usual_loss()
            && let Some(new_level) = self.shifts.watch(past, now, usual_loss, steps[0])
        {
            new_level.replace(&mut steps, opinions);
        }
        for check in 0..checks {
            let lead = checked_lead(past, origin, check, steps.len());
            let target = now + lead as i64 * step;
            self.checks.push(Check { origin: now, target, opinions: opinions[lead], published: steps[lead] });
        }
        self.medians.clear();
        self.medians.extend(steps.iter().map(|step| step.p50));
        events::apply(past, origin as i64, &mut steps);
        Forecast { start, step: past.series().step(), steps }
    }

    pub fn weights(&self) -> Weights {
        match self.blend.recipe().network_share().filter(|_| !self.shifts.is_following()) {
            Some(_) if self.model.network.is_none() => Weights { regression: 1.0, ..Weights::default() },
            Some(network) => Weights { regression: 1.0 - network, network, present_level: 0.0 },
            None => Weights { present_level: 1.0, ..Weights::default() },
        }
    }

    fn learn(&mut self, past: &Past, now: i64, weight: f64) {
        let (start, step) = (past.series().start().as_second(), past.step_seconds());
        let fading = (-weight * step as f64 / SCORE_HALF_LIFE_SECONDS).exp2();
        self.checks.retain(|check| {
            if check.target >= now - UNSETTLED_STEPS * step {
                // A forecast that is being made again replaces its earlier self.
                return check.origin < now;
            }
            if let Sample::Measured(actual) = past.usable((check.target - start).div_euclid(step)) {
                self.blend.learn(&check.opinions, check.published, actual, weight);
                self.tally.fade(fading);
                self.tally.add(check.published, actual);
            }
            false
        });
    }
}

pub(super) fn checked_lead(past: &Past, origin: usize, check: usize, leads: usize) -> usize {
    let turn = past.series().time_at(origin).as_second().div_euclid(past.step_seconds()).unsigned_abs() as usize;
    // Skipping a turn now and then keeps a lead from always meeting the same minute of the hour.
    (turn + turn / 61 + check * leads / CHECKS.min(leads)) % leads
}
