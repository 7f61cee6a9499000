//! A live scaler's past, read back from the gauges that `serve` exposes.

use std::{collections::BTreeSet, ops::Range};

use jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::Key,
    evaluate::{Moment, Timeline},
    observe::{Prometheus, QueryError, Trace, quote},
    simulate::{Blueprint, Overrides},
    spec::{ByBound, DeclaredReplica, Objective, Settings},
    units::MINUTE,
};

/// One value a minute.
type Column = Vec<Option<f64>>;

pub struct Past {
    /// The real fleet, in the minutes when Foresail was not in Shadow mode.
    pub active: Timeline,
    /// Foresail's simulated fleet, and the real one in the same minutes.
    pub shadow: Timeline,
    pub present: Timeline,
    pub models: Vec<String>,
    pub versions: Vec<String>,
    /// The last estimates of concurrency, capacity and seconds to start.
    replica: [Option<f64>; 3],
}

impl Past {
    pub async fn read(
        prometheus: &Prometheus,
        key: &Key,
        window: Range<Timestamp>,
        objective: Objective,
    ) -> Result<Self, QueryError> {
        let labels = format!("scaler_namespace={},scaler={}", quote(&key.namespace), quote(&key.name));
        let gauges = Gauges { prometheus, labels, window };
        let decisions = gauges.traces(&format!("max by (reason, model) ({})", gauges.count("decision_info"))).await?;
        let traffic = gauges.traffic(&decisions).await?;
        let real = gauges.fleet(&traffic, "desired_replicas", "").await?;
        let shadow = gauges.fleet(&traffic, "shadow_replicas", "shadow_").await?;

        let timeline = |moments: &[Moment], in_shadow: bool| {
            let kept = moments.iter().zip(&shadow).map(|(moment, simulated)| {
                if simulated.desired.is_some() == in_shadow { moment.clone() } else { Moment::default() }
            });
            Timeline { start: gauges.window.start, step: MINUTE, objective, moments: kept.collect() }
        };
        let last = async |gauge: &str| Ok(gauges.column("avg", gauge).await?.into_iter().flatten().next_back());
        let builds = gauges.traces("max by (version) (max_over_time(foresail_build_info[1m]))").await?;
        Ok(Self {
            active: timeline(&real, false),
            shadow: timeline(&shadow, true),
            present: timeline(&real, true),
            models: label_values(&decisions, "model"),
            versions: label_values(&builds, "version"),
            replica: [
                last("replica_concurrency").await?,
                last("replica_capacity_per_second").await?,
                last("replica_startup_seconds").await?,
            ],
        })
    }

    /// A fleet of the replicas that Foresail took these to be.
    pub fn replica(&self, settings: &Settings) -> Option<Blueprint> {
        let [concurrency, capacity, startup] = self.replica;
        let replica = DeclaredReplica {
            concurrency: Some((concurrency?.round() as u32).max(1)),
            max_requests_per_second: Some(capacity.filter(|capacity| *capacity > 0.0)?),
            startup_time: Some(SignedDuration::try_from_secs_f64(startup?).ok()?),
        };
        Some(Blueprint::new(settings, &Overrides { replica, ..Overrides::default() }))
    }
}

struct Gauges<'a> {
    prometheus: &'a Prometheus,
    labels: String,
    window: Range<Timestamp>,
}

impl Gauges<'_> {
    /// What is the same whichever fleet is looked at.
    async fn traffic(&self, decisions: &[Trace]) -> Result<Vec<Moment>, QueryError> {
        let arrivals = self.column("sum", "arrivals_per_second").await?;
        let expected = self.column("sum", "expected_peak_per_second").await?;
        let planned = self.column("sum", "planned_per_second").await?;
        let condition = format!("foresail_condition{{{},condition=\"CapacityAvailable\"}}", self.labels);
        let available = self.place(self.traces(&format!("min(min_over_time({condition}[1m]))")).await?.first());
        let reasons: Vec<_> = decisions.iter().map(|trace| (trace.label("reason"), self.place(Some(trace)))).collect();
        let moment = |minute: usize| {
            let held = reasons.iter().filter_map(|(reason, scrapes)| Some((reason, scrapes[minute]? as u64)));
            Moment {
                arrivals: arrivals[minute],
                expected: expected[minute],
                planned: planned[minute],
                reason: held.max_by_key(|(_, scrapes)| *scrapes).map(|(reason, _)| (*reason).to_owned()),
                shortage: available[minute].is_some_and(|available| available < 1.0),
                ..Moment::default()
            }
        };
        Ok((0..arrivals.len()).map(moment).collect())
    }

    /// The simulated fleet's gauges have a prefix, and its starting replicas are the plan's unready ones.
    async fn fleet(&self, traffic: &[Moment], plan: &str, prefix: &str) -> Result<Vec<Moment>, QueryError> {
        let read = async |gauge: &str| self.column("sum", &format!("{prefix}{gauge}")).await;
        let (late, waiting) = (read("late_per_second").await?, read("waiting_requests").await?);
        let (ready, starting) = (read("ready_replicas").await?, read("starting_replicas").await?);
        let (desired, holding) = (self.column("sum", plan).await?, read("pool_replicas").await?);
        let moment = |(minute, traffic): (usize, &Moment)| {
            let (desired, ready) = (desired[minute], ready[minute]);
            let starting = starting[minute].or_else(|| Some((desired? - ready?).max(0.0)));
            let billed = holding[minute].or_else(|| Some(ready? + starting?));
            Moment {
                misses: ByBound::from_fn(|_| late[minute]),
                waiting: waiting[minute],
                desired,
                ready,
                starting,
                billed,
                ..traffic.clone()
            }
        };
        Ok(traffic.iter().enumerate().map(moment).collect())
    }

    /// Each replica of `serve` reports the same gauge, so they are averaged before `over_pools` joins the pools.
    async fn column(&self, over_pools: &str, gauge: &str) -> Result<Column, QueryError> {
        let mean = |range: &str| format!("avg by (pool) (avg_over_time(foresail_{gauge}{{{}}}[{range}]))", self.labels);
        // With a scrape a minute, jitter leaves some minutes without one.
        Ok(self.place(self.traces(&format!("{over_pools}({} or {})", mean("1m"), mean("90s"))).await?.first()))
    }

    fn count(&self, gauge: &str) -> String {
        format!("count_over_time(foresail_{gauge}{{{}}}[1m])", self.labels)
    }

    /// Evaluated at the end of each minute.
    async fn traces(&self, query: &str) -> Result<Vec<Trace>, QueryError> {
        self.prometheus.range(query, self.window.start + MINUTE..self.window.end + MINUTE, MINUTE).await
    }

    fn place(&self, trace: Option<&Trace>) -> Column {
        let minutes_to = |time: Timestamp| time.duration_since(self.window.start).as_mins() as usize;
        let mut column = vec![None; minutes_to(self.window.end)];
        for (time, value) in trace.iter().flat_map(|trace| &trace.points) {
            if let Some(place) = column.get_mut(minutes_to(*time).wrapping_sub(1)) {
                *place = Some(*value).filter(|value| value.is_finite() && *value >= 0.0);
            }
        }
        column
    }
}

fn label_values(traces: &[Trace], label: &str) -> Vec<String> {
    let values: BTreeSet<&str> = traces.iter().map(|trace| trace.label(label)).collect();
    values.into_iter().map(str::to_owned).collect()
}
