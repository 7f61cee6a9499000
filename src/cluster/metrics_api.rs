//! Who answers on the cluster's one external metrics API.

use kube::Client;

use super::call;

pub const METRICS_GROUP: &str = "external.metrics.k8s.io";
pub const METRICS_VERSION: &str = "v1beta1";
pub const METRIC: &str = "foresail-desired-replicas";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetricsApi {
    Foresail,
    OtherAdapter,
    NotRegistered,
    /// Registered, but its adapter cannot be reached, so whose it is cannot be told.
    Unavailable(String),
}

/// Asks by the HPA's own path, so the answer holds however the APIService is named and routed.
pub async fn find_metrics_api(client: &Client) -> MetricsApi {
    match call(client.list_api_group_resources(&format!("{METRICS_GROUP}/{METRICS_VERSION}"))).await {
        Ok(list) if list.resources.iter().any(|resource| resource.name == METRIC) => MetricsApi::Foresail,
        Ok(_) => MetricsApi::OtherAdapter,
        Err(error) if error.is(404) => MetricsApi::NotRegistered,
        Err(error) => MetricsApi::Unavailable(error.to_string().trim().to_owned()),
    }
}
