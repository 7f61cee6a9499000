//! Which engine a scaler's pods run, where it does not say.

use jiff::Timestamp;

use super::{
    Prometheus, Source, Trace,
    batches::Batches,
    presets::preset,
    promql::{Query, tag},
    source::sort_by_pod,
    terms::TERM_LABEL,
    union::Union,
};
use crate::spec::Engine;

/// For each source, in order. `None` if its pods export no known series, or the store does not answer.
pub async fn find_engines(prometheus: &Prometheus, sources: &[&Source], at: Timestamp) -> Vec<Option<Engine>> {
    let names = &prometheus.label_names;
    // The query asks for every engine, so the one that a source has now must not split the batches.
    let alike: Vec<Source> =
        sources.iter().map(|&source| Source { engine: Engine::default(), ..source.clone() }).collect();
    let sources: &[&Source] = &alike.iter().collect::<Vec<_>>();
    let batches = Batches::read(sources, prometheus.timeout(), |_, sources| async move {
        let pods_of = |engine: Engine| tag(engine.name(), &Query::batch(preset(engine), &sources, names).pods());
        let query: Union = Engine::ALL.into_iter().map(pods_of).collect();
        let mut traces = query.instant(prometheus, at).await?.traces;
        sort_by_pod(&mut traces, names);
        Ok(traces)
    })
    .await;
    sources.iter().map(|source| prevailing(&source.select(batches.of(source).ok()?, names))).collect()
}

impl Source {
    /// With the engine that its pods ran at `at`, unless one is stated.
    pub async fn with_engine_found(mut self, prometheus: &Prometheus, at: Timestamp) -> Self {
        if !self.is_engine_stated {
            self.engine = find_engines(prometheus, &[&self], at).await.remove(0).unwrap_or(self.engine);
        }
        self
    }
}

/// The one that tells most, of those that most pods export. So a rollout changes it once, and a missed scrape never.
fn prevailing(pods: &[&Trace]) -> Option<Engine> {
    let count = |engine: Engine| pods.iter().filter(|pod| pod.label(TERM_LABEL) == engine.name()).count();
    let most = Engine::ALL.into_iter().map(count).max()?;
    Engine::ALL.into_iter().find(|engine| 2 * count(*engine) > most)
}
