//! The slow part of tracking, packed up to run on another thread.

use std::sync::Arc;

use jiff::Timestamp;

use crate::forecast::blend::Blend;
use crate::forecast::features::Past;
use crate::forecast::hindcast::Trial;
use crate::forecast::model::Model;
use crate::forecast::quantiles::steps_in;
use crate::forecast::{Forecast, ModelKind};
use crate::spec::ForecastSettings;
use crate::units::Series;

/// Two sound models differ by about this much on a day's traffic by chance, and then the one that
/// has seen more is the better bet.
const CHANCE: f64 = 1.03;

#[derive(Debug)]
pub struct TrainJob {
    pub(super) generation: u64,
    pub(super) history: Series,
    pub(super) settings: ForecastSettings,
    pub(super) task: Task,
    pub(super) candidate: Option<Arc<Model>>,
}

#[derive(Debug)]
pub(super) enum Task {
    /// Fit a model, which must do no worse than the incumbent on what came after that was trained.
    Fit {
        kind: ModelKind,
        incumbent: Option<(Arc<Model>, Timestamp)>,
    },
    Calibrate(Arc<Model>),
}

#[derive(Debug)]
pub struct Trained {
    pub(super) generation: u64,
    /// The end of the history that the job saw.
    pub(super) until: Timestamp,
    pub(super) model: Arc<Model>,
    pub(super) blend: Blend,
    pub(super) candidate: Option<(Arc<Model>, Blend)>,
    hindcast: Vec<Forecast>,
}

impl TrainJob {
    pub fn history(&self) -> &Series {
        &self.history
    }

    /// The same job always gives the same result.
    pub fn run(self) -> Trained {
        self.train(true)
    }

    /// The same model and calibration, sooner, for a caller that plans no fleet.
    pub fn run_without_hindcast(self) -> Trained {
        self.train(false)
    }

    fn train(self, keeps_hindcast: bool) -> Trained {
        let past = Past::new(&self.history, &self.settings);
        let leads = steps_in(self.settings.horizon, self.history.step());
        let trial = match self.task {
            Task::Calibrate(model) => Trial::frozen(&past, model),
            Task::Fit { kind, incumbent } => {
                let challenger = Trial::held_out(&past, Model::fit(kind, &past, leads));
                let better = incumbent.and_then(|(model, trained_at)| {
                    let (incumbent, unseen) =
                        (Trial::frozen(&past, model), self.history.index_of(trained_at).unwrap_or(0));
                    (challenger.loss_since(unseen)? > CHANCE * incumbent.loss_since(unseen)?).then_some(incumbent)
                });
                better.unwrap_or(challenger)
            }
        };
        let (hindcast, blend) = if keeps_hindcast { trial.replay(leads) } else { (Vec::new(), trial.calibrate(leads)) };
        let candidate = self.candidate.map(|model| (model.clone(), Trial::frozen(&past, model).calibrate(leads)));
        Trained {
            generation: self.generation,
            until: self.history.end(),
            model: trial.model,
            blend,
            candidate,
            hindcast,
        }
    }
}

impl Trained {
    /// One forecast from each step of the last few days, oldest first.
    pub fn hindcast(&self) -> &[Forecast] {
        &self.hindcast
    }
}
