//! From a decision to a status.

use jiff::{SignedDuration, Timestamp};

use super::{
    ScalerView, actuation,
    conditions::Finding,
    entry::Entry,
    news::{REFRESH, same_wording},
};
use crate::{
    allocate::PoolAllocation,
    cluster::{
        ScalerObject,
        status::{
            Adjustment, Condition, DecisionStatus, Doubt, ForecastStatus, ForecastTerm, PoolStatus, QueueTerm,
            RawCheckpoint, ReplicaStatus, Score, Sourced, StartupPhases, Status, Weight,
        },
    },
    forecast::{self, Health},
    scaler::{self, Decision, ReplicaEstimate},
    spec::{Mode, Settings},
    units::{format_duration, significant},
};

/// `before` are the conditions that the object has.
pub(super) fn dated(findings: Vec<Finding>, before: &[Condition], generation: i64, now: Timestamp) -> Vec<Condition> {
    let condition = |finding: Finding| {
        let status = if finding.holds { "True" } else { "False" };
        let same = before.iter().find(|before| before.kind == finding.kind && before.status == status);
        Condition {
            kind: finding.kind.into(),
            status: status.into(),
            reason: finding.reason.into(),
            message: finding.message,
            last_transition_time: same.map_or(whole_seconds(now), |before| before.last_transition_time),
            observed_generation: Some(generation),
        }
    };
    findings.into_iter().map(condition).collect()
}

/// Keeps what a later decision will need, and withdraws the last one.
pub(super) fn undecided(object: &ScalerObject, findings: Vec<Finding>, now: Timestamp) -> Status {
    Status {
        observed_generation: Some(object.generation),
        conditions: dated(findings, &object.status.conditions, object.generation, now),
        desired_replicas: None,
        ready_replicas: None,
        decision: None,
        forecast: None,
        ..object.status.clone()
    }
}

/// The part of a status that follows from one decision alone.
pub fn describe(view: &ScalerView) -> Status {
    let pools = view.settings.pools.iter().zip(&view.decision.pools).zip(&view.observation.pools);
    let pools = pools.map(|((pool, decided), observed)| PoolStatus {
        name: pool.shown_name().to_owned(),
        target: Some(pool.target.clone()),
        desired_replicas: decided.desired_replicas.0,
        published_replicas: decided.desired_replicas.0,
        ready_replicas: observed.ready,
        starting_replicas: observed.starting,
        replica: Some(replica(&decided.replica)),
        gpus_per_replica: None,
        weight: decided.allocation.as_ref().map(weight),
    });
    Status {
        desired_replicas: Some(view.decision.desired_replicas.0),
        ready_replicas: view.observation.pools.iter().map(|pool| pool.ready).sum(),
        pools: pools.collect(),
        decision: Some(decision(&view.decision, &view.settings)),
        forecast: Some(health(&view.health)),
        ..Status::default()
    }
}

pub(super) fn of(entry: &Entry, findings: Vec<Finding>, now: Timestamp) -> Status {
    let bare = undecided(&entry.object, findings, now);
    let Some(view) = &entry.view else { return bare };
    let mut status = describe(view);
    for (status, pool) in status.pools.iter_mut().zip(&entry.pools) {
        status.gpus_per_replica = pool.holding.and_then(|holding| holding.gpus_per_replica).map(|gpus| gpus.0);
        // A push past an HPA's dead band would take GPUs that were not granted.
        let may_push = entry.settings.mode == Mode::Active && pool.holding.is_none();
        if may_push && let Some(actuation) = actuation::of(pool, status.desired_replicas, entry.settings.min_replicas) {
            status.published_replicas = actuation.metric;
        }
    }
    if let Some(decision) = &mut status.decision {
        keep_recent_doubts(decision, &entry.object.status);
    }
    Status {
        observed_generation: bare.observed_generation,
        conditions: bare.conditions,
        former_targets: entry.former_targets.clone(),
        checkpoint: serde_json::to_string(&entry.core.checkpoint()).ok().map(RawCheckpoint),
        ..status
    }
}

