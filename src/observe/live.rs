//! One tick's readings: a query for each engine in use, whatever the number of scalers, and each
//! scaler's own PromQL beside them.

use std::{collections::BTreeMap, time::Duration};

use futures::future::{join, join_all};
use jiff::Timestamp;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    LabelNames, Prometheus, QueryError, Reply, Source,
    presets::preset,
    promql::Query,
    source::sort_by_pod,
    terms::{Term, Terms, at_least_zero},
};
use crate::{measure::ReplicaReading, spec::Engine};

/// Own queries in flight. Each scaler has one at a time, so one that hangs holds a single place.
const OWN_QUERIES_AT_ONCE: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveReading {
    pub arrivals_per_second: Option<f64>,
    pub late_per_second: Option<f64>,
    pub waiting: Option<f64>,
    pub running: Option<f64>,
    /// Known behind the sidecar.
    pub interactive_per_second: Option<f64>,
    /// The pods whose series are fresh.
    pub pods: BTreeMap<String, ReplicaReading>,
    /// Demand was summed over `pods`, so it is complete only if they are all there.
    pub summed_over_pods: bool,
    /// Demand may be higher than it reads.
    pub incomplete: bool,
    /// Why the values may be too low, or missing.
    pub problem: Option<String>,
}

/// A reading for each source, in order. It returns within the two deadlines whatever Prometheus does.
pub async fn read_live(
    prometheus: &Prometheus,
    sources: &[&Source],
    at: Timestamp,
    deadline: Duration,
    own_deadline: Duration,
) -> Vec<LiveReading> {
    let names = &prometheus.label_names;
    let (for_presets, for_own) = (prometheus.within(deadline), prometheus.within(own_deadline));
    let batches = by_engine(sources).into_iter().map(async |(engine, sources)| {
        let shortest_wait = sources.iter().map(|source| source.queue_wait.as_secs_f64()).fold(f64::MAX, f64::min);
        let mut reply =
            for_presets.instant(&Query::batch(preset(engine), &sources, names).live(shortest_wait), at).await;
        if let Ok(reply) = &mut reply {
            sort_by_pod(&mut reply.traces, names);
        }
        (engine, reply)
    });
    let places = Semaphore::new(OWN_QUERIES_AT_ONCE);
    let own = sources.iter().map(|source| read_own(&for_own, source, at, &places, (deadline, own_deadline)));
    let (batches, own) = join(join_all(batches), join_all(own)).await;
    let batches = BTreeMap::from_iter(batches);
    sources.iter().zip(own).map(|(source, own)| combine(source, &batches[&source.engine], own, names)).collect()
}

pub(super) fn by_engine<'a>(sources: &[&'a Source]) -> BTreeMap<Engine, Vec<&'a Source>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for source in sources {
        groups.entry(source.engine).or_default().push(*source);
    }
    groups
}

/// The answer to each query that the scaler has, in the order of [`OWN_FIELDS`].
type OwnAnswers = [Option<Result<f64, String>>; 4];
const OWN_FIELDS: [&str; 4] = ["arrivalsPerSecond", "waiting", "running", "latePerSecond"];

async fn read_own(
    prometheus: &Prometheus,
    source: &Source,
    at: Timestamp,
    places: &Semaphore,
    (deadline, own_deadline): (Duration, Duration),
) -> OwnAnswers {
    let own = &source.queries;
    let queries = [&own.arrivals_per_second, &own.waiting, &own.running, &own.late_per_second];
    let mut answers = queries.map(|query| query.as_ref().map(|_| Err(QueryError::Timeout(own_deadline).to_string())));
    if answers.iter().any(Option::is_some) {
        let ask_all = async {
            for (query, answer) in queries.into_iter().zip(&mut answers) {
                if let Some(query) = query {
                    *answer =
                        Some(prometheus.instant(query, at).await.map_err(|it| it.to_string()).and_then(only_value));
                }
            }
        };
        // Whatever is unanswered at either deadline keeps its timeout.
        let _timed_out = timeout(deadline, async {
            let _place = places.acquire().await;
            timeout(own_deadline, ask_all).await
        })
        .await;
    }
    answers
}

