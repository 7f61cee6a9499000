//! One query for many sources. Only those share one whose specs cannot change what it gives the others.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

use super::{QueryError, Selection, Source, turns::join_in_turns};
use crate::spec::Engine;

/// Queries in flight for sources that select by labels, of which tenants can make any number.
const BY_LABELS_AT_ONCE: usize = 8;

/// What of a source's spec goes into the text of its query.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    engine: Engine,
    label_names: Vec<String>,
}

impl Shape {
    fn of(source: &Source) -> Self {
        let label_names = match &source.selection {
            Selection::Pods(_) => Vec::new(),
            Selection::Labels(labels) => labels.keys().cloned().collect(),
        };
        Self { engine: source.engine, label_names }
    }
}

pub(super) struct Batches<T>(BTreeMap<Shape, Result<T, QueryError>>);

impl<T> Batches<T> {
    /// `ask` gets the sources of one batch, and their engine. A batch that fails does so alone.
    pub async fn read<'a, F>(
        sources: &[&'a Source],
        deadline: Duration,
        ask: impl Fn(Engine, Vec<&'a Source>) -> F,
    ) -> Self
    where
        F: Future<Output = Result<T, QueryError>>,
    {
        let mut batches = BTreeMap::<Shape, Vec<&Source>>::new();
        for source in sources {
            batches.entry(Shape::of(source)).or_default().push(source);
        }
        let places = &Semaphore::new(BY_LABELS_AT_ONCE);
        let mut jobs = Vec::new();
        for (shape, sources) in batches {
            let (namespace, asking) = (sources[0].namespace.as_str(), ask(shape.engine, sources));
            jobs.push((namespace, async move {
                let in_its_turn = async {
                    let _place = if shape.label_names.is_empty() { None } else { Some(places.acquire().await) };
                    asking.await
                };
                let reply = timeout(deadline, in_its_turn).await.unwrap_or(Err(QueryError::Timeout(deadline)));
                (shape, reply)
            }));
        }
        Self(join_in_turns(jobs).await.into_iter().collect())
    }

    /// The reply that has this source's series among others. It must be one of those that were read.
    pub fn of(&self, source: &Source) -> Result<&T, QueryError> {
        self.0[&Shape::of(source)].as_ref().map_err(QueryError::clone)
    }
}
