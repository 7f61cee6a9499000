//! Kubernetes objects: what is watched, and what is written.

mod budgets;
mod crd;
mod endpoints;
mod events;
mod hpa;
mod lease;
mod metrics_api;
mod models;
mod nodes;
mod pods;
mod scalers;
mod selector;
pub mod status;
mod store;
mod targets;

use std::{fmt, time::Duration};

pub use budgets::{BudgetObject, BudgetStatus, Budgets, MemberStatus};
pub use crd::{budget_definition, scaler_definition};
pub use endpoints::{serving_addresses, watch_endpoints};
pub use events::Events;
pub use hpa::{Hpa, HpaWish, Hpas};
pub use lease::{Election, LEASE, Leadership};
pub use metrics_api::{METRIC, METRICS_GROUP, METRICS_VERSION, MetricsApi, find_metrics_api};
pub use models::{ModelBytes, read_model};
pub use nodes::{Node, NodeSigns};
pub use pods::{DeletionCost, Pod, Pods, Replica, ReplicaState, replicas};
pub use scalers::{ScalerObject, Scalers};
pub use selector::Selector;
pub use store::Store;
pub use targets::{Scale, Targets};

/// The field manager and the reporting controller.
pub const MANAGER: &str = "foresail";
/// The client has no deadline of its own.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// An object's namespace and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    fn of(metadata: &kube::api::ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot find a cluster: {0}")]
    Config(String),
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
}

impl ClusterError {
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }
}

/// A client for `KUBECONFIG`, or for the cluster that this process runs in.
pub async fn connect() -> Result<kube::Client, ClusterError> {
    let mut config = kube::Config::infer().await.map_err(|error| ClusterError::Config(error.to_string()))?;
    // The next tick is the retry, and it will have fresher things to say.
    config.default_retry = false;
    // Watches send a bookmark about every minute, so longer silence is a dead connection.
    config.read_timeout = Some(Duration::from_secs(295));
    kube::Client::try_from(config).map_err(|error| ClusterError::Config(error.to_string()))
}

/// One call to the API server, with a deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    match tokio::time::timeout(CALL_TIMEOUT, Box::pin(request)).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) => Err(ClusterError::Refused { code: status.code, message: status.message }),
        Ok(Err(error)) => Err(ClusterError::Unreachable(error.to_string())),
        Err(_) => Err(ClusterError::Unreachable(format!("no answer within {CALL_TIMEOUT:?}"))),
    }
}
