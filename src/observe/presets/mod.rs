//! What each engine calls its metrics.

mod hugging_face;
mod llamacpp;
mod nvidia;
mod routers;
mod sglang;
mod sidecar;
mod vllm;

pub(super) use routers::router_preset;

use super::terms::Term;
use crate::spec::{ByBound, Engine};

/// A metric by its names, newest first. A pod that has several is read by the first only.
#[derive(Clone, Copy)]
pub(super) struct Metric {
    pub names: &'static [&'static str],
    /// Further label matchers, each after a comma.
    pub filter: &'static str,
    /// Brings it to requests, tokens or seconds.
    pub scale: f64,
}

impl Metric {
    /// Its names, each also as it comes through a gateway that allows no colons.
    pub fn spellings(self) -> impl Iterator<Item = String> {
        self.names.iter().flat_map(|name| {
            let without_colon = name.contains(':').then(|| name.replace(':', "_"));
            std::iter::once((*name).to_owned()).chain(without_colon)
        })
    }
}

const fn named(names: &'static [&'static str]) -> Metric {
    Metric { names, filter: "", scale: 1.0 }
}

const fn only(filter: &'static str, names: &'static [&'static str]) -> Metric {
    Metric { names, filter, scale: 1.0 }
}

pub(super) struct Preset {
    pub waiting: Metric,
    /// The series by which a pod is seen to report, if that is not `waiting`.
    pub reports_by: Option<Metric>,
    /// The part of those that another replica would relieve.
    pub waiting_for_room: Option<Metric>,
    pub running: Option<Metric>,
    pub cache_usage: Option<Metric>,
    /// Labels over which a series repeats one value.
    pub repeated_over: &'static str,
    /// Its series appear only with the first request.
    pub starts_without_series: bool,
    /// The queue is in front of the engine, whose time to the first token leaves it out.
    pub waits_before_engine: bool,
    /// The calls that its web server answered without an error, those whose client left included.
    pub ended_calls: Option<Metric>,
    /// A term that is listed twice in a row is the sum of the two.
    pub counters: &'static [(Term, Metric)],
    /// Read only live.
    pub gauges: &'static [(Term, Metric)],
    /// The terms for a histogram's sum and count.
    pub histograms: &'static [(Term, Term, Metric)],
    /// For each bound, a histogram with one observation for each request.
    pub bounded: ByBound<Option<Metric>>,
}

impl Preset {
    pub fn sign_of_life(&self) -> Metric {
        self.reports_by.unwrap_or(self.waiting)
    }
}

/// A retry is not new demand.
const FIRST: &str = r#",attempt="first""#;
/// Batch work is demand, but its wait is not held to the objective.
const URGENT: &str = r#",attempt="first",class!="batch""#;

/// What every engine has is a queue. A preset states whatever else its own has.
const fn with_queue(waiting: Metric) -> Preset {
    Preset {
        waiting,
        reports_by: None,
        waiting_for_room: None,
        running: None,
        cache_usage: None,
        repeated_over: "",
        starts_without_series: false,
        waits_before_engine: false,
        ended_calls: None,
        counters: &[],
        gauges: &[],
        histograms: &[],
        bounded: ByBound { queue_wait: None, time_to_first_token: None, inter_token_latency: None },
    }
}

pub(super) fn preset(engine: Engine) -> &'static Preset {
    match engine {
        Engine::Vllm => &vllm::VLLM,
        Engine::Sglang => &sglang::SGLANG,
        Engine::Trtllm => &nvidia::TRTLLM,
        Engine::Triton => &nvidia::TRITON,
        Engine::Tgi => &hugging_face::TGI,
        Engine::Tei => &hugging_face::TEI,
        Engine::Llamacpp => &llamacpp::LLAMACPP,
        Engine::Sidecar => &sidecar::SIDECAR,
    }
}
