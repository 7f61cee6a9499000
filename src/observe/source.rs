//! Where one scaler's demand is to be found.

use jiff::SignedDuration;

use super::{Column, LabelNames, Labels, PodNames, Trace, quote};
use crate::spec::{ByBound, Engine, Queries, Router, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The presets never read outside it.
    pub namespace: String,
    /// One that is not stated is taken to be vLLM until [`super::find_engines`] tells otherwise.
    pub engine: Engine,
    pub is_engine_stated: bool,
    pub selection: Selection,
    pub queries: Queries,
    pub router: Option<Router>,
    /// A request that took longer missed that bound. The wait always has one.
    pub limits: ByBound<Option<SignedDuration>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Pods(Vec<PodNames>),
    Labels(Labels),
}

impl Source {
    /// `pods` is used unless the scaler selects by labels.
    pub fn new(namespace: &str, settings: &Settings, pods: Vec<PodNames>) -> Self {
        let labels = &settings.metrics.match_labels;
        Self {
            namespace: namespace.to_owned(),
            engine: settings.metrics.engine.unwrap_or_default(),
            is_engine_stated: settings.metrics.engine.is_some(),
            selection: if labels.is_empty() { Selection::Pods(pods) } else { Selection::Labels(labels.clone()) },
            queries: settings.metrics.queries.clone().unwrap_or_default(),
            router: settings.metrics.router.clone(),
            limits: ByBound { queue_wait: Some(settings.objective.longest_wait()), ..settings.objective.bounds },
        }
    }

    /// Whether its demand is the sum of what its own pods count.
    pub fn counts_demand_in_pods(&self) -> bool {
        self.queries.arrivals_per_second.is_none() && self.router.is_none()
    }

    /// The label matchers of this source's series.
    pub fn matchers(&self, names: &LabelNames) -> String {
        let own = match &self.selection {
            // An empty pattern would match every series that names no pod.
            Selection::Pods(pods) if pods.is_empty() => format!(r#"{0}!="",{0}="""#, names.pod),
            Selection::Pods(pods) => {
                let patterns: Vec<_> = pods.iter().map(PodNames::pattern).collect();
                format!("{}=~{}", names.pod, quote(&patterns.join("|")))
            }
            Selection::Labels(labels) if labels.is_empty() => return names.in_namespace(&self.namespace),
            Selection::Labels(labels) => {
                labels.iter().map(|(name, value)| format!("{name}={}", quote(value))).collect::<Vec<_>>().join(",")
            }
        };
        format!("{},{own}", names.in_namespace(&self.namespace))
    }

    /// This source's share of a batched reply, which must be sorted by [`sort_by_pod`].
    pub(super) fn select<'a, T: Labelled>(&self, sorted: &'a [T], names: &LabelNames) -> Vec<&'a T> {
        let starting_with = |prefix: &str| {
            let first = sorted.partition_point(|trace| place(trace, names) < (&self.namespace, prefix));
            let count = sorted[first..].partition_point(|trace| {
                let (namespace, pod) = place(trace, names);
                namespace == self.namespace && pod.starts_with(prefix)
            });
            &sorted[first..first + count]
        };
        match &self.selection {
            Selection::Pods(pods) => pods
                .iter()
                .flat_map(|pods| {
                    starting_with(pods.prefix()).iter().filter(|trace| pods.matches(trace.label(&names.pod)))
                })
                .collect(),
            Selection::Labels(labels) => starting_with("")
                .iter()
                .filter(|trace| labels.iter().all(|(name, value)| trace.label(name) == value))
                .collect(),
        }
    }
}

/// A series of a reply.
pub(super) trait Labelled {
    fn label(&self, name: &str) -> &str;
}

impl Labelled for Trace {
    fn label(&self, name: &str) -> &str {
        self.label(name)
    }
}

impl Labelled for Column {
    fn label(&self, name: &str) -> &str {
        self.label(name)
    }
}

pub(super) fn sort_by_pod(traces: &mut [impl Labelled], names: &LabelNames) {
    traces.sort_by_cached_key(|trace| {
        let (namespace, pod) = place(trace, names);
        (namespace.to_owned(), pod.to_owned())
    });
}

fn place<'a>(trace: &'a impl Labelled, names: &LabelNames) -> (&'a str, &'a str) {
    (trace.label(&names.namespace), trace.label(&names.pod))
}
