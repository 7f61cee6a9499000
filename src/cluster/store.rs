//! A watch that keeps only the facts that are needed of each object. Whole pods would be most of the
//! process's memory.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::Key;

/// Short, so that decisions resume promptly when the API server is back. kube's backoff would grow to half a minute.
const RETRY: Duration = Duration::from_secs(2);

type Objects<T> = BTreeMap<Key, Arc<T>>;

/// Empty until the first list is in. The watch ends when the last clone is dropped.
pub struct Store<T>(watch::Receiver<Option<Objects<T>>>);

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + Sync + 'static> Store<T> {
    pub fn watch<K>(api: Api<K>, config: watcher::Config, keep: impl Fn(K) -> T + Send + Sync + 'static) -> Self
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let (objects, receiver) = watch::channel(None::<Objects<T>>);
        tokio::spawn(async move {
            let path = api.resource_url().to_owned();
            let mut events = watcher::watcher(api, config).take_until(objects.closed()).boxed();
            let (mut listed, mut failing) = (Objects::new(), false);
            let entry = |object: K| (Key::of(object.meta()), Arc::new(keep(object)));
            while let Some(event) = events.next().await {
                let was_failing = std::mem::replace(&mut failing, event.is_err());
                match event {
                    Ok(Event::Init) => (listed, failing) = (Objects::new(), was_failing),
                    Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
                    Ok(Event::InitDone) => drop(objects.send_replace(Some(std::mem::take(&mut listed)))),
                    Ok(Event::Apply(object)) => {
                        let entry = entry(object);
                        objects.send_modify(|all| all.get_or_insert_default().extend([entry]));
                    }
                    Ok(Event::Delete(object)) => {
                        objects.send_modify(|all| drop(all.get_or_insert_default().remove(&Key::of(object.meta()))));
                    }
                    Err(error) => {
                        if !was_failing {
                            tracing::warn!(path, %error, "cannot watch; retrying");
                        }
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        });
        Self(receiver)
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        let _watch_ended = self.0.clone().wait_for(Option::is_some).await.is_err();
    }

    /// Waits for a change since this clone last waited.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.borrow().as_ref()?.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.borrow().iter().flat_map(Objects::values).cloned().collect()
    }

    /// The objects in a namespace whose names start with `prefix`.
    pub fn starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<T>> {
        let objects = self.0.borrow();
        let from = objects.iter().flat_map(|all| all.range(Key::new(namespace, prefix)..));
        from.take_while(|(key, _)| key.namespace == namespace && key.name.starts_with(prefix))
            .map(|(_, object)| Arc::clone(object))
            .collect()
    }
}
