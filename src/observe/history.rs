//! Past demand, by the minute.

use std::{collections::BTreeMap, ops::Range};

use futures::future::try_join_all;
use jiff::Timestamp;

use super::{
    LabelNames, Prometheus, QueryError, Source, Trace,
    live::by_engine,
    presets::preset,
    promql::{Query, Window},
    source::sort_by_pod,
    terms::{Term, Terms, at_least_zero},
};
use crate::{
    spec::Engine,
    units::{MINUTE, Sample, Series, floor_minute},
};

/// The whole minutes of `times`. A minute in which a pod's series broke off is a gap, and one in
/// which the queue never emptied is a lower bound.
pub async fn read_history(
    prometheus: &Prometheus,
    source: &Source,
    times: Range<Timestamp>,
) -> Result<Series, QueryError> {
    let minutes = Minutes::of(times);
    let Some(query) = &source.queries.arrivals_per_second else {
        return from_presets(prometheus, source, &minutes).await;
    };
    let traces = minutes.query(prometheus, query).await?;
    let mut series = minutes.series(std::iter::repeat_n(Sample::Missing, minutes.count));
    for (index, value) in traces.iter().flat_map(|trace| minutes.place(trace)) {
        // Labels may change over the days, so only series that overlap are too many.
        if series.rate(index).is_some() {
            return Err(QueryError::ManySeries(traces.len()));
        }
        series.set(index, Sample::Measured(value));
    }
    Ok(series)
}

/// What came before a sidecar is read from whichever engine it was put in front of.
async fn from_presets(prometheus: &Prometheus, source: &Source, minutes: &Minutes) -> Result<Series, QueryError> {
    let mut series = from_preset(prometheus, source, minutes).await?;
    if source.engine == Engine::Sidecar {
        let count = series.samples().take_while(|sample| *sample == Sample::Missing).count();
        for engine in [Engine::Vllm, Engine::Sglang, Engine::Tgi, Engine::Triton] {
            let source = Source { engine, ..source.clone() };
            series.merge(&from_preset(prometheus, &source, &Minutes { count, ..*minutes }).await?);
        }
    }
    Ok(series)
}

async fn from_preset(prometheus: &Prometheus, source: &Source, minutes: &Minutes) -> Result<Series, QueryError> {
    let read = async |window| {
        let query = Query::single(preset(source.engine), source, &prometheus.label_names, window).history();
        let mut fleet = vec![Terms::default(); minutes.count];
        for trace in &minutes.query(prometheus, &query).await? {
            minutes.place(trace).for_each(|(index, value)| fleet[index].add(trace, value));
        }
        Ok::<_, QueryError>(fleet)
    };
    let sample = |fleet: &Terms| {
        let complete = fleet.has(Term::WaitingChange) && !fleet.has(Term::Silent);
        fleet.get(Term::Reporting).filter(|_| complete).map_or(Sample::Missing, |pods| demand(&[fleet], pods))
    };
    let fleet = read(Window::Short).await?;
    let mut series = minutes.series(fleet.iter().map(sample));
    // One window for all is several times cheaper than a fallback for each series, over days.
    let scraped_slowly = fleet.iter().filter(|it| it.has(Term::Silent) && !it.has(Term::WaitingChange)).count();
    if scraped_slowly * 20 > series.known() {
        let sharp = std::mem::replace(&mut series, minutes.series(read(Window::Long).await?.iter().map(sample)));
        series.merge(&sharp);
    }
    Ok(series)
}

fn demand(parts: &[&Terms], pods: f64) -> Sample {
    let arrivals = at_least_zero(parts.iter().map(|part| part.arrivals()).sum());
    let backlog: f64 = parts.iter().filter_map(|part| part.get(Term::Backlog)).sum();
    if backlog >= pods { Sample::AtLeast(arrivals) } else { Sample::Measured(arrivals) }
}

/// The last minutes of many sources, read again in one query an engine now that late samples are in.
pub struct RecentMinutes {
    minutes: Minutes,
    traces: BTreeMap<Engine, Vec<Trace>>,
    names: LabelNames,
}

impl RecentMinutes {
    pub async fn read(
        prometheus: &Prometheus,
        sources: &[&Source],
        times: Range<Timestamp>,
    ) -> Result<Self, QueryError> {
        let (minutes, names) = (Minutes::of(times), prometheus.label_names.clone());
        let batches = by_engine(sources).into_iter().map(async |(engine, sources)| {
            let mut traces =
                minutes.query(prometheus, &Query::batch(preset(engine), &sources, &names).recent()).await?;
            sort_by_pod(&mut traces, &names);
            Ok((engine, traces))
        });
        let traces = try_join_all(batches).await?.into_iter().collect();
        Ok(Self { minutes, traces, names })
    }

    /// `ready` gives the fewest replicas that were ready in the minute starting then. A minute in
    /// which fewer pods reported, or of which that is unknown, is a gap.
    pub fn series(&self, source: &Source, ready: impl Fn(Timestamp) -> Option<u32>) -> Series {
        let mut by_minute = vec![BTreeMap::<&str, Terms>::new(); self.minutes.count];
        let traces = self.traces.get(&source.engine).map_or(&[][..], Vec::as_slice);
        for trace in source.select(traces, &self.names) {
            for (index, value) in self.minutes.place(trace) {
                by_minute[index].entry(trace.label(&self.names.pod)).or_default().add(trace, value);
            }
        }
        self.minutes.series(by_minute.iter().zip(0..).map(|(pods, index)| {
            let reporting = pods.values().filter(|pod| pod.has(Term::Reporting)).count() as u32;
            match ready(self.minutes.start + MINUTE * index) {
                Some(ready) if reporting >= ready.max(1) => {
                    demand(&pods.values().collect::<Vec<_>>(), reporting.into())
                }
                _ => Sample::Missing,
            }
        }))
    }
}

/// A run of the clock's minutes. Each is evaluated at its end, as a rate looks back.
struct Minutes {
    start: Timestamp,
    count: usize,
}

impl Minutes {
    fn of(times: Range<Timestamp>) -> Self {
        let start = floor_minute(times.start);
        Self { start, count: floor_minute(times.end).duration_since(start).as_mins().max(0) as usize }
    }

    async fn query(&self, prometheus: &Prometheus, query: &str) -> Result<Vec<Trace>, QueryError> {
        let first = self.start + MINUTE;
        prometheus.range(query, first..first + MINUTE * self.count as i32, MINUTE).await
    }

    fn place<'a>(&'a self, trace: &'a Trace) -> impl Iterator<Item = (usize, f64)> + 'a {
        trace.points.iter().filter_map(|(end, value)| {
            let index = usize::try_from((end.duration_since(self.start).as_secs() + 30) / 60 - 1).ok()?;
            (index < self.count).then_some((index, *value))
        })
    }

    fn series(&self, samples: impl IntoIterator<Item = Sample>) -> Series {
        Series::new(self.start, MINUTE, samples)
    }
}
