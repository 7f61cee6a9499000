//! One tick's readings: a query for each batch of scalers, and each scaler's own PromQL beside them.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join3;
use jiff::Timestamp;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    LabelNames, LiveReading, Prometheus, QueryError, Reply, Source,
    batches::Batches,
    own::{OwnQueries, Signal},
    presets::preset,
    promql::Query,
    router::RouterReading,
    source::sort_by_pod,
    terms::{Place, Terms},
    turns::join_in_turns,
};
use crate::spec::{ByBound, Queries};

const ROUTERS_AT_ONCE: usize = 16;

/// A reading for each source, in order. It returns within the two deadlines whatever Prometheus does.
pub async fn read_live(
    prometheus: &Prometheus,
    sources: &[&Source],
    at: Timestamp,
    deadline: Duration,
    own_deadline: Duration,
) -> Vec<LiveReading> {
    let names = &prometheus.label_names;
    let for_presets = &prometheus.within(deadline);
    let batches = Batches::read(sources, deadline, |engine, sources| async move {
        let strictest = ByBound::from_fn(|bound| sources.iter().filter_map(|source| source.limits[bound]).min());
        let query = Query::batch(preset(engine), &sources, names).live(strictest);
        let mut reply = query.instant(for_presets, at).await?;
        sort_by_pod(&mut reply.traces, names);
        Ok(reply)
    });
    let own_queries = OwnQueries::new(prometheus, deadline, own_deadline);
    let answers = sources.iter().map(|source| (source.namespace.as_str(), own_queries.ask(&source.queries, at)));
    let (places, for_routers) = (&Semaphore::new(ROUTERS_AT_ONCE), &prometheus.within(own_deadline).for_own_queries());
    let read_router = async |source: &Source| {
        source.router.as_ref()?;
        let in_its_turn = async {
            let _place = places.acquire().await;
            Box::pin(RouterReading::read(for_routers, source, at)).await
        };
        timeout(deadline, in_its_turn).await.unwrap_or(Some(Err(QueryError::Timeout(deadline).to_string())))
    };
    let routers = sources.iter().map(|source| (source.namespace.as_str(), read_router(source)));
    let (batches, answers, routers) =
        join3(batches, join_in_turns(answers.collect()), join_in_turns(routers.collect())).await;

    let reading = |source: &Source, router: Option<_>| match (batches.of(source), router) {
        (Err(error), _) => LiveReading::failed(error.to_string()),
        (Ok(reply), None) => from_preset(source, reply, names),
        (Ok(reply), Some(router)) => from_preset(source, reply, names).behind(router, source),
    };
    let each = sources.iter().zip(routers).zip(answers);
    each.map(|((source, router), answers)| reading(source, router).overruled_by(answers)).collect()
}

fn from_preset(source: &Source, reply: &Reply, names: &LabelNames) -> LiveReading {
    let mut pods = BTreeMap::<&str, Terms>::new();
    for trace in source.select(&reply.traces, names) {
        if let (Some(place), Some(value)) = (Place::of(&trace.labels), trace.last()) {
            pods.entry(trace.label(&names.pod)).or_default().add(place, value);
        }
    }
    let Some(mut reading) = LiveReading::of(source, &pods) else {
        return LiveReading::failed(nothing_reports(source, names));
    };
    if let Some(warning) = &reply.warning {
        reading.problem = Some(QueryError::Partial(warning.clone()).to_string());
        reading.incomplete = true;
    }
    reading
}

fn nothing_reports(source: &Source, names: &LabelNames) -> String {
    if source.queries == Queries::default() {
        let metric = preset(source.engine).waiting.names[0];
        let others = if source.is_engine_stated { "" } else { ", or of any other engine" };
        format!("no fresh series of {metric}{{{}}}{others}", source.matchers(names))
    } else {
        // Whoever writes queries may have no such engine at all. With that one, the preset is not needed.
        Signal::Arrivals
            .problem("it is not given, and no pod has fresh series of metrics.engine to count arrivals from")
    }
}
