//! Past demand, by the minute.

use std::{collections::BTreeMap, ops::Range};

use jiff::Timestamp;

use super::{
    Column, LabelNames, Prometheus, QueryError, Source,
    batches::Batches,
    client::STEPS_PER_CHUNK,
    coverage::{Attendance, CONTEXT_MINUTES, attendance},
    presets::{Preset, preset},
    promql::{Purpose, Query, Window},
    signals::at_least_zero,
    source::sort_by_pod,
    terms::{Place, Term, Terms},
};
use crate::{
    spec::Engine,
    units::{Demand, MINUTE, Sample, Series, Tokens, floor_minute},
};

const LONGEST_REREAD_MINUTES: usize = 30;

/// The whole minutes of `times`. A minute in which a pod's series broke off is a gap, and one in
/// which the queue never emptied is a lower bound.
#[cfg(not(test))]
pub async fn read_history(
    prometheus: &Prometheus,
    source: &Source,
    times: Range<Timestamp>,
) -> Result<Demand, QueryError> {
    let times = whole_minutes(times);
    Ok(to_demand(times.start, &read_minutes(prometheus, source, times.clone()).await?))
}

/// As [`read_history`], from `start` to the last known minute, where each source takes over at the end of the one before.
pub async fn read_succession(
    prometheus: &Prometheus,
    start: Timestamp,
    sources_until: &[(Source, Timestamp)],
) -> Result<Demand, QueryError> {
    let (mut minutes, mut from) = (Vec::new(), start);
    for (source, until) in sources_until {
        minutes.extend(read_minutes(prometheus, source, whole_minutes(from..*until)).await?);
        from = *until;
    }
    let known = minutes.iter().rposition(Minute::is_known).map_or(0, |last| last + 1);
    Ok(to_demand(floor_minute(start), &minutes[..known]))
}

#[derive(Clone, Copy)]
struct Minute {
    requests: Sample,
    /// The mean input and output tokens of those that were served.
    lengths: Option<(f64, f64)>,
}

impl Minute {
    const GAP: Self = Self { requests: Sample::Missing, lengths: None };

    /// `parts` are the terms of each pod, or their sum.
    fn of(parts: &[&Terms], pods: f64) -> Self {
        let arrivals = at_least_zero(parts.iter().map(|part| part.arrivals()).sum());
        let mut fleet = Terms::default();
        for part in parts {
            fleet.add_all(part);
        }
        let saturated = fleet.or_zero(Term::Backlog) >= pods;
        let requests = if saturated { Sample::AtLeast(arrivals) } else { Sample::Measured(arrivals) };
        Self { requests, lengths: fleet.lengths() }
    }

    fn is_known(&self) -> bool {
        self.requests != Sample::Missing
    }
}

/// Requests that were lost, or are still waiting, are taken to be as long as those that were served: in the same
/// minute, or else in the last one that finished any.
fn to_demand(start: Timestamp, minutes: &[Minute]) -> Demand {
    let mut tokens = Tokens { input: Series::empty(start, MINUTE), output: Series::empty(start, MINUTE) };
    let mut lengths = None;
    for minute in minutes {
        lengths = minute.lengths.or(lengths);
        let known = minute.requests.rate().zip(lengths);
        tokens.input.push(known.map(|(rate, (input, _))| rate * input).into());
        tokens.output.push(known.map(|(rate, (_, output))| rate * output).into());
    }
    let requests = Series::new(start, MINUTE, minutes.iter().map(|minute| minute.requests));
    Demand { requests, tokens: lengths.is_some().then_some(tokens) }
}

fn whole_minutes(times: Range<Timestamp>) -> Range<Timestamp> {
    floor_minute(times.start)..floor_minute(times.end)
}

fn count_minutes(times: &Range<Timestamp>) -> usize {
    times.end.duration_since(times.start).as_mins().max(0) as usize
}

fn fill_gaps(minutes: &mut [Minute], others: &[Minute]) {
    for (minute, other) in minutes.iter_mut().zip(others) {
        if !minute.is_known() {
            *minute = *other;
        }
    }
}

