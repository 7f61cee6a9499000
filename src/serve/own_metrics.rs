//! `/metrics`, and the two probes. They depend on neither the Lease nor Prometheus.

use std::{fmt, sync::atomic::Ordering::Relaxed, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};

use crate::{
    cluster::ScalerObject,
    control::{Control, PoolHardware, ScalerView, StatedLateness},
    scaler::ReplicaEstimate,
    spec::{Bound, CapacityType, Mode, TEAM_LABEL},
};

/// A loop that has completed no tick for this long is stuck, and a restart is the cure.
const STUCK: Duration = Duration::from_mins(5);

pub fn own_metrics_routes(control: Control) -> Router {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Gauges(control.clone())));
    let registry = std::sync::Arc::new(registry);
    // With many scalers this takes long enough to delay the metrics API's answers.
    let metrics = async move || {
        let encode = move || {
            let mut body = String::new();
            text::encode(&mut body, &registry).map(|()| body)
        };
        let body = tokio::task::spawn_blocking(encode).await.ok().and_then(Result::ok);
        let kind = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        body.map(|body| (kind, body)).ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    };
    let live = async move || match control.snapshot().completed {
        Some(at) if at.elapsed() > STUCK => (StatusCode::INTERNAL_SERVER_ERROR, "no tick has completed lately\n"),
        _ => (StatusCode::OK, "ok\n"),
    };
    // This port answers only once the watches have synced and the other ports are served.
    Router::new().route("/metrics", get(metrics)).route("/healthz", get(live)).route("/readyz", get(async || "ok\n"))
}

pub(super) type Labels = Vec<(&'static str, String)>;
type OfScaler = fn(&ScalerView) -> Option<f64>;
type OfPool = fn(&PoolView) -> Option<f64>;

const PER_SCALER: [(&str, &str, OfScaler); 18] = [
    ("arrivals_per_second", "Requests arriving", |view| view.observation.traffic.arrivals_per_second),
    ("late_per_second", "Requests that miss the worst-kept bound", ScalerView::late_per_second),
    ("waiting_requests", "Requests in the queue", |view| view.observation.traffic.waiting),
    ("running_requests", "Requests being served", |view| view.observation.traffic.running),
    ("objective_attainment", "The share of requests that must not be late", |view| {
        Some(view.settings.objective.attainment)
    }),
    ("max_replicas", "The scaler's maxReplicas", |view| Some(view.settings.max_replicas.into())),
    ("forecast_term_replicas", "Replicas that the forecast calls for", |view| {
        Some(view.decision.forecast?.size.into())
    }),
    ("expected_peak_per_second", "The median forecast at its peak within the lead", |view| {
        Some(view.decision.forecast?.expected_rate)
    }),
    ("planned_per_second", "The same with the margin", |view| Some(view.decision.forecast?.planned_rate)),
    ("queue_term_replicas", "Replicas that present load calls for", |view| Some(view.decision.queue?.size.into())),
    ("forecast_loss", "Live pinball loss over mean demand", |view| Some(view.health.live.as_ref()?.loss)),
    ("forecast_p90_coverage", "Share of minutes within the P90 forecast", |view| {
        Some(view.health.live.as_ref()?.p90_coverage)
    }),
    ("candidate_loss", "The same loss for the candidate", |view| Some(view.health.candidate.as_ref()?.loss)),
    ("external_loss", "The same loss for the external forecast", |view| Some(view.health.external?.score?.loss)),
    ("candidate_p90_coverage", "The same share for the candidate", |view| {
        Some(view.health.candidate.as_ref()?.p90_coverage)
    }),
    ("shadow_ready_replicas", "Ready replicas of the simulated fleet", |view| {
        Some(view.decision.shadow.as_ref()?.ready.into())
    }),
    ("shadow_waiting_requests", "The simulated fleet's queue", |view| Some(view.decision.shadow.as_ref()?.waiting)),
    ("shadow_late_per_second", "The simulated fleet's late requests", |view| {
        Some(view.decision.shadow.as_ref()?.late_per_second)
    }),
];

struct PoolView<'a> {
    scaler: &'a ScalerView,
    index: usize,
}

impl PoolView<'_> {
    fn usage(&self) -> &PoolHardware {
        &self.scaler.usage[self.index]
    }

    fn settings(&self) -> &crate::spec::Pool {
        &self.scaler.settings.pools[self.index]
    }

    fn replica(&self) -> &ReplicaEstimate {
        &self.scaler.decision.pools[self.index].replica
    }
}

