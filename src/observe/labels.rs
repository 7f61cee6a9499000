//! The labels that say whose a series is, which differ between installations.

use super::{Labels, quote};

/// Two jobs, two Prometheus servers, or the two halves of a pair, each with its own copy of a pod's series.
const USUAL_SCRAPER_LABELS: [&str; 4] = ["job", "prometheus", "prometheus_replica", "__replica__"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelNames {
    pub namespace: String,
    pub pod: String,
    /// What this cluster's series have, in a store that holds several clusters.
    pub cluster: Labels,
    /// What tells copies of one series apart, besides the usual labels.
    pub replicas: Vec<String>,
}

impl Default for LabelNames {
    fn default() -> Self {
        Self { namespace: "namespace".into(), pod: "pod".into(), cluster: Labels::new(), replicas: Vec::new() }
    }
}

impl LabelNames {
    /// The matchers that every selector starts with, each before a comma.
    pub(super) fn in_cluster(&self) -> String {
        self.cluster.iter().map(|(name, value)| format!("{name}={},", quote(value))).collect::<Vec<_>>().concat()
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> String {
        format!("{}{}={}", self.in_cluster(), self.namespace, quote(namespace))
    }

    /// A list for `by`.
    pub(super) fn scrapers(&self) -> String {
        let added = self.replicas.iter().map(String::as_str);
        USUAL_SCRAPER_LABELS.into_iter().chain(added).collect::<Vec<_>>().join(",")
    }
}
