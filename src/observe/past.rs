//! A live scaler's past, read back from the gauges that `serve` exposes.

use std::{collections::BTreeSet, ops::Range};

use jiff::{SignedDuration, Timestamp};

use super::{Column, Prometheus, QueryError, quote};
use crate::{
    evaluate::{Moment, Timeline, TrackRecord},
    spec::{ByBound, DeclaredReplica, Objective},
    units::MINUTE,
};

/// `window` is of whole minutes.
pub async fn read_track_record(
    prometheus: &Prometheus,
    namespace: &str,
    scaler: &str,
    role: Option<&str>,
    objective: Objective,
    window: Range<Timestamp>,
) -> Result<TrackRecord, QueryError> {
    let in_cluster = prometheus.label_names.in_cluster();
    let of_role = role.map_or(String::new(), |role| format!(",role={}", quote(role)));
    let labels = format!("{in_cluster}scaler_namespace={},scaler={}{of_role}", quote(namespace), quote(scaler));
    let gauges = Gauges { prometheus, labels, window };
    let decisions = gauges.decisions().await?;
    let traffic = gauges.traffic(&decisions).await?;
    let timeline = |moments| Timeline { start: gauges.window.start, step: MINUTE, objective, moments };
    let builds =
        gauges.query(&format!("max by (version) (max_over_time(foresail_build_info{{{in_cluster}}}[1m]))")).await?;
    Ok(TrackRecord {
        real: timeline(gauges.real_fleet(&traffic).await?),
        shadow: timeline(gauges.shadow_fleet(&traffic).await?),
        models: label_values(&decisions, "model"),
        versions: label_values(&builds, "version"),
        replica: gauges.replica().await?,
    })
}

/// A gauge by the minute.
struct Minutes(Vec<Option<f64>>);

impl Minutes {
    fn at(&self, minute: usize) -> Option<f64> {
        self.0[minute]
    }

    fn last(&self) -> Option<f64> {
        self.0.iter().rev().find_map(|value| *value)
    }
}

struct Gauges<'a> {
    prometheus: &'a Prometheus,
    labels: String,
    window: Range<Timestamp>,
}

