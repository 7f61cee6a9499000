//! One deployment's forecasting over time: when to retrain, which model speaks, and how it is doing.

mod health;
mod job;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

pub use health::{Health, Seasons};
use job::Task;
pub use job::{TrainJob, Trained};

use super::external::External;
use super::features::Past;
use super::follower::Follower;
use super::model::Model;
use super::quantiles::steps_in;
use super::score::Tally;
use super::{Explanation, ExternalForecasts, Forecast, ModelFile, ModelKind, Parts, explanation};
use crate::spec::ForecastSettings;
use crate::units::{MINUTE, Series};

const FEWEST_TO_FORECAST: usize = 10;
const FEWEST_TO_TRAIN: usize = 30;
const RETRAIN_EVERY: SignedDuration = SignedDuration::from_hours(24);
const RETRAIN_ON_DRIFT_AFTER: SignedDuration = SignedDuration::from_hours(3);
/// Longer than a full queue of fits takes.
const JOB_LOST_AFTER: SignedDuration = SignedDuration::from_mins(30);

#[derive(Debug)]
pub struct Tracker {
    settings: ForecastSettings,
    kind: ModelKind,
    step: SignedDuration,
    known_steps: usize,
    /// The latest model fitted here, kept through a pin so that rolling back is immediate.
    own: Option<(Arc<Model>, Timestamp)>,
    pinned: Option<Arc<ModelFile>>,
    candidate: Option<Arc<ModelFile>>,
    active: Follower,
    challenger: Option<Follower>,
    forecast: Option<Forecast>,
    external: Option<External>,
    /// The external forecast, while it is in use.
    replacement: Option<Forecast>,
    pinned_doubt: Option<String>,
    /// Counts the changes that make a job under way useless.
    generation: u64,
    last_job: Option<Issued>,
    retrain_requested: bool,
}

#[derive(Clone, Copy, Debug)]
struct Issued {
    at: Timestamp,
    known_steps: usize,
    installed: bool,
}

impl Tracker {
    pub fn new(settings: ForecastSettings) -> Self {
        Self::of_kind(ModelKind::default(), settings)
    }

    pub(super) fn of_kind(kind: ModelKind, settings: ForecastSettings) -> Self {
        let untrained = Model::untrained(kind, MINUTE, steps_in(settings.horizon, MINUTE));
        Self {
            settings,
            kind,
            step: MINUTE,
            known_steps: 0,
            own: None,
            pinned: None,
            candidate: None,
            active: Follower::new(Arc::new(untrained)),
            challenger: None,
            forecast: None,
            external: None,
            replacement: None,
            pinned_doubt: None,
            generation: 0,
            last_job: None,
            retrain_requested: false,
        }
    }

    pub fn configure(&mut self, settings: ForecastSettings) {
        if settings != self.settings {
            self.settings = settings;
            self.start_again();
        }
    }

    /// Much older history has arrived, so what was learned without it is no standard to meet.
    pub fn history_replaced(&mut self) {
        self.start_again();
    }

    pub fn request_retrain(&mut self) {
        self.retrain_requested = true;
    }

    pub fn set_pinned(&mut self, file: Option<Arc<ModelFile>>) {
        if !same_file(self.pinned.as_deref(), file.as_deref()) {
            (self.pinned, self.pinned_doubt) = (file, None);
            self.start_again();
        }
    }

    pub fn set_candidate(&mut self, file: Option<Arc<ModelFile>>) {
        if !same_file(self.candidate.as_deref(), file.as_deref()) {
            self.candidate = file;
            self.challenger = self.usable(self.candidate.as_ref()).map(Follower::new);
            if self.challenger.is_some() {
                // The two scores are only comparable over the same steps.
                self.active.tally = Tally::default();
                self.request_retrain();
            }
        }
    }

    /// Forecasts from the end of `history`, and says when training is due. Calling it again with the
    /// same history only takes up what has changed since, such as a new model.
    pub fn update(&mut self, history: &Series) -> Option<TrainJob> {
        if history.step() != self.step {
            self.step = history.step();
            self.start_again();
        }
        self.known_steps = history.known();
        if self.known_steps < FEWEST_TO_FORECAST {
            self.forecast = None;
            return None;
        }
        let past = Past::new(history, &self.settings);
        let leads = self.leads();
        self.forecast = Some(self.active.forecast_latest(&past, leads));
        if let Some(challenger) = &mut self.challenger {
            challenger.forecast_latest(&past, leads);
        }
        self.training_is_due(history.end()).then(|| self.job(history))
    }

    pub fn set_external(&mut self, forecasts: Option<Arc<ExternalForecasts>>) {
        match (forecasts, &mut self.external) {
            (Some(forecasts), Some(external)) => external.replace(forecasts),
            (forecasts, _) => self.external = forecasts.map(External::new),
        }
    }

    /// Follows [`Self::update`]. One request is `work` in the unit of `history`. Returns whether an external forecast
    /// has just gone out of use.
    pub fn update_external(&mut self, history: &Series, work: f64, lead_time: SignedDuration) -> bool {
        let (was_in_use, reach) = (self.replacement.is_some(), (lead_time, self.leads()));
        let external = self.external.as_mut().filter(|_| !history.is_empty());
        self.replacement = external
            .and_then(|it| it.forecast(&Past::new(history, &self.settings), self.forecast.as_ref(), work, reach));
        was_in_use && self.replacement.is_none()
    }

