//! A scaler's conditions: what stands between it and scaling well, and what to do about it.

use jiff::Timestamp;

use super::{
    ScalerView,
    entry::{Entry, FIRST_SCRAPES},
    forecast_sources,
};
use crate::{
    cluster::{Key, MetricsApi, Replica, ReplicaState, status::Condition},
    scaler::{Reading, Shortage},
    spec::{CapacityType, HpaOwnership, Mode, SpecError},
    units::{Replicas, format_duration},
};

pub const READY: &str = "Ready";
pub const METRICS_AVAILABLE: &str = "MetricsAvailable";
pub const FORECAST_READY: &str = "ForecastReady";
const CAPACITY_AVAILABLE: &str = "CapacityAvailable";
const SCALING_EFFECTIVE: &str = "ScalingEffective";
const POOLS_PLACED: &str = "PoolsPlaced";
pub(super) const BUDGET_GRANTED: &str = "BudgetGranted";

pub(super) const SHADOW: &str = "Shadow";
pub const FIRST_POD: &str = "WaitingForFirstPod";
pub(super) const WAITING_FOR_GPUS: &str = "WaitingForGpus";
const LOADING: &str = "Loading";
const LITTLE_HISTORY: &str = "LittleHistory";

/// Whether someone has to act. Every new scaler goes through the other states, and they pass by themselves.
pub fn is_fault(condition: &Condition) -> bool {
    !condition.holds() && ![FIRST_POD, LOADING, LITTLE_HISTORY, WAITING_FOR_GPUS].contains(&condition.reason.as_str())
}