/// Adds the doubts of `before` that are recent and are not repeated. Most last one tick, too short for anyone to see.
fn keep_recent_doubts(decision: &mut DecisionStatus, before: &Status) {
    for earlier in before.decision.iter().flat_map(|before| &before.doubts) {
        let is_repeated = decision.doubts.iter().any(|doubt| same_wording(&doubt.message, &earlier.message));
        if !is_repeated && decision.time.duration_since(earlier.time) < REFRESH {
            decision.doubts.push(earlier.clone());
        }
    }
}

fn weight(allocation: &PoolAllocation) -> Weight {
    let weight = &allocation.weight;
    Weight {
        cost_per_thousand_requests: rounded(weight.per_thousand_requests()),
        marginal_price: rounded(weight.marginal_price),
        energy: rounded(weight.energy),
        interruption_cost: rounded(weight.interruption_cost),
        interruptions_per_replica_hour: rounded(weight.interruptions_per_replica_hour),
        requests_per_second: rounded(weight.throughput),
        health: rounded(weight.health),
        availability: allocation.availability.name().into(),
    }
}

fn replica(estimate: &ReplicaEstimate) -> ReplicaStatus {
    let figure =
        |figure: scaler::Sourced<f64>| Sourced { value: rounded(figure.value), source: figure.source.name().into() };
    let startup = estimate.startup_time;
    ReplicaStatus {
        concurrency: estimate.concurrency.map(figure),
        max_requests_per_second: estimate.max_requests_per_second.map(figure),
        startup_time: Some(Sourced { value: in_whole_seconds(startup.value), source: startup.source.name().into() }),
        startup_phases: estimate.startup_phases.map(|phases| StartupPhases {
            scheduling: in_whole_seconds(phases.scheduling),
            image: in_whole_seconds(phases.image),
            load: in_whole_seconds(phases.load),
            new_node: phases.new_node,
        }),
    }
}

fn decision(decision: &Decision, settings: &Settings) -> DecisionStatus {
    let (time, lateness) = (whole_seconds(decision.at), decision.lateness);
    let adjustment =
        |step: &scaler::Adjustment| Adjustment { reason: step.reason.name().into(), from: step.from.0, to: step.to.0 };
    let doubt = |doubt: &scaler::Doubt| Doubt { reason: doubt.name().into(), message: doubt.to_string(), time };
    DecisionStatus {
        time,
        reason: decision.reason.name().into(),
        message: decision.explain(settings),
        forecast: decision.forecast.map(|term| ForecastTerm {
            replicas: term.size.0,
            expected_per_second: rounded(term.expected_rate),
            planned_per_second: rounded(term.planned_rate),
            peak_time: whole_seconds(term.peak_at),
        }),
        queue: decision.queue.map(|term| QueueTerm {
            replicas: term.size.0,
            arrivals_per_second: term.arrivals_per_second.map(rounded),
            waiting: term.waiting.map(rounded),
        }),
        adjustments: decision.adjustments.iter().map(adjustment).collect(),
        doubts: decision.doubts.iter().map(doubt).collect(),
        late_percent: lateness.map(|lateness| rounded(100.0 * lateness.share)),
        late_bound: lateness.map(|lateness| lateness.bound.name().into()),
        late_window: lateness.map(|lateness| in_whole_seconds(lateness.window)),
        late_measured_time: lateness.map(|lateness| whole_seconds(lateness.measured_at)),
    }
}

fn health(health: &Health) -> ForecastStatus {
    let score = |score: &forecast::Score| Score {
        loss: rounded(score.loss),
        p90_coverage: rounded(score.p90_coverage),
        forecasts: score.forecasts,
    };
    ForecastStatus {
        model: health.model.clone(),
        trained_time: health.trained_at.map(whole_seconds),
        history: format_duration(health.history),
        live: health.live.as_ref().map(score),
        candidate: health.candidate.as_ref().map(score),
        external: health.external.and_then(|external| external.score).as_ref().map(score),
    }
}

/// To four significant digits and six decimals. A mean that fades would otherwise never reach 0.
fn rounded(value: f64) -> f64 {
    significant((value * 1e6).round() / 1e6, 4)
}

fn in_whole_seconds(duration: SignedDuration) -> String {
    format_duration(SignedDuration::from_secs(duration.as_secs()))
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