impl Gauges<'_> {
    /// How many scrapes of each minute showed each reason and model.
    async fn decisions(&self) -> Result<Vec<Column>, QueryError> {
        let labels = &self.labels;
        self.query(&format!("max by (reason, model) (count_over_time(foresail_decision_info{{{labels}}}[1m]))")).await
    }

    /// What is the same whichever fleet is looked at.
    async fn traffic(&self, decisions: &[Column]) -> Result<Vec<Moment>, QueryError> {
        let arrivals = self.total("arrivals_per_second").await?;
        let expected = self.total("expected_peak_per_second").await?;
        let planned = self.total("planned_per_second").await?;
        let condition = format!("foresail_condition{{{},condition=\"CapacityAvailable\"}}", self.labels);
        let available = self.minutes(self.query(&format!("min(min_over_time({condition}[1m]))")).await?.first());
        let moment = |minute: usize| Moment {
            arrivals: arrivals.at(minute),
            expected: expected.at(minute),
            planned: planned.at(minute),
            reason: usual_reason(decisions, minute),
            shortage: available.at(minute).is_some_and(|available| available < 1.0),
            ..Moment::default()
        };
        Ok((0..self.length()).map(moment).collect())
    }

    async fn real_fleet(&self, traffic: &[Moment]) -> Result<Vec<Moment>, QueryError> {
        let (misses, waiting) = (self.misses().await?, self.total("waiting_requests").await?);
        let (desired, holding) = (self.total("desired_replicas").await?, self.total("pool_replicas").await?);
        let (ready, starting) = (self.total("ready_replicas").await?, self.total("starting_replicas").await?);
        let moment = |(minute, traffic): (usize, &Moment)| Moment {
            misses: misses[minute],
            waiting: waiting.at(minute),
            desired: desired.at(minute),
            ready: ready.at(minute),
            starting: starting.at(minute),
            billed: holding.at(minute).or_else(|| Some(ready.at(minute)? + starting.at(minute)?)),
            ..traffic.clone()
        };
        Ok(traffic.iter().enumerate().map(moment).collect())
    }

    /// It has no plan outside Shadow mode, and its starting replicas are the plan's unready ones.
    async fn shadow_fleet(&self, traffic: &[Moment]) -> Result<Vec<Moment>, QueryError> {
        let (late, waiting) =
            (self.total("shadow_late_per_second").await?, self.total("shadow_waiting_requests").await?);
        let (desired, ready) = (self.total("shadow_replicas").await?, self.total("shadow_ready_replicas").await?);
        let moment = |(minute, traffic): (usize, &Moment)| {
            let (desired, ready) = (desired.at(minute), ready.at(minute));
            let billed = desired.zip(ready).map(|(desired, ready)| desired.max(ready));
            Moment {
                // Only the worst-kept bound's misses are exported, and no other bound has more.
                misses: ByBound::from_fn(|_| late.at(minute)),
                waiting: waiting.at(minute),
                desired,
                ready,
                starting: billed.zip(ready).map(|(billed, ready)| billed - ready),
                billed,
                ..traffic.clone()
            }
        };
        Ok(traffic.iter().enumerate().map(moment).collect())
    }

    /// The real fleet's, for each minute.
    async fn misses(&self) -> Result<Vec<ByBound<Option<f64>>>, QueryError> {
        let columns = self.query(&self.mean_by("bound", "misses_per_second")).await?;
        let by_bound =
            ByBound::from_fn(|bound| self.minutes(columns.iter().find(|column| column.label("bound") == bound.name())));
        let late = self.total("late_per_second").await?;
        let misses_in = |minute: usize| {
            let misses = ByBound::from_fn(|bound| by_bound[bound].at(minute));
            // 0.1 exported no misses by bound, and only a long wait was late.
            if misses == ByBound::default() { ByBound { queue_wait: late.at(minute), ..misses } } else { misses }
        };
        Ok((0..self.length()).map(misses_in).collect())
    }

    /// The last estimates, averaged over the pools.
    async fn replica(&self) -> Result<DeclaredReplica, QueryError> {
        let last = async |gauge: &str| Ok::<_, QueryError>(self.over_pools("avg", gauge).await?.last());
        let concurrency = last("replica_concurrency").await?;
        let capacity = last("replica_capacity_per_second").await?;
        let startup = last("replica_startup_seconds").await?;
        Ok(DeclaredReplica {
            concurrency: concurrency.map(|concurrency| (concurrency.round() as u32).max(1)),
            max_requests_per_second: capacity.filter(|capacity| *capacity > 0.0),
            startup_time: startup.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok()),
            ..DeclaredReplica::default()
        })
    }

    async fn total(&self, gauge: &str) -> Result<Minutes, QueryError> {
        self.over_pools("sum", gauge).await
    }

    async fn over_pools(&self, operator: &str, gauge: &str) -> Result<Minutes, QueryError> {
        Ok(self.minutes(self.query(&format!("{operator}({})", self.mean_by("pool", gauge))).await?.first()))
    }

    /// Each replica of `serve` reports the same gauge, so they are averaged.
    fn mean_by(&self, label: &str, gauge: &str) -> String {
        let mean =
            |range: &str| format!("avg by ({label}) (avg_over_time(foresail_{gauge}{{{}}}[{range}]))", self.labels);
        // With a scrape a minute, jitter leaves some minutes without one.
        format!("{} or {}", mean("1m"), mean("90s"))
    }

    async fn query(&self, query: &str) -> Result<Vec<Column>, QueryError> {
        self.prometheus.series(query, self.window.clone(), MINUTE).await
    }

    /// Impossible values are unknown, as is all of a series that is not there.
    fn minutes(&self, column: Option<&Column>) -> Minutes {
        let value = |minute| column?.at(minute).filter(|value| value.is_finite() && *value >= 0.0);
        Minutes((0..self.length()).map(value).collect())
    }

    fn length(&self) -> usize {
        self.window.end.duration_since(self.window.start).as_mins() as usize
    }
}

/// The reason that the most scrapes of this minute showed.
fn usual_reason(decisions: &[Column], minute: usize) -> Option<String> {
    let scrapes = |decision: &Column| decision.at(minute).unwrap_or(0.0) as u64;
    let usual = decisions.iter().filter(|decision| scrapes(decision) > 0).max_by_key(|decision| scrapes(decision))?;
    Some(usual.label("reason").to_owned())
}

fn label_values(columns: &[Column], label: &str) -> Vec<String> {
    let values: BTreeSet<&str> = columns.iter().map(|column| column.label(label)).collect();
    values.into_iter().map(str::to_owned).collect()
}