/// A condition without its times.
#[derive(Clone)]
pub(super) struct Finding {
    pub kind: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

pub(super) fn good(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Finding {
    Finding { kind, holds: true, reason, message: message.into() }
}

pub(super) fn bad(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Finding {
    Finding { kind, holds: false, reason, message: message.into() }
}

/// Why a scaler that wants an HPA of its own cannot have one.
pub(super) enum Obstacle {
    /// This HPA scales the workload.
    RivalHpa(Key),
    /// This scaler has the workload.
    RivalScaler(Key),
    /// This HPA has the name, and is not the scaler's.
    NameTaken(Key),
}

pub(super) fn invalid(error: &SpecError) -> Finding {
    bad(READY, "InvalidSpec", format!("{error}. The workload keeps its size until this is mended."))
}

pub(super) fn of(entry: &Entry, obstacle: Option<&Obstacle>, metrics_api: &MetricsApi) -> Vec<Finding> {
    let mut findings = vec![ready(entry, obstacle, metrics_api)];
    if let Some(view) = &entry.view {
        findings.extend([metrics(entry, view), forecast(entry, view), capacity(view), effectiveness(view)]);
        findings.extend(
            [forecast_sources::models(entry, view), forecast_sources::external(entry, view)].into_iter().flatten(),
        );
        findings.extend(entry.settings.has_pools().then(|| placement(entry)));
    }
    findings
}

fn ready(entry: &Entry, obstacle: Option<&Obstacle>, metrics_api: &MetricsApi) -> Finding {
    for pool in &entry.pools {
        let workload = format!("{} {}", pool.reference.target.kind, pool.reference.target.name);
        let within = |list: &str, name: Option<&str>| name.map_or(String::new(), |name| format!(".{list}[{name}]"));
        let field = format!("spec{}{}", within("roles", entry.settings.role_name()), within("pools", pool.name()));
        match &pool.scale {
            Err(error) if error.is(404) => {
                return bad(READY, "TargetNotFound", format!("{field}.scaleTargetRef: {error}"));
            }
            Err(error) => {
                return bad(READY, "TargetUnreadable", format!("cannot read the size of {workload}: {error}"));
            }
            Ok(scale) if scale.selector.is_none() => {
                return bad(
                    READY,
                    "NoSelector",
                    format!("{workload} gives no pod selector in its /scale, which an HPA needs"),
                );
            }
            Ok(_) => {}
        }
    }
    if entry.settings.mode == Mode::Shadow {
        return good(READY, SHADOW, "deciding and reporting, and scaling nothing");
    }
    if entry.settings.hpa == HpaOwnership::None {
        return stopped_hpa(entry).unwrap_or(good(
            READY,
            "Publishing",
            "publishing the decision for your own HPA or KEDA",
        ));
    }
    let through_keda = "set spec.hpa: None and add a KEDA trigger of type external that points at Foresail";
    match (obstacle, metrics_api) {
        (Some(Obstacle::RivalHpa(hpa)), _) => {
            let advice = "delete it, or set spec.hpa: None and add Foresail's metric to it, or use mode: Shadow";
            bad(READY, "RivalHpa", format!("HPA {} already scales the workload; {advice}", hpa.name))
        }
        (Some(Obstacle::RivalScaler(scaler)), _) => bad(
            READY,
            "RivalScaler",
            format!("PredictiveScaler {} already scales the workload; put one in mode: Shadow", scaler.name),
        ),
        (Some(Obstacle::NameTaken(hpa)), _) => bad(
            READY,
            "HpaNameTaken",
            format!("an HPA named {} exists and is not this scaler's; rename either", hpa.name),
        ),
        (None, MetricsApi::OtherAdapter) => {
            bad(READY, "MetricsApiTaken", format!("another adapter serves the external metrics API; {through_keda}"))
        }
        (None, MetricsApi::NotRegistered) => {
            let advice = "install the chart with apiService.create=true";
            bad(
                READY,
                "MetricsApiMissing",
                format!("nothing serves the external metrics API; {advice}, or {through_keda}"),
            )
        }
        (None, MetricsApi::Unavailable(why)) => bad(
            READY,
            "MetricsApiUnavailable",
            format!("the external metrics API does not answer ({why}); run foresail doctor"),
        ),
        (None, MetricsApi::Foresail) => match &entry.write_problem {
            Some(problem) => bad(READY, "WriteFailed", problem),
            None if entry.pools.iter().any(|pool| !pool.may_be_woken() && pool.asked() == 0) => bad(
                READY,
                "ScaledToZero",
                "the workload was set to 0 replicas, which parks its HPA; set it to 1 to resume",
            ),
            None => stopped_hpa(entry).unwrap_or(good(READY, "Scaling", "the HPA follows the decision")),
        },
    }
}

fn stopped_hpa(entry: &Entry) -> Option<Finding> {
    let (cause, remedy) = entry.hpas().find_map(|hpa| hpa.why_stopped(Timestamp::now()))?;
    Some(bad(READY, "HpaStopped", format!("{cause}; {remedy}")))
}

fn metrics(entry: &Entry, view: &ScalerView) -> Finding {
    let held = |why: &str| format!("{why}. The fleet can grow, and will not shrink.");
    match (view.decision.reading, &entry.reading_problem) {
        (Reading::Rejected(signal), _) => {
            bad(METRICS_AVAILABLE, "Rejected", held(&format!("{signal} is NaN, negative or absurd")))
        }
        (Reading::Complete, Some(problem)) => bad(METRICS_AVAILABLE, "Partial", problem),
        (_, problem) if view.observation.traffic.arrivals_per_second.is_none() => {
            if awaits_first_pod(entry, view) {
                return bad(METRICS_AVAILABLE, FIRST_POD, "waiting for the first pod to be ready and report");
            }
            let problem = problem.as_deref().unwrap_or("arrivals are unknown");
            bad(METRICS_AVAILABLE, "Missing", held(problem))
        }
        (_, Some(problem)) => bad(METRICS_AVAILABLE, "Partial", held(problem)),
        (_, None) => good(METRICS_AVAILABLE, "Fresh", "readings are fresh"),
    }
}

/// No replica is ready and one is on its way, or the first has only just turned ready.
fn awaits_first_pod(entry: &Entry, view: &ScalerView) -> bool {
    let ready = entry.pools.iter().flat_map(|pool| pool.in_state(ReplicaState::Ready));
    let Some(first_ready) = ready.filter_map(Replica::ready_since).min() else {
        return view.observation.pools.iter().any(|pool| pool.starting > Some(pool.failing));
    };
    let before = entry.object.status.condition(METRICS_AVAILABLE);
    before.is_some_and(|condition| condition.reason == FIRST_POD) && view.observation.at < first_ready + FIRST_SCRAPES
}

fn forecast(entry: &Entry, view: &ScalerView) -> Finding {
    let history = format_duration(view.health.history);
    match (&view.forecast, &entry.backfill.error) {
        _ if entry.is_warming_up() && entry.backfill.error.is_none() => {
            bad(FORECAST_READY, LOADING, "reading history and training; until then the fleet will not shrink")
        }
        (Some(_), _) => good(FORECAST_READY, "Forecasting", format!("forecasting from {history} of history")),
        (None, Some(error)) => {
            bad(FORECAST_READY, "HistoryUnavailable", format!("reacting to the queue only: {error}"))
        }
        (None, None) => bad(
            FORECAST_READY,
            LITTLE_HISTORY,
            format!("reacting to the queue only: {history} of history is too little"),
        ),
    }
}

fn capacity(view: &ScalerView) -> Finding {
    match view.decision.shortage {
        None => good(CAPACITY_AVAILABLE, "Sufficient", "replicas start when asked for"),
        Some(Shortage::MaxReplicas) => {
            bad(CAPACITY_AVAILABLE, "AtMaxReplicas", "demand calls for more than maxReplicas")
        }
        Some(Shortage::Budget) => {
            bad(CAPACITY_AVAILABLE, "LimitedByBudget", "its GpuBudget grants fewer replicas than it wants")
        }
        Some(Shortage::Unschedulable(count)) => {
            bad(CAPACITY_AVAILABLE, "NoGpus", format!("no node has room for {}", Replicas(count).in_words()))
        }
        Some(Shortage::NotStarting(count)) => bad(
            CAPACITY_AVAILABLE,
            "NotStarting",
            format!("starting has failed or is long overdue for {}", Replicas(count).in_words()),
        ),
    }
}

fn effectiveness(view: &ScalerView) -> Finding {
    match view.decision.futility {
        None => good(SCALING_EFFECTIVE, "Effective", "nothing is seen that more replicas could not mend"),
        Some(futility) => bad(SCALING_EFFECTIVE, futility.name(), futility.to_string()),
    }
}

/// The share that is kept off spot is only as safe as the pools' node selectors.
fn placement(entry: &Entry) -> Finding {
    let mut lasting = entry.pools.iter().filter(|pool| pool.reference.capacity_type != CapacityType::Spot);
    match lasting.find(|pool| pool.usage.on_spot_nodes > 0) {
        None => good(POOLS_PLACED, "AsDeclared", "only Spot pools run on spot nodes"),
        Some(pool) => {
            let (name, count) = (&pool.reference.name, Replicas(pool.usage.on_spot_nodes).in_words());
            bad(
                POOLS_PLACED,
                "OnSpotNodes",
                format!("pool {name} is not Spot, but has {count} on spot nodes; check its nodeSelector"),
            )
        }
    }
}
