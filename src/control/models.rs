//! Keeping up with a model file or a forecast in a ConfigMap.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{ModelBytes, read_model},
    files::parse_external,
    forecast::{ExternalForecasts, ModelFile},
    spec::ConfigMapKey,
};

pub(super) trait Stored: Sized {
    fn decode(key: &str, bytes: &[u8]) -> Result<Self, String>;
}

impl Stored for ModelFile {
    fn decode(key: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::from_bytes(bytes).map_err(|error| format!("{key}: {error}"))
    }
}

impl Stored for ExternalForecasts {
    fn decode(key: &str, bytes: &[u8]) -> Result<Self, String> {
        parse_external(key.as_ref(), bytes).map_err(|error| error.to_string())
    }
}

/// `forecast.model`, `forecast.candidate` or `forecast.external`.
pub(super) struct ModelSlot<T = ModelFile> {
    entry: Option<ConfigMapKey>,
    /// The ConfigMap's version when it was last decoded.
    version: Option<String>,
    checked: Option<Instant>,
    pub model: Option<Arc<T>>,
    pub problem: Option<String>,
}

impl<T> Default for ModelSlot<T> {
    fn default() -> Self {
        Self { entry: None, version: None, checked: None, model: None, problem: None }
    }
}

impl<T: Stored> ModelSlot<T> {
    /// Returns whether the model changed.
    pub async fn refresh(
        &mut self,
        client: &kube::Client,
        namespace: &str,
        wanted: Option<&ConfigMapKey>,
        every: Duration,
    ) -> bool {
        let before = self.model.clone();
        if self.entry.as_ref() != wanted {
            *self = Self { entry: wanted.cloned(), ..Self::default() };
        }
        if let Some(entry) = wanted.filter(|_| self.checked.is_none_or(|at| at.elapsed() >= every)) {
            self.checked = Some(Instant::now());
            match read_model(client, namespace, entry, self.version.as_deref()).await {
                Ok(None) => {}
                Ok(Some(read)) => self.decode(entry, read),
                // A model that is loaded outlasts an outage of the API server, but not its own deletion.
                Err(error) if self.model.is_some() && !error.is(404) => {}
                Err(error) => (self.model, self.version, self.problem) = (None, None, Some(error.to_string())),
            }
        }
        before.as_ref().map(Arc::as_ptr) != self.model.as_ref().map(Arc::as_ptr)
    }

    fn decode(&mut self, entry: &ConfigMapKey, read: ModelBytes) {
        let bytes = read.bytes.ok_or(format!("{}: there is no such key under binaryData or data", entry.key));
        let model = bytes.and_then(|bytes| T::decode(&entry.key, &bytes));
        self.version = Some(read.version);
        self.problem = model.as_ref().err().map(|why| format!("ConfigMap {}, key {why}", entry.name));
        self.model = model.ok().map(Arc::new);
    }
}
