//! Forecasts the last days of history over again, to calibrate a model and to judge it.

use std::ops::Range;
use std::sync::Arc;

use jiff::SignedDuration;

use super::Forecast;
use super::blend::Blend;
use super::features::{Frame, Past};
use super::follower::{CHECKS, Follower, checked_lead};
use super::model::Model;
use super::quantiles::steps_in;
use super::regression::{Fitted, Regression};
use super::score::Tally;
use crate::units::Sample;

/// Two days of minutes; coarser steps reach further back.
const MOST_ORIGINS: usize = 2880;
/// Bounds the time and memory that a long horizon takes.
const MOST_ROWS: usize = 180_000;
/// Keeps the network's working set in the cache.
const ROWS_PER_BATCH: usize = 480;
const WARM_UP: SignedDuration = SignedDuration::from_mins(10);

/// A model beside the history that it is to be tried on.
pub struct Trial<'a> {
    pub model: Arc<Model>,
    past: &'a Past<'a>,
    frame: Frame,
    /// For a model that was fitted to this very history.
    fitted: Option<Fitted>,
}

impl<'a> Trial<'a> {
    /// Tries a model that was just fitted, each step with the regression that did not learn from it.
    pub fn held_out(past: &'a Past, (model, frame, fitted): (Model, Frame, Fitted)) -> Self {
        Self { model: Arc::new(model), past, frame, fitted: Some(fitted) }
    }

    pub fn frozen(past: &'a Past, model: Arc<Model>) -> Self {
        let frame = Frame::for_training(past, model.layout, origins(past, model.layout.leads));
        Self { model, past, frame, fitted: None }
    }

    /// One forecast of `leads` steps from each recent origin, and the blend that they leave behind.
    pub fn replay(&self, leads: usize) -> (Vec<Forecast>, Blend) {
        let model_leads = self.model.layout.leads;
        let origins: Vec<_> = origins(self.past, model_leads).collect();
        let mut follower = Follower::new(self.model.clone());
        let mut forecasts = Vec::with_capacity(origins.len());
        for origins in origins.chunks(ROWS_PER_BATCH.div_ceil(model_leads)) {
            let opinions = self.model.consult(&self.frame, origins.iter().map(|&step| (step, self.regression(step))));
            for (&origin, opinions) in origins.iter().zip(opinions.chunks(model_leads)) {
                forecasts.push(follower.publish(self.past, origin, &opinions[..leads]));
            }
        }
        (forecasts, follower.blend)
    }

    /// The blend that [`Self::replay`] leaves behind. It learns from a few leads of each forecast and watches the first
    /// for a shift, so the others are not worked out.
    pub fn calibrate(&self, leads: usize) -> Blend {
        let origins: Vec<_> = origins(self.past, self.model.layout.leads).collect();
        let count = 1 + CHECKS.min(leads);
        let lead_at = |origin, place| if place == 0 { 0 } else { checked_lead(self.past, origin, place - 1, leads) };
        let mut follower = Follower::new(self.model.clone());
        for origins in origins.chunks(ROWS_PER_BATCH / count) {
            let regressions = origins.iter().map(|&step| (step, self.regression(step)));
            let opinions = self.model.consult_on(&self.frame, regressions, count, lead_at);
            for (&origin, known) in origins.iter().zip(opinions.chunks(count)) {
                let mut all = vec![known[0]; leads];
                known.iter().enumerate().for_each(|(place, opinions)| all[lead_at(origin, place)] = *opinions);
                follower.publish(self.past, origin, &all);
            }
        }
        follower.blend
    }

    /// The loss before calibration, on a sample of the origins from `first` on.
    pub fn loss_since(&self, first: usize) -> Option<f64> {
        let leads = self.model.layout.leads;
        let all = origins(self.past, leads);
        let recent = first.max(all.start)..all.end;
        // An odd stride does not fall in step with the hour.
        let stride = (recent.len() * leads / 4000) | 1;
        let (recipe, mut tally) = (Blend::new(self.model.kind, self.model.step).recipe(), Tally::default());
        let origins: Vec<_> = recent.step_by(stride).collect();
        let opinions = self.model.consult(&self.frame, origins.iter().map(|&step| (step, self.regression(step))));
        for (index, opinions) in opinions.iter().enumerate() {
            if let Sample::Measured(actual) = self.past.usable((origins[index / leads] + index % leads) as i64) {
                tally.add(recipe.apply(opinions), actual);
            }
        }
        tally.score().map(|score| score.loss)
    }

    fn regression(&self, step: usize) -> &Regression {
        self.fitted.as_ref().map_or(&self.model.regression, |fitted| fitted.blind_to(step))
    }
}

fn origins(past: &Past, leads: usize) -> Range<usize> {
    let series = past.series();
    let first_known = series.raw_rates().iter().position(|rate| !rate.is_nan()).unwrap_or(series.len());
    let earliest = (first_known + steps_in(WARM_UP, series.step())).min(series.len());
    earliest.max(series.len().saturating_sub(MOST_ORIGINS.min(MOST_ROWS / leads)))..series.len()
}
