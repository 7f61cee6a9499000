//! The JSON that `replay` writes.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    scaler::{Decision, Reading, ReplicaEstimate, Shortage, Sourced},
    spec::Settings,
    units::{Replicas, significant},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DecisionLine<'a> {
    timestamp: Timestamp,
    desired_replicas: Replicas,
    reason: &'static str,
    message: String,
    reading: &'static str,
    forecast_replicas: Option<Replicas>,
    queue_replicas: Option<Replicas>,
    expected_requests_per_second: Option<f64>,
    late_share: Option<f64>,
    shortage: Option<&'static str>,
    replica: Option<Replica>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pools: Vec<Pool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    adjustments: Vec<Adjustment>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    doubts: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scaling_ineffective: Option<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pool<'a> {
    name: &'a str,
    desired_replicas: Replicas,
    replica: Replica,
}

#[derive(Serialize)]
struct Adjustment {
    reason: &'static str,
    from: Replicas,
    to: Replicas,
}

#[derive(Serialize)]
struct Finding {
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Replica {
    concurrency: Option<Figure>,
    max_requests_per_second: Option<Figure>,
    startup_seconds: Figure,
}

#[derive(Serialize)]
struct Figure {
    value: f64,
    source: &'static str,
}

impl From<Sourced<f64>> for Figure {
    fn from(figure: Sourced<f64>) -> Self {
        Self { value: rounded(figure.value), source: figure.source.name() }
    }
}

impl From<ReplicaEstimate> for Replica {
    fn from(replica: ReplicaEstimate) -> Self {
        let Sourced { value, source } = replica.startup_time;
        Self {
            concurrency: replica.concurrency.map(Figure::from),
            max_requests_per_second: replica.max_requests_per_second.map(Figure::from),
            startup_seconds: Sourced { value: value.as_secs_f64(), source }.into(),
        }
    }
}

pub fn decision(decision: &Decision, settings: &Settings) -> serde_json::Result<String> {
    let pools = settings.pools.iter().zip(&decision.pools).filter(|_| settings.has_pools());
    let pools = pools.map(|(spec, pool)| Pool {
        name: &spec.name,
        desired_replicas: pool.desired_replicas,
        replica: pool.replica.into(),
    });
    let adjustments = decision.adjustments.iter();
    serde_json::to_string(&DecisionLine {
        timestamp: decision.at,
        desired_replicas: decision.desired_replicas,
        reason: decision.reason.name(),
        message: decision.explain(settings),
        reading: match decision.reading {
            Reading::Complete => "Complete",
            Reading::Partial => "Partial",
            Reading::Missing => "Missing",
            Reading::Rejected(_) => "Rejected",
        },
        forecast_replicas: decision.forecast.map(|term| term.size),
        queue_replicas: decision.queue.map(|term| term.size),
        expected_requests_per_second: decision.forecast.map(|term| rounded(term.expected_rate)),
        late_share: decision.lateness.map(|lateness| lateness.share).map(rounded),
        shortage: decision.shortage.map(|shortage| match shortage {
            Shortage::MaxReplicas => "MaxReplicas",
            Shortage::Budget => "Budget",
            Shortage::Unschedulable(_) => "Unschedulable",
            Shortage::NotStarting(_) => "NotStarting",
        }),
        replica: decision.pools.first().map(|pool| pool.replica.into()),
        pools: pools.collect(),
        adjustments: adjustments
            .map(|step| Adjustment { reason: step.reason.name(), from: step.from, to: step.to })
            .collect(),
        doubts: decision
            .doubts
            .iter()
            .map(|doubt| Finding { reason: doubt.name(), message: doubt.to_string() })
            .collect(),
        scaling_ineffective: decision
            .futility
            .map(|cause| Finding { reason: cause.name(), message: cause.to_string() }),
    })
}

fn rounded(value: f64) -> f64 {
    significant(value, 7)
}
