//! The slow work, packed up to run on another thread.

use super::Scaler;
use crate::{
    forecast::{Forecast, TrainJob, Trained},
    plan::{Calibration, Demand, Outlook, Reach, Service},
    units::Series,
};

/// Trains the forecaster, and calibrates the plan on what it would have forecast.
pub struct FitJob {
    pub(super) train: TrainJob,
    pub(super) history: Series,
    pub(super) service: Option<Service>,
    pub(super) reach: Reach,
    pub(super) attainment: f64,
    pub(super) generation: u64,
}

/// For [`Scaler::install`].
pub struct Fitted {
    trained: Trained,
    calibration: Option<Calibration>,
    generation: u64,
}

impl FitJob {
    pub fn run(self) -> Fitted {
        let trained = self.train.run();
        let calibration = self.service.and_then(|service| {
            let outlooks = trained.hindcast().iter().map(outlook);
            Calibration::replay(outlooks, &self.history, &service, self.reach, self.attainment)
        });
        Fitted { trained, calibration, generation: self.generation }
    }
}

impl Scaler {
    /// What was fitted for settings that have since changed is dropped.
    pub fn install(&mut self, fitted: Fitted) {
        self.tracker.install(fitted.trained);
        self.forecast_is_due = true;
        self.backfilled_at = None;
        if let Some(calibration) = fitted.calibration.filter(|_| fitted.generation == self.generation) {
            self.planner.calibrate(calibration);
        }
    }
}

pub(super) fn outlook(forecast: &Forecast) -> Outlook {
    let steps = forecast.steps.iter().map(|it| Demand::new(it.p50, it.p90));
    Outlook { start: forecast.start, step: forecast.step, steps: steps.collect() }
}
