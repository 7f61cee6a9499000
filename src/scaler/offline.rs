//! Drives a scaler without a thread pool, for every command that works from files.

use jiff::{SignedDuration, Timestamp};

use super::{Decision, FitJob, Fitted, Scaler};
use crate::{allocate::Grant, measure::Observation};

/// About what a fit takes to come back in `serve`.
const FIT_DELAY: SignedDuration = SignedDuration::from_secs(60);

pub struct Offline {
    scaler: Scaler,
    pending: Vec<(Timestamp, Fitted)>,
    has_fitted: bool,
}

impl Offline {
    pub fn new(scaler: Scaler) -> Self {
        Self { scaler, pending: Vec::new(), has_fitted: false }
    }

    pub fn scaler(&self) -> &Scaler {
        &self.scaler
    }

    pub fn scaler_mut(&mut self) -> &mut Scaler {
        &mut self.scaler
    }

    /// A whole tick of a scaler that gets all that it wants.
    pub fn step(&mut self, observation: &Observation) -> Decision {
        self.observe(observation);
        self.scaler.commit(&Grant::default())
    }

    /// The first fit counts at once, and each later one a minute after it was asked for.
    pub fn observe(&mut self, observation: &Observation) {
        for (_, fitted) in self.pending.extract_if(.., |(due, _)| *due <= observation.at) {
            self.scaler.install(fitted);
        }
        let sensed = self.scaler.sense(observation);
        let mut fitted = self.scaler.update_forecast(&sensed.appraisal).map(FitJob::run);
        if let Some(first) = fitted.take_if(|_| !self.has_fitted) {
            self.has_fitted = true;
            self.scaler.install(first);
            fitted = self.scaler.update_forecast(&sensed.appraisal).map(FitJob::run);
        }
        self.pending.extend(fitted.map(|fitted| (observation.at + FIT_DELAY, fitted)));
        self.scaler.plan(sensed, observation);
    }
}
