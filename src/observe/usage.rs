//! Usage from the gauges that `serve` exports.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Column, Prometheus, QueryError};
use crate::{
    evaluate::review::{Measure, PoolId, PoolUsage, Usage},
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

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("--since must be from 5m to 1100d")]
    Period,
    #[error("Prometheus has no {} in the last {}; does it scrape `foresail serve`?", gauge(Measure::Replicas), format_duration(*.0))]
    NoGauges(SignedDuration),
    #[error(transparent)]
    Query(#[from] QueryError),
}

/// Every pool's usage in the time `since` before now.
pub async fn read_usage(prometheus: &Prometheus, since: SignedDuration) -> Result<Usage, UsageError> {
    if !(STEP..=DAY * 1100).contains(&since) {
        return Err(UsageError::Period);
    }
    let on_grid = |time: Timestamp| {
        Timestamp::from_second(time.as_second() - time.as_second() % STEP.as_secs()).map_err(|_| UsageError::Period)
    };
    let now = Timestamp::now();
    let (start, end) = (on_grid(now - since)?, on_grid(now)?);
    let mut pools = Pools::new();
    for measure in Measure::ALL {
        // Every replica of serve reports the same.
        let labels = "scaler_namespace, scaler, role, pool, capacity_type, team, gpu_model";
        let series = format!("{}{{{}}}", gauge(measure), prometheus.label_names.in_cluster());
        let query = format!("max by ({labels}) (avg_over_time({series}[{}]))", format_duration(STEP));
        let mut from = start;
        while from < end {
            let until = (from + DAY * 7).min(end);
            for column in prometheus.series(&query, from..until, STEP).await? {
                add(&mut pools, measure, from, &column);
            }
            from = until;
        }
    }
    pools.retain(|_, (_, pool)| pool.measures.contains_key(&Measure::Replicas));
    if pools.is_empty() {
        return Err(UsageError::NoGauges(since));
    }
    Ok(pools.into_values().collect())
}

/// By scaler and pool. The other labels come and go, as a GPU's model does when its pool is empty.
type Pools = BTreeMap<(String, String), (PoolId, PoolUsage)>;

fn add(pools: &mut Pools, measure: Measure, start: Timestamp, column: &Column) {
    let scaler = format!("{}/{}", column.label("scaler_namespace"), column.label("scaler"));
    // Requests are the scaler's, and are kept with its first pool.
    let first_pool = pools.keys().find(|key| measure == Measure::RequestsPerSecond && key.0 == scaler).cloned();
    let pool = match [column.label("role"), column.label("pool")] {
        ["", pool] => pool.to_owned(),
        [role, pool] => format!("{role}.{pool}"),
    };
    let key = first_pool.unwrap_or((scaler, pool));
    let (id, usage) = pools.entry(key.clone()).or_default();
    (id.scaler, id.pool) = key;
    id.capacity_type = CapacityType::from_label(column.label("capacity_type")).or(id.capacity_type);
    for (label, kept) in [("gpu_model", &mut id.gpu_model), ("team", &mut usage.team)] {
        if !column.label(label).is_empty() {
            column.label(label).clone_into(kept);
        }
    }
    let Some((first, _)) = column.points().next() else { return };
    let mut series = Series::empty(start + STEP * first as i32, STEP);
    let known = usage.measures.entry(measure).or_insert_with(|| series.clone());
    for (index, level) in column.points() {
        let rival = known.index_of(series.time_at(index - first)).and_then(|index| known.rate(index));
        series.set(index - first, Sample::Measured(rival.map_or(level, |rival| rival.max(level))));
    }
    known.merge(&series);
}
