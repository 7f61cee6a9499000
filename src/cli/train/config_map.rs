//! A model as the ConfigMap that `forecast.model` and `forecast.candidate` refer to.

use anyhow::Context;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};

use crate::{cluster, forecast::ModelFile};

pub const KEY: &str = "model";

/// The nearest thing to `name` that Kubernetes takes.
pub fn object_name(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("model").to_owned()
}

pub fn manifest(name: &str, namespace: Option<&str>, model: &ModelFile) -> ConfigMap {
    let labels = [("app.kubernetes.io/part-of", "foresail"), ("app.kubernetes.io/component", "model")];
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            namespace: namespace.map(str::to_owned),
            labels: Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
            ..ObjectMeta::default()
        },
        binary_data: Some([(KEY.to_owned(), ByteString(model.to_bytes()))].into()),
        ..ConfigMap::default()
    }
}

pub fn to_yaml(manifest: &ConfigMap) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(manifest)?)
}

pub async fn apply(manifest: &ConfigMap) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    let namespace = manifest.namespace().unwrap_or_else(|| client.default_namespace().to_owned());
    let (api, name) = (Api::<ConfigMap>::namespaced(client, &namespace), manifest.name_any());
    let applied =
        cluster::call(api.patch(&name, &PatchParams::apply(cluster::MANAGER).force(), &Patch::Apply(manifest))).await;
    applied.map(drop).with_context(|| format!("cannot apply ConfigMap {namespace}/{name}"))
}
