//! From a decision to a status, and whether that is worth writing.

use jiff::{SignedDuration, Timestamp};

use super::{READY, ScalerView, conditions::Finding, entry::Entry, pool::Pool};
use crate::{
    actuate::published_for_foreign_hpa,
    allocate::PoolAllocation,
    cluster::{
        ScalerObject,
        status::{
            Condition, DecisionStatus, ForecastStatus, ForecastTerm, PoolStatus, QueueTerm, RawCheckpoint,
            ReplicaStatus, Score, Sourced, StartupPhases, Status, Weight,
        },
    },
    forecast::{self, Health},
    scaler::{self, Decision, Reason, ReplicaEstimate},
    spec::{MOST_REPLICAS, Mode, Settings},
    units::format_duration,
};

/// How old the figures and the checkpoint of an unchanged decision may grow.
const REFRESH: SignedDuration = SignedDuration::from_mins(5);

/// Keeps what a later decision will need, and withdraws the last one.
pub(super) fn undecided(object: &ScalerObject, findings: Vec<Finding>, now: Timestamp) -> Status {
    let condition = |finding: Finding| {
        let status = if finding.holds { "True" } else { "False" };
        let same = object.status.condition(finding.kind).filter(|before| before.status == status);
        Condition {
            kind: finding.kind.into(),
            status: status.into(),
            reason: finding.reason.into(),
            message: finding.message,
            last_transition_time: same.map_or(whole_seconds(now), |before| before.last_transition_time),
            observed_generation: Some(object.generation),
        }
    };
    Status {
        observed_generation: Some(object.generation),
        conditions: findings.into_iter().map(condition).collect(),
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
        name: super::shown_name(pool).to_owned(),
        target: Some(pool.target.clone()),
        desired_replicas: decided.desired_replicas,
        published_replicas: decided.desired_replicas,
        ready_replicas: observed.ready,
        starting_replicas: observed.starting,
        replica: Some(replica(&decided.replica)),
        weight: decided.allocation.as_ref().map(weight),
    });
    Status {
        desired_replicas: Some(view.decision.desired_replicas),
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
    if entry.settings.mode == Mode::Active {
        for (status, pool) in status.pools.iter_mut().zip(&entry.pools) {
            status.published_replicas = published(pool, status.desired_replicas);
        }
    }
    let only_warming_up =
        view.decision.reason == Reason::NoData && entry.is_warming_up() && entry.reading_problem.is_none();
    if let Some(decision) = status.decision.as_mut().filter(|_| only_warming_up) {
        "Keeping the present size until history is read and the forecast is trained.".clone_into(&mut decision.message);
    }
    Status {
        observed_generation: bare.observed_generation,
        conditions: bare.conditions,
        former_targets: entry.former_targets.clone(),
        checkpoint: serde_json::to_string(&entry.core.checkpoint()).ok().map(RawCheckpoint),
        ..status
    }
}

/// Figures that move at every tick do not count, or each scaler would cost a write at every tick.
pub(super) fn is_news(before: &Status, after: &Status) -> bool {
    fn essence(status: &Status) -> impl PartialEq {
        let conditions =
            status.conditions.iter().map(|it| (&it.kind, &it.reason, (it.kind == READY).then_some(&it.message)));
        let pools =
            status.pools.iter().map(|it| (&it.name, it.desired_replicas, it.published_replicas, it.ready_replicas));
        (
            status.observed_generation,
            conditions.collect::<Vec<_>>(),
            pools.collect::<Vec<_>>(),
            status.decision.as_ref().map(|decision| &decision.reason),
            status.forecast.as_ref().map(|it| (&it.model, it.trained_time, it.candidate.is_some())),
        )
    }
    let age = before.decision.as_ref().zip(after.decision.as_ref()).map(|(old, new)| new.time.duration_since(old.time));
    essence(before) != essence(after) || age.is_some_and(|age| age.abs() >= REFRESH)
}

fn published(pool: &Pool, plan: u32) -> u32 {
    let (Some(hpa), Ok(scale)) = (pool.hpas.iter().find(|hpa| hpa.owner.is_none()), &pool.scale) else { return plan };
    // The push may pass maxReplicas only where that HPA will stop at it.
    let most = pool.reference.max_replicas;
    let most = if hpa.limits.max_replicas <= most { MOST_REPLICAS } else { most };
    published_for_foreign_hpa(plan, scale.fleet, hpa.tolerance, most)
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
    let figure = |it: scaler::Sourced<f64>| Sourced { value: rounded(it.value), source: it.source.name().into() };
    let seconds = |duration: SignedDuration| format_duration(SignedDuration::from_secs(duration.as_secs()));
    let startup = estimate.startup_time;
    ReplicaStatus {
        concurrency: estimate.concurrency.map(figure),
        max_requests_per_second: estimate.max_requests_per_second.map(figure),
        startup_time: Some(Sourced { value: seconds(startup.value), source: startup.source.name().into() }),
        startup_phases: estimate.startup_phases.map(|phases| StartupPhases {
            scheduling: seconds(phases.scheduling),
            image: seconds(phases.image),
            load: seconds(phases.load),
            new_node: phases.new_node,
        }),
    }
}

fn decision(decision: &Decision, settings: &Settings) -> DecisionStatus {
    DecisionStatus {
        time: whole_seconds(decision.at),
        reason: decision.reason.name().into(),
        message: decision.explain(settings),
        forecast: decision.forecast.map(|term| ForecastTerm {
            replicas: term.replicas,
            expected_per_second: rounded(term.expected_rate),
            planned_per_second: rounded(term.planned_rate),
            peak_time: whole_seconds(term.peak_at),
        }),
        queue: decision.queue.map(|term| QueueTerm {
            replicas: term.replicas,
            arrivals_per_second: term.arrivals_per_second.map(rounded),
            waiting: term.waiting.map(rounded),
        }),
        late_percent: decision.lateness.map(|lateness| lateness.share).map(|share| rounded(100.0 * share)),
    }
}

fn health(health: &Health) -> ForecastStatus {
    let score = |it: &forecast::Score| Score {
        loss: rounded(it.loss),
        p90_coverage: rounded(it.p90_coverage),
        forecasts: it.forecasts,
    };
    ForecastStatus {
        model: health.model.clone(),
        trained_time: health.trained_at.map(whole_seconds),
        history: format_duration(health.history),
        live: health.live.as_ref().map(score),
        candidate: health.candidate.as_ref().map(score),
    }
}

/// To four significant digits. JSON has no NaN, and one would make the whole status unwritable.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().ok().filter(|it: &f64| it.is_finite()).unwrap_or(0.0)
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