async fn read_minutes(
    prometheus: &Prometheus,
    source: &Source,
    times: Range<Timestamp>,
) -> Result<Vec<Minute>, QueryError> {
    if let Some(query) = &source.queries.arrivals_per_second {
        return from_own_query(prometheus, query, times).await;
    }
    // A reading of the last few minutes cannot tell a router's absence from its not being there yet.
    let is_long = count_minutes(&times) > LONGEST_REREAD_MINUTES;
    let mut minutes = from_preset(prometheus, preset(source.engine), source, times.clone()).await?;
    if source.engine == Engine::Sidecar {
        // What came before a sidecar is read from whichever engine it was put in front of.
        let unknown = minutes.iter().take_while(|minute| !minute.is_known()).count();
        let before = times.start..times.start + MINUTE * unknown as i32;
        // llama.cpp counts no requests, so its history is in another unit.
        for engine in Engine::ALL.into_iter().filter(|engine| !matches!(engine, Engine::Sidecar | Engine::Llamacpp)) {
            fill_gaps(&mut minutes, &from_preset(prometheus, preset(engine), source, before.clone()).await?);
        }
    }
    if let Some((preset, router)) = source.of_router() {
        let routed = from_preset(prometheus, preset, &router, times).await?;
        minutes = behind_router(minutes, &routed, source.engine != Engine::Llamacpp && is_long);
    }
    Ok(minutes)
}

/// The router counts the requests, and the engines know their lengths. Before the router was there, their counts may
/// stand. Later they would take stored work for demand.
fn behind_router(engines: Vec<Minute>, routed: &[Minute], may_stand_in: bool) -> Vec<Minute> {
    let before_router = if may_stand_in { routed.iter().take_while(|minute| !minute.is_known()).count() } else { 0 };
    let merge = |(index, (engines, routed)): (usize, (Minute, &Minute))| {
        if index < before_router { engines } else { Minute { requests: routed.requests.rate().into(), ..engines } }
    };
    engines.into_iter().zip(routed).enumerate().map(merge).collect()
}

async fn from_own_query(
    prometheus: &Prometheus,
    query: &str,
    times: Range<Timestamp>,
) -> Result<Vec<Minute>, QueryError> {
    let mut minutes = vec![Minute::GAP; count_minutes(&times)];
    let (prometheus, mut from) = (prometheus.for_own_queries(), times.start);
    // A reply at a time, so that a query with many series is found out before they have added up.
    for chunk in minutes.chunks_mut(STEPS_PER_CHUNK as usize) {
        let until = from + MINUTE * chunk.len() as i32;
        let columns = prometheus.series(query, from..until, MINUTE).await?;
        for (index, value) in columns.iter().flat_map(Column::points).filter(|(_, value)| !value.is_nan()) {
            // Labels may change over the days, so only series that overlap are too many.
            if chunk[index].is_known() {
                return Err(QueryError::ManySeries(columns.len()));
            }
            chunk[index].requests = Sample::Measured(value);
        }
        from = until;
    }
    Ok(minutes)
}

async fn from_preset(
    prometheus: &Prometheus,
    preset: &'static Preset,
    source: &Source,
    times: Range<Timestamp>,
) -> Result<Vec<Minute>, QueryError> {
    let (mut minutes, mut from) = (Vec::new(), times.start);
    while from < times.end {
        let until = times.end.min(from + MINUTE * (STEPS_PER_CHUNK as i32 - 2 * CONTEXT_MINUTES as i32));
        minutes.extend(chunk_from_preset(prometheus, preset, source, from..until).await?);
        from = until;
    }
    Ok(minutes)
}