fn only_value(reply: Reply) -> Result<f64, String> {
    match (reply.warning, &reply.traces[..]) {
        (Some(warning), _) => Err(QueryError::Partial(warning).to_string()),
        (None, [_, _, ..]) => Err(QueryError::ManySeries(reply.traces.len()).to_string()),
        (None, traces) => traces.first().and_then(super::Trace::last).ok_or("the query gives no series".to_owned()),
    }
}

fn combine(source: &Source, batch: &Result<Reply, QueryError>, own: OwnAnswers, names: &LabelNames) -> LiveReading {
    let mut reading = match batch {
        Ok(reply) => from_preset(source, reply, names),
        Err(error) => LiveReading { problem: Some(error.to_string()), ..LiveReading::default() },
    };
    if own[0].is_some() {
        // Its own arrivals stand without the preset, which then only adds what it has in full.
        if reading.problem.take().is_some() {
            reading = LiveReading::default();
        }
        reading.summed_over_pods &= own[1].is_none();
    }
    // Lateness only steers the margin, so demand is known in full without it.
    reading.incomplete = reading.problem.is_some() || own[..3].iter().flatten().any(Result::is_err);
    let signals =
        [&mut reading.arrivals_per_second, &mut reading.waiting, &mut reading.running, &mut reading.late_per_second];
    for ((signal, answer), field) in signals.into_iter().zip(own).zip(OWN_FIELDS) {
        let Some(answer) = answer else { continue };
        *signal = answer.as_ref().ok().copied();
        if let Err(problem) = answer {
            reading.problem.get_or_insert(format!("spec.metrics.queries.{field}: {problem}"));
        }
    }
    reading
}

fn from_preset(source: &Source, reply: &Reply, names: &LabelNames) -> LiveReading {
    let mut pods = BTreeMap::<&str, Terms>::new();
    for trace in source.select(&reply.traces, names) {
        if let Some(value) = trace.last() {
            pods.entry(trace.label(&names.pod)).or_default().add(trace, value);
        }
    }
    let waiting_metric = preset(source.engine).waiting.names[0];
    if !pods.values().any(|pod| pod.has(Term::Reporting)) {
        let problem = format!("no fresh series of {waiting_metric}{{{}}}", source.matchers(names));
        return LiveReading { problem: Some(problem), ..LiveReading::default() };
    }
    // Beside pods that do report, one that is scraped and has no series has had no request yet.
    let reports = |pod: &Terms| pod.has(Term::Reporting) || (pod.has(Term::Scraped) && !pod.has(Term::Waiting));
    let sum = |read: &dyn Fn(&Terms) -> Option<f64>| {
        // One impossible value must not hide in a sum that looks sound.
        let values = pods.values().filter_map(read).map(|value| if value < 0.0 { f64::NAN } else { value });
        values.reduce(|sum, value| sum + value)
    };
    let running = sum(&Terms::running);
    // An idle engine may have no counter yet. A busy one without it is being scraped only in part.
    let counted = pods.values().any(Terms::counts_requests) || running.is_none_or(|running| running == 0.0);
    let problem = reply.warning.clone().map(|warning| QueryError::Partial(warning).to_string());
    LiveReading {
        arrivals_per_second: counted.then(|| at_least_zero(pods.values().map(Terms::arrivals).sum())),
        late_per_second: sum(&|pod| pod.late(source.queue_wait.as_secs_f64())),
        waiting: sum(&Terms::waiting),
        running,
        interactive_per_second: sum(&|pod| pod.get(Term::Interactive)),
        pods: pods
            .iter()
            .filter(|(_, pod)| reports(pod))
            .map(|(name, pod)| ((*name).to_owned(), pod.replica()))
            .collect(),
        summed_over_pods: true,
        incomplete: false,
        problem: problem.or((!counted).then(|| "requests are running, but no series counts them".to_owned())),
    }
}
