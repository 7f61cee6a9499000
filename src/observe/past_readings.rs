//! Each replica's recent minutes, so that a scaler learns its fleet before it has watched it.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use jiff::{SignedDuration, Timestamp};

use super::{
    Carry, Column, LiveReading, PodNames, Prometheus, QueryError, Source,
    own::{Answer, Signal},
    presets::preset,
    promql::{Purpose, Query, Window},
    terms::{Place, Terms},
};
use crate::{
    measure::{Observation, PoolObservation},
    units::{MINUTE, floor_minute},
};

/// A day has every level of load in it, and what is older may be of another model.
const LONGEST: SignedDuration = SignedDuration::from_hours(24);
/// Keeps a reply to a few megabytes, whatever the size of the fleet.
const MOST_REPLICA_MINUTES: f64 = 3000.0;

/// The newest minutes before `until` in which a pod reported, oldest first, read as [`super::read_live`] would have.
/// `pools` has the names of each pool's pods, in the scaler's order.
pub async fn read_past_readings(
    prometheus: &Prometheus,
    source: &Source,
    pools: &[Option<PodNames>],
    until: Timestamp,
) -> Result<Vec<Observation>, QueryError> {
    let query = Query::single(preset(source.engine), source, &prometheus.label_names, Window::Either);
    let Some(times) = affordable_times(prometheus, &query, floor_minute(until)).await? else { return Ok(Vec::new()) };
    let query = query.pruned(prometheus, &times, Purpose::Readings).await;
    let columns = query.live(source.limits).series(prometheus, times.clone(), MINUTE).await?;
    let mut own_columns = Vec::new();
    for (signal, query) in Signal::queried(&source.queries).collect::<Vec<_>>() {
        own_columns.push((signal, prometheus.for_own_queries().series(query, times.clone(), MINUTE).await?));
    }

    let mut first_seen = HashMap::new();
    let (mut observations, mut carry) = (Vec::new(), Carry::default());
    for (minute, pods) in by_minute_and_pod(&columns, &prometheus.label_names.pod) {
        let Some(reading) = LiveReading::of(source, &pods) else { continue };
        let answers = own_columns.iter().map(|(signal, columns)| answer(*signal, columns, minute));
        let mut reading = reading.overruled_by(answers.collect());
        let at = times.start + MINUTE * (minute as i32 + 1);
        reading.settle(&mut carry, at);
        for pod in pods.keys() {
            first_seen.entry(*pod).or_insert(minute);
        }
        observations.push(Observation {
            at,
            traffic: reading.traffic,
            partial: reading.incomplete || reading.pods.len() < pods.len(),
            history_pending: false,
            stored: None,
            upstream: None,
            pools: pools.iter().map(|names| pool(&reading, names.as_ref(), pools.len(), &first_seen)).collect(),
        });
    }
    Ok(observations)
}

/// The newest minutes that fit in the budget. The fleet may have been far larger than it is now, so it is counted.
async fn affordable_times(
    prometheus: &Prometheus,
    query: &Query,
    end: Timestamp,
) -> Result<Option<Range<Timestamp>>, QueryError> {
    let start = end - LONGEST;
    let counts = prometheus.series(&format!("count({})", query.pods()), start..end, MINUTE).await?;
    let (mut first, mut replica_minutes) = (None, 0.0);
    for (minute, pods) in counts.iter().flat_map(Column::points).rev() {
        replica_minutes += pods;
        if replica_minutes > MOST_REPLICA_MINUTES {
            break;
        }
        first = Some(minute);
    }
    Ok(first.map(|minute| start + MINUTE * minute as i32..end))
}

fn by_minute_and_pod<'a>(columns: &'a [Column], pod_label: &str) -> BTreeMap<usize, BTreeMap<&'a str, Terms>> {
    let mut minutes = BTreeMap::<usize, BTreeMap<&str, Terms>>::new();
    for column in columns {
        let Some(place) = Place::of(&column.labels) else { continue };
        let pod = column.label(pod_label);
        for (minute, value) in column.points() {
            minutes.entry(minute).or_default().entry(pod).or_default().add(place, value);
        }
    }
    minutes
}

fn answer(signal: Signal, columns: &[Column], minute: usize) -> Answer {
    let values: Vec<f64> = columns.iter().filter_map(|column| column.at(minute)).collect();
    let value = match values[..] {
        [only] => Ok(only),
        _ => Err(QueryError::ManySeries(values.len()).to_string()),
    };
    Answer { signal, value }
}

fn pool(
    reading: &LiveReading,
    names: Option<&PodNames>,
    pool_count: usize,
    first_seen: &HashMap<&str, usize>,
) -> PoolObservation {
    // Labels may select pods of any name, which can be placed only where there is one pool.
    let is_member = |pod: &&String| pool_count == 1 || names.is_some_and(|names| names.matches(pod));
    let members: Vec<&String> = reading.pods.keys().filter(is_member).collect();
    let newest = members.iter().max_by_key(|pod| first_seen.get(pod.as_str()));
    let mut replicas = BTreeMap::<&str, Vec<&str>>::new();
    for pod in members.iter().map(|pod| pod.as_str()) {
        replicas.entry(names.map_or(pod, |names| names.replica(pod))).or_default().push(pod);
    }
    PoolObservation {
        ready: Some(replicas.len() as u32),
        replicas: replicas.into_values().filter_map(|pods| reading.of_replica(pods)).collect(),
        revision: names.zip(newest).and_then(|(names, pod)| names.revision(pod)).map(str::to_owned),
        ..PoolObservation::default()
    }
}
