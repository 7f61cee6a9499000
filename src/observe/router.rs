//! Demand and the queue as a router sees them, which it does before the pods and while there are none.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    LiveReading, Prometheus, QueryError, Selection, Source,
    presets::{Preset, router_preset},
    promql::{Query, Window},
    signals::at_least_zero,
    terms::{Place, Term, Terms},
};
use crate::{
    measure::StoredWork,
    spec::{Bound, RouterKind},
};

/// The terms of each of a router's pods.
pub(super) struct RouterReading {
    pods: Vec<Terms>,
}

impl Source {
    /// The router's preset, and where its series are. Istio's are those of the target's own pods.
    pub(super) fn of_router(&self) -> Option<(&'static Preset, Self)> {
        let router = self.router.as_ref()?;
        let is_in_the_pods = router.kind == RouterKind::Istio && router.match_labels.is_empty();
        let selection =
            if is_in_the_pods { self.selection.clone() } else { Selection::Labels(router.match_labels.clone()) };
        Some((router_preset(router.kind), Self { selection, router: None, ..self.clone() }))
    }
}

impl RouterReading {
    /// `None` for a source without a router.
    pub async fn read(prometheus: &Prometheus, source: &Source, at: Timestamp) -> Option<Result<Self, String>> {
        let ((preset, router), names) = (source.of_router()?, &prometheus.label_names);
        let query = Query::single(preset, &router, names, Window::Either).live(source.limits);
        let read = async {
            let reply = query.instant(prometheus, at).await.map_err(|error| error.to_string())?;
            if let Some(warning) = reply.warning {
                return Err(QueryError::Partial(warning).to_string());
            }
            let mut pods = BTreeMap::<&str, Terms>::new();
            for trace in &reply.traces {
                if let Some((place, value)) = Place::of(&trace.labels).zip(trace.last()) {
                    pods.entry(trace.label(&names.pod)).or_default().add(place, value);
                }
            }
            if !pods.values().any(|pod| pod.has(Term::Reporting) && pod.counts_requests()) {
                return Err(format!(
                    "no fresh series of {}{{{}}}",
                    preset.counters[0].1.names[0],
                    router.matchers(names)
                ));
            }
            Ok(Self { pods: pods.into_values().collect() })
        };
        Some(read.await.map_err(|problem| format!("spec.metrics.router: {problem}")))
    }

    fn sum(&self, read: impl Fn(&Terms) -> Option<f64>) -> Option<f64> {
        self.pods.iter().filter_map(read).reduce(|sum, value| sum + value)
    }

    /// Every gateway reports the same store.
    fn stored_work(&self) -> Option<StoredWork> {
        let highest = |term: Term| self.pods.iter().filter_map(|pod| pod.get(term)).reduce(f64::max);
        let reports = self.pods.iter().filter_map(|pod| pod.get(Term::StoredDue).zip(pod.get(Term::StoredDueSeconds)));
        let (requests, due_seconds) = reports.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let service_seconds = highest(Term::StoredServiceSeconds).filter(|seconds| *seconds > 0.0);
        Some(StoredWork { requests, due_seconds, service_seconds })
    }
}

impl LiveReading {
    /// Takes demand from the router, and adds its queue and its misses to the engines'. The engines need not report:
    /// whether some should is for the caller to tell, who knows how many are ready.
    pub(super) fn behind(mut self, router: Result<RouterReading, String>, source: &Source) -> Self {
        let router = match router {
            Ok(router) => router,
            // The engines would count stored work as demand, and nothing that is held.
            Err(problem) => return Self { pods: self.pods, ..Self::failed(problem) },
        };
        let engines = self.traffic;
        let held = router.sum(Terms::waiting).unwrap_or(0.0);
        let at_engines = router.sum(|pod| pod.get(Term::Running));
        self.traffic.arrivals_per_second = router.sum(|pod| Some(pod.arrivals())).map(at_least_zero);
        self.traffic.interactive_per_second = router.sum(|pod| pod.get(Term::Interactive));
        // Only live requests count, though stored ones may be what waits at an engine.
        let queued = engines.waiting.unwrap_or(0.0).min(at_engines.unwrap_or(f64::MAX));
        self.traffic.waiting = Some(held + queued);
        self.traffic.running =
            at_engines.map(|sent| sent - queued).or(engines.running).or(self.pods.is_empty().then_some(0.0));
        if self.pods.is_empty() {
            // With no replica to give way to them, requests of class batch are a reason for one too.
            self.traffic.waiting = Some(held + router.sum(|pod| pod.get(Term::BatchWaiting)).unwrap_or(0.0));
        }

        let first_tokens: Vec<f64> = self.pods.values().filter_map(|pod| pod.first_token_seconds).collect();
        let in_engine = first_tokens.iter().sum::<f64>() / first_tokens.len().max(1) as f64;
        let lost = router.sum(|pod| Some(pod.lost())).unwrap_or(0.0);
        for (bound, spent) in [(Bound::QueueWait, 0.0), (Bound::TimeToFirstToken, in_engine)] {
            let Some(limit) = source.limits[bound].map(|limit| limit.as_secs_f64()) else { continue };
            let slow = router.sum(|pod| pod.slow(Bound::QueueWait, (limit - spent).max(limit / 10.0)));
            let with_router = |of_engines: Option<f64>| match (of_engines, slow) {
                (None, None) => None,
                _ => Some(of_engines.unwrap_or(0.0) + slow.unwrap_or(0.0) + lost),
            };
            self.traffic.misses_per_second[bound] = with_router(engines.misses_per_second[bound]);
            self.leavers.other_misses[bound] = with_router(self.leavers.other_misses[bound]);
        }

        // A replica's limit is learned from its queue, which now stands in the router.
        let share = held / self.pods.len() as f64;
        self.pods.values_mut().for_each(|pod| pod.waiting = pod.waiting.map(|own| own + share));
        Self { stored: router.stored_work(), summed_over_pods: true, incomplete: false, problem: None, ..self }
    }
}