const PER_POOL: [(&str, &str, OfPool); 10] = [
    ("ready_replicas", "Replicas that are ready", |pool| {
        pool.scaler.observation.pools[pool.index].ready.map(f64::from)
    }),
    ("starting_replicas", "Replicas asked for and not ready", |pool| {
        pool.scaler.observation.pools[pool.index].starting.map(f64::from)
    }),
    ("replica_capacity_per_second", "What one saturated replica completes", |pool| {
        Some(pool.replica().max_requests_per_second?.value)
    }),
    ("replica_concurrency", "Requests that one replica runs at once", |pool| Some(pool.replica().concurrency?.value)),
    ("replica_startup_seconds", "How long a replica takes to start", |pool| {
        Some(pool.replica().startup_time.value.as_secs_f64())
    }),
    ("pool_gpus", "GPUs that the pool's replicas hold", |pool| Some(pool.usage().gpus.0)),
    ("pool_busy_gpus", "The sum of those GPUs' utilisation", |pool| Some(pool.usage().busy_gpus?.0)),
    ("pool_reserved_replicas", "Replicas that are paid for in advance", |pool| {
        (pool.settings().capacity_type == CapacityType::Reserved).then(|| pool.settings().max_replicas.into())
    }),
    ("pool_price_per_replica_hour", "The pool's stated price", |pool| pool.settings().price_per_hour),
    ("pool_spend_per_hour", "What the pool costs now", |pool| {
        pool.settings().spend_per_hour(pool.usage().replicas, pool.usage().watts_per_replica)
    }),
];

struct Gauges(Control);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let scalers = self.0.scalers();
        let parts: Vec<_> = scalers.iter().flat_map(ScalerObject::parts).collect();
        let parts: Vec<&ScalerObject> = parts.iter().map(AsRef::as_ref).collect();
        let roles = parts.iter().copied().filter(|part| part.role().is_some());
        let with_roles: Vec<&ScalerObject> = scalers.iter().map(AsRef::as_ref).chain(roles).collect();
        self.process(&mut encoder)?;
        self.statuses(&mut encoder, &parts)?;
        conditions(&mut encoder, &with_roles)?;
        self.lateness(&mut encoder, &with_roles)?;
        self.views(&mut encoder, &parts)?;
        let budgets = if self.0.leadership().is_fresh() { self.0.budgets() } else { Vec::new() };
        super::budget_metrics::encode(&mut encoder, &budgets)
    }
}

impl Gauges {
    fn process(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let (snapshot, leadership, counters) = (self.0.snapshot(), self.0.leadership(), &self.0.counters);
        let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
        gauge(encoder, "build_info", "The running version", [(version, 1.0)])?;
        for (name, help, value) in [
            ("lease_held", "Whether this replica holds the Lease", f64::from(leadership.is_held())),
            ("lease_fresh", "Whether any replica has renewed it within a minute", f64::from(leadership.is_fresh())),
            ("tick_duration_seconds", "How long the last tick took", snapshot.tick_took.as_secs_f64()),
            ("fits_waiting", "Fits in the queue", snapshot.fits_waiting as f64),
        ] {
            encoder
                .encode_descriptor(&format!("foresail_{name}"), help, None, MetricType::Gauge)?
                .encode_gauge(&value)?;
        }
        for (name, help, count) in [
            ("ticks", "Ticks completed", &counters.ticks),
            ("fits", "Fits completed", &counters.fits),
            ("failed_history_reads", "Reads of history that failed", &counters.failed_history_reads),
            ("failed_writes", "Writes to the API server that failed", &counters.failed_writes),
        ] {
            let name = format!("foresail_{name}");
            let mut counter = encoder.encode_descriptor(&name, help, None, MetricType::Counter)?;
            counter.encode_counter::<NoLabelSet, u64, u64>(&count.load(Relaxed), None)?;
        }
        Ok(())
    }

    /// What the Lease holder decided, which is the same on every replica.
    fn statuses(&self, encoder: &mut DescriptorEncoder, scalers: &[&ScalerObject]) -> fmt::Result {
        let fresh = self.0.leadership().is_fresh();
        let decided = || scalers.iter().filter(move |scaler| fresh && scaler.status.decision.is_some());
        let in_shadow =
            |scaler: &ScalerObject| scaler.settings.as_ref().is_ok_and(|settings| settings.mode == Mode::Shadow);
        let pools = || decided().flat_map(|scaler| scaler.status.pools.iter().map(move |pool| (*scaler, pool)));
        let desired = pools().filter_map(|(scaler, pool)| {
            let answer = self.0.answer(&scaler.key, scaler.role(), Some(&pool.name)).ok()?;
            Some((labels(scaler, &[("pool", &pool.name)]), answer.desired.into()))
        });
        gauge(encoder, "desired_replicas", "The plan. Absent whenever an HPA would get an error", desired)?;
        let shadow = pools().filter(|(scaler, _)| in_shadow(scaler));
        let shadow =
            shadow.map(|(scaler, pool)| (labels(scaler, &[("pool", &pool.name)]), pool.desired_replicas.into()));
        gauge(encoder, "shadow_replicas", "The plan of a scaler in Shadow mode", shadow)?;
        let reasons = decided().filter_map(|scaler| {
            let (decision, forecast) = (scaler.status.decision.as_ref()?, scaler.status.forecast.as_ref()?);
            Some((labels(scaler, &[("reason", &decision.reason), ("model", &forecast.model)]), 1.0))
        });
        gauge(encoder, "decision_info", "What set the count, and the model in use", reasons)
    }

