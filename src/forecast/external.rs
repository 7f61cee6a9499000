//! A team's own forecast: scored beside the built-in one, calibrated like it, and set aside when it will not do.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    Forecast, ModelKind, Quantiles, Score,
    blend::Blend,
    features::{Past, root},
    follower::{SCORE_HALF_LIFE_SECONDS, UNSETTLED_STEPS},
    model::Opinions,
    score::Tally,
};
use crate::units::{MINUTE, Sample};

/// It is judged on about this many of the latest minutes, so that a mended file is soon back in use.
const JUDGED_MINUTES: f64 = 30.0;
const FEWEST_JUDGED: u64 = 15;
/// Times the built-in forecast's loss: above the first it is set aside, and under the second it returns.
const CLEARLY_WORSE: f64 = 2.0;
const GOOD_AGAIN: f64 = 1.5;
/// A loss that is higher by less than this share of demand is no matter, however exact the built-in forecast is.
const MATERIAL: f64 = 0.05;

/// A file's forecasts with their origins, oldest first, in requests a second.
#[derive(Clone, Debug, PartialEq)]
pub struct ExternalForecasts(pub Vec<(Timestamp, Forecast)>);

impl ExternalForecasts {
    /// The latest that reaches `needed`. One from the future counts only if there is no other, since clocks differ.
    fn covering(&self, now: Timestamp, needed: Timestamp) -> Option<&Forecast> {
        let mut covering = self.0.iter().filter(|(_, forecast)| forecast.at(needed).is_some());
        let latest = covering.clone().rfind(|(origin, _)| *origin <= now);
        latest.or_else(|| covering.next()).map(|(_, forecast)| forecast)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExternalState {
    InUse,
    /// It says nothing of the time at which a replica that is ordered now would be ready.
    Stale {
        needed: Timestamp,
    },
    /// The losses over mean demand, of late.
    Worse {
        loss: f64,
        built_in: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExternalHealth {
    pub state: ExternalState,
    pub score: Option<Score>,
}

#[derive(Clone, Debug)]
struct Check {
    origin: Timestamp,
    target: Timestamp,
    opinions: Opinions,
    published: Quantiles,
    built_in: Quantiles,
}

#[derive(Clone, Debug)]
pub struct External {
    forecasts: Arc<ExternalForecasts>,
    blend: Blend,
    checks: Vec<Check>,
    tally: Tally,
    /// Its own, and the built-in forecast's on the same minutes.
    lately: [Tally; 2],
    is_worse: bool,
    state: Option<ExternalState>,
}

impl External {
    pub fn new(forecasts: Arc<ExternalForecasts>) -> Self {
        Self {
            forecasts,
            blend: Blend::new(ModelKind::Regression, MINUTE),
            checks: Vec::new(),
            tally: Tally::default(),
            lately: Default::default(),
            is_worse: false,
            state: None,
        }
    }

    /// The record stays, since a team's files come from one model.
    pub fn replace(&mut self, forecasts: Arc<ExternalForecasts>) {
        self.forecasts = forecasts;
    }

    /// `None` until it has been looked at.
    pub fn health(&self) -> Option<ExternalHealth> {
        Some(ExternalHealth { state: self.state?, score: self.tally.score() })
    }

    /// The forecast to act on from the end of `past`, if this one will do. `built_in` fills the steps that it lacks.
    /// One request is `work` in the unit of `past`.
    pub(super) fn forecast(
        &mut self,
        past: &Past,
        built_in: Option<&Forecast>,
        work: f64,
        (lead_time, leads): (SignedDuration, usize),
    ) -> Option<Forecast> {
        let (now, step) = (past.series().end(), past.series().step());
        self.learn(past, now);
        let (forecasts, needed) = (Arc::clone(&self.forecasts), now + lead_time);
        let Some(own) = forecasts.covering(now, needed) else {
            self.state = Some(ExternalState::Stale { needed });
            return None;
        };
        let recipe = self.blend.recipe();
        let checked_lead = now.as_second().div_euclid(step.as_secs()) as usize % leads;
        let mut steps = Vec::with_capacity(leads);
        let mut is_too_low_now = false;
        for lead in 0..leads {
            let target = now + step * lead as i32;
            let fallback = built_in.and_then(|forecast| forecast.at(target));
            let stated =
                own.at(target).or(own.steps.first().copied().filter(|_| target < own.start && fallback.is_none()));
            let Some(stated) = stated else {
                steps.extend(fallback);
                continue;
            };
            let roots = stated.scaled(work).to_array().map(root);
            let opinions = Opinions { regression: roots, network: roots, persistence: roots, usual_rise: 0.0 };
            let published = recipe.apply(&opinions);
            // The lead in turn, or else the furthest one before it that the file has.
            if let Some(built_in) = fallback.filter(|_| lead <= checked_lead) {
                self.checks.retain(|check| check.origin < now);
                self.checks.push(Check { origin: now, target, opinions, published, built_in });
            }
            // The file may have an event in it already, so the two are never multiplied.
            let at = past.len() + lead as i64;
            let has_event = past.events().iter().any(|(steps, factor)| *factor > 1.0 && steps.contains(&at));
            // Judging a file takes many minutes, in which one that is too low must not cost the fleet its margin.
            is_too_low_now |= lead == 0 && fallback.is_some_and(|it| it.p50 > (1.0 + MATERIAL) * published.p95);
            steps.push(
                fallback.filter(|it| (has_event || is_too_low_now) && it.p50 > published.p50).unwrap_or(published),
            );
        }
        self.state = Some(self.judge());
        (!self.is_worse).then_some(Forecast { start: now, step, steps })
    }

    fn learn(&mut self, past: &Past, now: Timestamp) {
        let series = past.series();
        let is_due = |check: &mut Check| check.target < now - series.step() * UNSETTLED_STEPS as i32;
        for check in self.checks.extract_if(.., is_due) {
            let came = series.index_of(check.target).map(|at| past.usable(at as i64));
            let Some(Sample::Measured(actual)) = came else { continue };
            self.blend.learn(&check.opinions, check.published, actual, 1.0);
            self.tally.fade((-series.step().as_secs_f64() / SCORE_HALF_LIFE_SECONDS).exp2());
            self.tally.add(check.published, actual);
            for (tally, forecast) in self.lately.iter_mut().zip([check.published, check.built_in]) {
                tally.fade(1.0 - JUDGED_MINUTES.recip());
                tally.add(forecast, actual);
            }
        }
    }

    fn judge(&mut self) -> ExternalState {
        let [Some(own), Some(other)] = self.lately.map(|tally| tally.score()) else { return ExternalState::InUse };
        let most = other.loss * if self.is_worse { GOOD_AGAIN } else { CLEARLY_WORSE };
        self.is_worse = own.forecasts >= FEWEST_JUDGED && own.loss > most.max(other.loss + MATERIAL);
        if self.is_worse { ExternalState::Worse { loss: own.loss, built_in: other.loss } } else { ExternalState::InUse }
    }
}
