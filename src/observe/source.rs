//! Where one scaler's demand is to be found.

use jiff::SignedDuration;

use super::{LabelNames, Labels, PodNames, Trace, quote};
use crate::spec::{Engine, Queries, Settings};

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The presets never read outside it.
    pub namespace: String,
    pub engine: Engine,
    pub selection: Selection,
    pub queries: Queries,
    /// A request that waited longer is late.
    pub queue_wait: SignedDuration,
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
            engine: settings.metrics.engine,
            selection: if labels.is_empty() { Selection::Pods(pods) } else { Selection::Labels(labels.clone()) },
            queries: settings.metrics.queries.clone().unwrap_or_default(),
            queue_wait: settings.objective.longest_wait(),
        }
    }

    /// The label matchers of this source's series.
    pub fn matchers(&self, names: &LabelNames) -> String {
        let own = match &self.selection {
            Selection::Pods(pods) => {
                let patterns: Vec<_> = pods.iter().map(PodNames::pattern).collect();
                format!("{0}!=\"\",{0}=~{1}", names.pod, quote(&patterns.join("|")))
            }
            Selection::Labels(labels) => {
                labels.iter().map(|(name, value)| format!("{name}={}", quote(value))).collect::<Vec<_>>().join(",")
            }
        };
        format!("{}={},{own}", names.namespace, quote(&self.namespace))
    }

    /// This source's share of a batched reply, which must be sorted by [`sort_by_pod`].
    pub(super) fn select<'a>(&self, sorted: &'a [Trace], names: &LabelNames) -> Vec<&'a Trace> {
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
                .flat_map(|pods| starting_with(pods.prefix()).iter().filter(|it| pods.matches(it.label(&names.pod))))
                .collect(),
            Selection::Labels(labels) => starting_with("")
                .iter()
                .filter(|trace| labels.iter().all(|(name, value)| trace.label(name) == value))
                .collect(),
        }
    }
}

pub(super) fn sort_by_pod(traces: &mut [Trace], names: &LabelNames) {
    traces.sort_by_cached_key(|trace| {
        let (namespace, pod) = place(trace, names);
        (namespace.to_owned(), pod.to_owned())
    });
}

fn place<'a>(trace: &'a Trace, names: &LabelNames) -> (&'a str, &'a str) {
    (trace.label(&names.namespace), trace.label(&names.pod))
}