    pub fn forecast(&self) -> Option<&Forecast> {
        self.replacement.as_ref().or(self.forecast.as_ref())
    }

    /// Of the latest forecast, which was made from `history`.
    pub fn explain(&self, history: &Series) -> Option<Explanation> {
        let built_in = self.forecast.as_ref()?;
        let medians = self.active.medians.iter().zip(&built_in.steps).map(|(plain, step)| (*plain, step.p50));
        let parts = explanation::split(&Past::new(history, &self.settings), self.active.model.layout.weekend, medians);
        let replaced = built_in.steps.iter().zip(&self.forecast()?.steps).map(|(own, used)| used.p50 - own.p50);
        let parts = parts.into_iter().zip(replaced).map(|(parts, external)| Parts { external, ..parts }).collect();
        Some(Explanation { parts, weights: Some(self.active.weights()) })
    }

    /// Takes effect at the next [`Self::update`]. A result that has been overtaken is dropped, and gives false.
    pub fn install(&mut self, trained: Trained) -> bool {
        let generation = self.generation;
        let Some(issued) = self.last_job.as_mut().filter(|_| trained.generation == generation) else { return false };
        if issued.installed && trained.until < issued.at {
            return false;
        }
        issued.installed = true;
        if self.usable(self.pinned.as_ref()).is_none() && !Arc::ptr_eq(&trained.model, &self.active.model) {
            self.own = Some((trained.model.clone(), trained.until));
        }
        (self.active.model, self.active.blend) = (trained.model, trained.blend);
        if let Some((challenger, (model, blend))) = self.challenger.as_mut().zip(trained.candidate)
            && Arc::ptr_eq(&challenger.model, &model)
        {
            challenger.blend = blend;
        }
        true
    }

    pub fn health(&self) -> Health {
        let problem = |file: Option<&ModelFile>| Some(file?.suits(self.step, &self.settings).err()?.to_string());
        let pinned_problem = problem(self.pinned.as_deref());
        let (model, trained_at) = match self.pinned.as_ref().filter(|_| pinned_problem.is_none()) {
            Some(file) => (file.pinned_name(), Some(file.description().until)),
            None => (self.kind.to_string(), self.own.as_ref().map(|(_, trained_at)| *trained_at)),
        };
        let history = self.step * self.known_steps as i32;
        Health {
            model,
            trained_at,
            history,
            seasons: Seasons::within(history),
            fallen_back: self.active.blend.recipe().has_fallen_back(),
            live: self.active.tally.score(),
            candidate: self.challenger.as_ref().and_then(|challenger| challenger.tally.score()),
            external: self.external.as_ref().and_then(External::health),
            pinned_doubt: self.pinned_doubt.clone(),
            pinned_problem,
            candidate_problem: problem(self.candidate.as_deref()),
        }
    }

    fn leads(&self) -> usize {
        steps_in(self.settings.horizon, self.step)
    }

    fn usable(&self, file: Option<&Arc<ModelFile>>) -> Option<Arc<Model>> {
        file.filter(|file| file.suits(self.step, &self.settings).is_ok()).map(|file| file.model().clone())
    }

    /// Disowns the jobs under way, and carries on with the best model to hand until the next one ends.
    fn start_again(&mut self) {
        self.generation += 1;
        self.last_job = None;
        let leads = self.leads();
        self.own.take_if(|(model, _)| model.step != self.step || model.layout.leads < leads);
        let model = (self.usable(self.pinned.as_ref()))
            .or_else(|| self.own.as_ref().map(|(model, _)| model.clone()))
            .unwrap_or_else(|| Arc::new(Model::untrained(self.kind, self.step, leads)));
        if !Arc::ptr_eq(&model, &self.active.model) {
            self.active = Follower::new(model);
        }
        self.active.tally = Tally::default();
        self.challenger = self.usable(self.candidate.as_ref()).map(Follower::new);
    }

    fn training_is_due(&self, now: Timestamp) -> bool {
        if self.known_steps < FEWEST_TO_TRAIN {
            return false;
        }
        let Some(last) = self.last_job else { return true };
        let age = now.duration_since(last.at);
        if !last.installed {
            return age >= JOB_LOST_AFTER;
        }
        self.retrain_requested
            // A short history is soon made of other hours than the model saw.
            || age >= RETRAIN_EVERY.min(self.settings.history / 4)
            || self.known_steps * 4 >= last.known_steps * 5
            || (age >= RETRAIN_ON_DRIFT_AFTER && self.active.blend.has_drifted())
    }

    fn job(&mut self, history: &Series) -> TrainJob {
        // After a fresh start the model in use was fitted to other history or settings.
        let incumbent =
            self.own.clone().filter(|(model, _)| self.last_job.is_some() && model.layout.leads == self.leads());
        let task = self.usable(self.pinned.as_ref()).map_or(Task::Fit { kind: self.kind, incumbent }, Task::Calibrate);
        self.pinned_doubt = self.pinned.as_ref().and_then(|file| file.doubt_about_level(history));
        self.last_job = Some(Issued { at: history.end(), known_steps: self.known_steps, installed: false });
        self.retrain_requested = false;
        TrainJob {
            generation: self.generation,
            history: history.clone(),
            settings: self.settings.clone(),
            task,
            candidate: self.challenger.as_ref().map(|challenger| challenger.model.clone()),
        }
    }
}

fn same_file(left: Option<&ModelFile>, right: Option<&ModelFile>) -> bool {
    left.map(ModelFile::checksum) == right.map(ModelFile::checksum)
}