    /// The status's figure, so it too is the same on every replica.
    fn lateness(&self, encoder: &mut DescriptorEncoder, scalers: &[&ScalerObject]) -> fmt::Result {
        let now = Timestamp::now();
        let known = scalers.iter().filter_map(|scaler| Some((*scaler, StatedLateness::of(&scaler.status)?)));
        let known: Vec<_> = if self.0.leadership().is_fresh() { known.collect() } else { Vec::new() };
        let shares = known.iter().map(|(scaler, lateness)| {
            (labels(scaler, &[("bound", lateness.bound.unwrap_or_default())]), lateness.share)
        });
        gauge(encoder, "late_share", "The share of requests that missed the worst-kept bound", shares)?;
        let windows =
            known.iter().filter_map(|(scaler, lateness)| Some((labels(scaler, &[]), lateness.window?.as_secs_f64())));
        gauge(encoder, "late_share_window_seconds", "About how much traffic that share is taken over", windows)?;
        let ages = known.iter().map(|(scaler, lateness)| (labels(scaler, &[]), lateness.age(now).as_secs_f64()));
        gauge(encoder, "late_share_age_seconds", "The time since the last reading that counted towards it", ages)
    }

    /// What this replica measured and forecast.
    fn views(&self, encoder: &mut DescriptorEncoder, scalers: &[&ScalerObject]) -> fmt::Result {
        let snapshot = self.0.snapshot();
        let views: Vec<_> = scalers.iter().filter_map(|scaler| Some((*scaler, &**snapshot.view(scaler)?))).collect();
        for (name, help, read) in PER_SCALER {
            gauge(
                encoder,
                name,
                help,
                views.iter().filter_map(|(scaler, view)| Some((labels(scaler, &[]), read(view)?))),
            )?;
        }
        let misses = views.iter().flat_map(|(scaler, view)| {
            let row =
                |(bound, _)| Some((labels(scaler, &[("bound", Bound::name(bound))]), view.misses_per_second(bound)?));
            view.settings.objective.stated().filter_map(row)
        });
        gauge(encoder, "misses_per_second", "Requests that miss each stated bound", misses)?;
        let forecasts = views.iter().filter_map(|(scaler, view)| Some((scaler, view.forecast.as_ref()?)));
        let forecasts = forecasts.flat_map(|(scaler, forecast)| {
            let ends = [("next", forecast.steps.first()), ("horizon", forecast.steps.last())];
            let ends = ends.into_iter().filter_map(|(ahead, step)| Some((ahead, step?)));
            ends.flat_map(move |(ahead, step)| {
                [("0.5", step.p50), ("0.9", step.p90)]
                    .map(|(at, rate)| (labels(scaler, &[("ahead", ahead), ("quantile", at)]), rate))
            })
        });
        gauge(
            encoder,
            "forecast_per_second",
            "Forecast arrivals for the next minute and the horizon's last",
            forecasts,
        )?;

        let pools = || {
            let each = views.iter().flat_map(|(object, scaler)| {
                (0..scaler.usage.len()).map(move |index| (*object, PoolView { scaler, index }))
            });
            each.map(|(object, pool)| (object, labels(object, &[("pool", pool.settings().shown_name())]), pool))
        };
        for (name, help, read) in PER_POOL {
            gauge(encoder, name, help, pools().filter_map(|(_, labels, pool)| Some((labels, read(&pool)?))))?;
        }
        let held = pools().map(|(object, mut labels, pool)| {
            labels.push(("capacity_type", pool.settings().capacity_type.label().to_owned()));
            labels.extend(object.labels.get(TEAM_LABEL).map(|team| ("team", escaped(team))));
            labels.extend(pool.usage().gpu_model.as_ref().map(|model| ("gpu_model", escaped(model))));
            (labels, pool.usage().replicas.into())
        });
        gauge(encoder, "pool_replicas", "Replicas that hold a GPU, starting ones included", held)
    }
}

fn conditions(encoder: &mut DescriptorEncoder, scalers: &[&ScalerObject]) -> fmt::Result {
    let conditions = scalers.iter().flat_map(|scaler| {
        scaler.status.conditions.iter().map(|condition| {
            let labels = labels(scaler, &[("condition", &condition.kind), ("reason", &condition.reason)]);
            (labels, f64::from(condition.holds()))
        })
    });
    gauge(encoder, "condition", "Whether each condition of the status is True", conditions)
}

fn labels(scaler: &ScalerObject, more: &[(&'static str, &str)]) -> Labels {
    let own = [("scaler_namespace", scaler.key.namespace.as_str()), ("scaler", scaler.key.name.as_str())];
    let role = scaler.role().map(|role| ("role", role));
    own.iter().chain(&role).chain(more).map(|(name, value)| (*name, escaped(value))).collect()
}

/// The library writes label values as they are, and one stray quote would spoil the whole scrape.
pub(super) fn escaped(value: &str) -> String {
    value.replace(['"', '\\', '\n'], "_")
}

pub(super) fn gauge(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    rows: impl IntoIterator<Item = (Labels, f64)>,
) -> fmt::Result {
    let name = format!("foresail_{name}");
    let mut family = encoder.encode_descriptor(&name, help, None, MetricType::Gauge)?;
    let mut finite = rows.into_iter().filter(|(_, value)| value.is_finite());
    finite.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}
