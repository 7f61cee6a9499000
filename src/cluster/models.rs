//! Model files in ConfigMaps.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::{ClusterError, call};
use crate::spec::ConfigMapKey;

pub struct ModelBytes {
    /// The ConfigMap's resource version.
    pub version: String,
    /// `None` if it has no such key.
    pub bytes: Option<Vec<u8>>,
}

/// `None` while the ConfigMap is still at `known_version`, which costs only its metadata to learn.
pub async fn read_model(
    client: &Client,
    namespace: &str,
    entry: &ConfigMapKey,
    known_version: Option<&str>,
) -> Result<Option<ModelBytes>, ClusterError> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    if known_version.is_some()
        && call(api.get_metadata(&entry.name)).await?.metadata.resource_version.as_deref() == known_version
    {
        return Ok(None);
    }
    let config_map = call(api.get(&entry.name)).await?;
    let text = config_map.data.and_then(|mut data| data.remove(&entry.key)).map(String::into_bytes);
    Ok(Some(ModelBytes {
        version: config_map.metadata.resource_version.unwrap_or_default(),
        bytes: config_map.binary_data.and_then(|mut data| data.remove(&entry.key)).map(|bytes| bytes.0).or(text),
    }))
}
