//! The rules that may scale the Deployment.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{adapter, compare::FIRST_TOKEN_SECONDS, engine::MODEL_NAME, rig::NAMESPACE};

const MAX_REPLICAS: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// A scaler that states only the objective
    Foresail,
    /// An HPA that aims at 5 waiting requests a replica, as the guide of vLLM's production stack does
    Waiting,
    /// An HPA that aims at 10 running or waiting requests a replica, of the 16 that fit
    InFlight,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Self::Foresail => "foresail",
            Self::Waiting => "waiting",
            Self::InFlight => "in-flight",
        }
    }

    /// What a plain HPA scales on.
    pub fn hpa_metric(self) -> Option<HpaMetric> {
        match self {
            Self::Foresail => None,
            Self::Waiting => Some(HpaMetric { query: "sum(vllm:num_requests_waiting)", per_replica: 5 }),
            Self::InFlight => {
                Some(HpaMetric { query: "sum(vllm:num_requests_waiting + vllm:num_requests_running)", per_replica: 10 })
            }
        }
    }

    /// An HPA is given the size that the calm phase needs as its floor, which Foresail has to find by itself.
    pub fn manifest(self, calm_replicas: u32) -> Value {
        let metadata = json!({"name": MODEL_NAME, "namespace": NAMESPACE});
        let Some(metric) = self.hpa_metric() else {
            let spec = json!({
                "scaleTargetRef": {"kind": "Deployment", "name": MODEL_NAME},
                "maxReplicas": MAX_REPLICAS,
                "objective": {"timeToFirstToken": format!("{}ms", 1000.0 * FIRST_TOKEN_SECONDS)},
            });
            let (version, kind) = ("foresail.dev/v1alpha1", "PredictiveScaler");
            return json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        };
        let target = json!({"type": "AverageValue", "averageValue": metric.per_replica});
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": MODEL_NAME},
            "minReplicas": calm_replicas,
            "maxReplicas": MAX_REPLICAS,
            "metrics": [{"type": "External", "external": {"metric": {"name": adapter::METRIC}, "target": target}}],
        });
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec})
    }
}

pub struct HpaMetric {
    pub query: &'static str,
    per_replica: u32,
}
