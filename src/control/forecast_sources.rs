//! The conditions on the model files and the external forecast that a scaler names.

use super::{
    ScalerView,
    conditions::{Finding, bad, good},
    entry::Entry,
};
use crate::{
    forecast::ExternalState,
    units::{minute, number},
};

const MODELS_LOADED: &str = "ModelsLoaded";
const EXTERNAL_FORECAST: &str = "ExternalForecast";

pub(super) fn models(entry: &Entry, view: &ScalerView) -> Option<Finding> {
    let pinned = entry.pinned.problem.as_ref().or(view.health.pinned_problem.as_ref());
    let candidate = entry.candidate.problem.as_ref().or(view.health.candidate_problem.as_ref());
    let of_another = entry.pinned.model.as_ref().and_then(|model| model.doubt_about_scaler(&entry.object.key.name));
    let doubt = of_another.or(view.health.pinned_doubt.clone());
    match (pinned, candidate) {
        (Some(problem), _) => Some(bad(
            MODELS_LOADED,
            "BadModel",
            format!("spec.forecast.model: {problem}. The default model is in use."),
        )),
        (None, Some(problem)) => {
            Some(bad(MODELS_LOADED, "BadCandidate", format!("spec.forecast.candidate: {problem}")))
        }
        (None, None) if let Some(doubt) = doubt => Some(bad(
            MODELS_LOADED,
            "OtherService",
            format!("spec.forecast.model may be another service's: {doubt}. It is in use all the same."),
        )),
        (None, None) => (entry.settings.model.is_some() || entry.settings.candidate.is_some())
            .then(|| good(MODELS_LOADED, "Loaded", "the model files are loaded")),
    }
}

pub(super) fn external(entry: &Entry, view: &ScalerView) -> Option<Finding> {
    let set_aside = |reason, problem: &str| {
        bad(EXTERNAL_FORECAST, reason, format!("spec.forecast.external: {problem}. The built-in forecast is in use."))
    };
    if let Some(problem) = &entry.external.problem {
        return Some(set_aside("Unreadable", problem));
    }
    Some(match view.health.external?.state {
        ExternalState::InUse => good(EXTERNAL_FORECAST, "InUse", "the plan follows the external forecast"),
        ExternalState::Stale { needed } => set_aside(
            "Stale",
            &format!("it does not cover {}, when a replica ordered now would be ready", minute(needed)),
        ),
        ExternalState::Worse { loss, built_in } => {
            let (loss, built_in) = (number(loss), number(built_in));
            set_aside("Worse", &format!("its loss of late is {loss}, and the built-in forecast's is {built_in}"))
        }
    })
}