async fn chunk_from_preset(
    prometheus: &Prometheus,
    preset: &'static Preset,
    source: &Source,
    times: Range<Timestamp>,
) -> Result<Vec<Minute>, QueryError> {
    let context = MINUTE * CONTEXT_MINUTES as i32;
    let with_context = times.start - context..times.end + context;
    let query = Query::single(preset, source, &prometheus.label_names, Window::Short);
    let query = query.pruned(prometheus, &times, Purpose::History).await;
    let sample_counts = prometheus.series(&query.sample_counts(), with_context, MINUTE).await?;

    let short = attendance(&sample_counts, count_minutes(&times), Window::Short);
    let mut minutes = read_complete(prometheus, &query, &times, &short).await?;
    // One window for all is several times cheaper than a fallback for each series, over days.
    let scraped_slowly = short.iter().filter(|minute| minute.has_only_silent_pods()).count();
    if scraped_slowly * 20 > minutes.iter().filter(|minute| minute.is_known()).count() {
        let long = attendance(&sample_counts, count_minutes(&times), Window::Long);
        fill_gaps(&mut minutes, &read_complete(prometheus, &query.over_window(Window::Long), &times, &long).await?);
    }
    Ok(minutes)
}

/// The minutes in which every pod reported. The others are gaps.
async fn read_complete(
    prometheus: &Prometheus,
    query: &Query,
    times: &Range<Timestamp>,
    attendance: &[Attendance],
) -> Result<Vec<Minute>, QueryError> {
    if !attendance.iter().any(|minute| minute.is_complete()) {
        return Ok(vec![Minute::GAP; attendance.len()]);
    }
    let mut fleet = vec![Terms::default(); attendance.len()];
    for (term, query) in query.history() {
        for column in prometheus.series(&query, times.clone(), MINUTE).await? {
            column.points().for_each(|(index, value)| fleet[index].add(Place::of_term(term), value));
        }
    }
    let to_minute = |(terms, pods): (&Terms, &Attendance)| {
        let is_known = pods.is_complete()
            && (terms.has(Term::WaitingChange) || query.may_lack_a_queue() && terms.counts_requests());
        if is_known { Minute::of(&[terms], pods.reporting.into()) } else { Minute::GAP }
    };
    Ok(fleet.iter().zip(attendance).map(to_minute).collect())
}

/// The last minutes of many sources, read again in batches now that late samples are in.
pub struct RecentMinutes {
    times: Range<Timestamp>,
    columns: Batches<Vec<Column>>,
    names: LabelNames,
}

impl RecentMinutes {
    pub async fn read(prometheus: &Prometheus, sources: &[&Source], times: Range<Timestamp>) -> Self {
        let (times, names) = (&whole_minutes(times), &prometheus.label_names);
        let columns = Batches::read(sources, prometheus.timeout(), |engine, sources| async move {
            let query = Query::batch(preset(engine), &sources, names).recent();
            let mut columns = query.series(prometheus, times.clone(), MINUTE).await?;
            sort_by_pod(&mut columns, names);
            Ok(columns)
        });
        Self { columns: columns.await, times: times.clone(), names: names.clone() }
    }

    /// `ready` gives the fewest replicas that were ready in the minute starting then. A minute in
    /// which fewer pods reported, or of which that is unknown, is a gap.
    pub fn demand(&self, source: &Source, ready: impl Fn(Timestamp) -> Option<u32>) -> Result<Demand, QueryError> {
        let mut by_minute = vec![BTreeMap::<&str, Terms>::new(); count_minutes(&self.times)];
        let columns = self.columns.of(source)?;
        for column in source.select(columns, &self.names) {
            let Some(place) = Place::of(&column.labels) else { continue };
            for (index, value) in column.points() {
                by_minute[index].entry(column.label(&self.names.pod)).or_default().add(place, value);
            }
        }
        let minutes = by_minute.iter().zip(0..).map(|(pods, index)| {
            let reporting = pods.values().filter(|pod| pod.has(Term::Reporting)).count() as u32;
            match ready(self.times.start + MINUTE * index) {
                Some(ready) if reporting >= ready.max(1) => {
                    Minute::of(&pods.values().collect::<Vec<_>>(), reporting.into())
                }
                _ => Minute::GAP,
            }
        });
        Ok(to_demand(self.times.start, &minutes.collect::<Vec<_>>()))
    }
}
