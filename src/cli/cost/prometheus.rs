//! Usage from the gauges that `serve` exports.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    evaluate::review::{Measure, PoolId, PoolUsage, Usage},
    observe::{Prometheus, Trace},
    spec::CapacityType,
    units::{Sample, Series, format_duration},
};

/// Means over this long lose little, and keep a quarter of a large fleet's usage small.
const STEP: SignedDuration = SignedDuration::from_mins(5);
const DAY: SignedDuration = SignedDuration::from_hours(24);

fn gauge(measure: Measure) -> &'static str {
    match measure {
        Measure::Replicas => "foresail_pool_replicas",
        Measure::Gpus => "foresail_pool_gpus",
        Measure::BusyGpus => "foresail_pool_busy_gpus",
        Measure::ReservedReplicas => "foresail_pool_reserved_replicas",
        Measure::PricePerReplicaHour => "foresail_pool_price_per_replica_hour",
        Measure::RequestsPerSecond => "foresail_arrivals_per_second",
    }
}

pub async fn read(prometheus: &Prometheus, since: SignedDuration) -> anyhow::Result<Usage> {
    anyhow::ensure!((STEP..=DAY * 1100).contains(&since), "--since must be from 5m to 1100d");
    let on_grid = |time: Timestamp| Timestamp::from_second(time.as_second() - time.as_second() % STEP.as_secs());
    let (start, end) = (on_grid(Timestamp::now() - since)?, on_grid(Timestamp::now())?);
    let mut pools = Pools::new();
    for measure in Measure::ALL {
        // Every replica of serve reports the same, and each point closes the step that it is the mean of.
        let labels = "scaler_namespace, scaler, pool, capacity_type, team, gpu_model";
        let query = format!("max by ({labels}) (avg_over_time({}[{}]))", gauge(measure), format_duration(STEP));
        for from in std::iter::successors(Some(start), |from| Some(*from + DAY * 7)).take_while(|from| *from < end) {
            let times = from + STEP..(from + DAY * 7).min(end) + STEP;
            for trace in prometheus.range(&query, times, STEP).await? {
                add(&mut pools, measure, &trace);
            }
        }
    }
    pools.retain(|_, (_, pool)| pool.measures.contains_key(&Measure::Replicas));
    let (name, since) = (gauge(Measure::Replicas), format_duration(since));
    anyhow::ensure!(
        !pools.is_empty(),
        "Prometheus has no {name} in the last {since}; does it scrape `foresail serve`?"
    );
    Ok(pools.into_values().collect())
}

/// By scaler and pool. The other labels come and go, as a GPU's model does when its pool is empty.
type Pools = BTreeMap<(String, String), (PoolId, PoolUsage)>;

fn add(pools: &mut Pools, measure: Measure, trace: &Trace) {
    let scaler = format!("{}/{}", trace.label("scaler_namespace"), trace.label("scaler"));
    // Requests are the scaler's, and are kept with its first pool.
    let first_pool = pools.keys().find(|key| measure == Measure::RequestsPerSecond && key.0 == scaler).cloned();
    let key = first_pool.unwrap_or_else(|| (scaler, trace.label("pool").to_owned()));
    let (id, usage) = pools.entry(key.clone()).or_default();
    (id.scaler, id.pool) = key;
    id.capacity_type = CapacityType::from_label(trace.label("capacity_type")).or(id.capacity_type);
    for (label, kept) in [("gpu_model", &mut id.gpu_model), ("team", &mut usage.team)] {
        if !trace.label(label).is_empty() {
            trace.label(label).clone_into(kept);
        }
    }
    let Some((first, _)) = trace.points.first() else { return };
    let known = usage.measures.entry(measure).or_insert_with(|| Series::empty(*first - STEP, STEP));
    let mut series = Series::empty(*first - STEP, STEP);
    for (time, level) in &trace.points {
        let rival = known.index_of(*time - STEP).and_then(|index| known.rate(index));
        series.set(series.index_of(*time - STEP).unwrap_or(0), Sample::Measured(level.max(rival.unwrap_or(f64::NAN))));
    }
    known.merge(&series);
}
