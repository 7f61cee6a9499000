//! The model that a scaler pins, for the commands that are given the scaler's file.

use std::{path::Path, sync::Arc};

use anyhow::Context;

use super::connect::block_on;
use crate::{
    cluster,
    files::{self, ScalerFile},
    forecast::ModelFile,
    spec::ConfigMapKey,
    units::Series,
};

/// From the manifest itself if that holds the ConfigMap, and otherwise from the cluster.
pub fn find(scaler: &ScalerFile) -> anyhow::Result<Option<Arc<ModelFile>>> {
    let Some(entry) = &scaler.settings.model else { return Ok(None) };
    let bytes = scaler.pinned.clone().map_or_else(|| block_on(from_cluster(scaler, entry)), Ok);
    let model = bytes.and_then(|bytes| Ok(ModelFile::from_bytes(&bytes)?)).with_context(|| {
        format!("the scaler pins forecast.model from the ConfigMap {}; give that file with --model", entry.name)
    })?;
    eprintln!("note: the scaler pins the model {:.8}, from the ConfigMap {}", model.checksum(), entry.name);
    Ok(Some(Arc::new(model)))
}

/// For a command that has an answer without it.
pub fn find_or_warn(scaler: &ScalerFile) -> Option<Arc<ModelFile>> {
    find(scaler).unwrap_or_else(|error| {
        eprintln!("warning: the default model stands in, since {error:#}");
        None
    })
}

async fn from_cluster(scaler: &ScalerFile, entry: &ConfigMapKey) -> anyhow::Result<Vec<u8>> {
    let client = cluster::connect().await?;
    let namespace = scaler.namespace.as_deref().unwrap_or(client.default_namespace());
    let read = cluster::read_model(&client, namespace, entry, None).await?;
    read.and_then(|read| read.bytes).with_context(|| format!("it has no key {}", entry.key))
}

pub fn read_given(path: Option<&Path>) -> anyhow::Result<Option<Arc<ModelFile>>> {
    Ok(path.map(files::read_model).transpose()?.map(Arc::new))
}

pub fn warn_of_another_service(model: &ModelFile, scaler: Option<&str>, demand: Option<&Series>) {
    let by_name = scaler.and_then(|name| model.doubt_about_scaler(name));
    if let Some(doubt) = by_name.or_else(|| model.doubt_about_level(demand?)) {
        eprintln!("warning: the model may be another service's: {doubt}");
    }
}

pub fn note_external(scaler: &ScalerFile) {
    if scaler.settings.external.is_some() {
        eprintln!("note: forecast.external is for the present, so the built-in forecast is used here");
    }
}
