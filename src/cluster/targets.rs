//! Workloads, through their /scale subresource alone, so that any kind will do.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::json;

use super::{ClusterError, Selector, call};
use crate::{actuate::Size, spec::TargetRef};

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub fleet: Size,
    /// Of its pods. Some kinds give none.
    pub selector: Option<Selector>,
}

pub struct Targets {
    client: Client,
    /// What discovery said of each API version and kind.
    resources: Mutex<HashMap<(String, String), ApiResource>>,
}

impl Targets {
    pub fn new(client: Client) -> Self {
        Self { client, resources: Mutex::default() }
    }

    pub async fn scale(&self, namespace: &str, target: &TargetRef) -> Result<Scale, ClusterError> {
        let scale = call(self.api(namespace, target).await?.get_scale(&target.name)).await?;
        let (asked, status) =
            (scale.spec.and_then(|spec| spec.replicas).unwrap_or(0), scale.status.unwrap_or_default());
        Ok(Scale {
            fleet: Size { asked: asked.max(0) as u32, existing: status.replicas.max(0) as u32 },
            selector: status.selector.filter(|text| !text.is_empty()).and_then(|text| Selector::parse(&text)),
        })
    }

    /// For the moves that an HPA cannot make: to zero and back.
    pub async fn resize(&self, namespace: &str, target: &TargetRef, replicas: u32) -> Result<(), ClusterError> {
        let (api, patch) = (self.api(namespace, target).await?, Patch::Merge(json!({"spec": {"replicas": replicas}})));
        call(api.patch_scale(&target.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    async fn api(&self, namespace: &str, target: &TargetRef) -> Result<Api<DynamicObject>, ClusterError> {
        let key = (target.api_version.clone(), target.kind.clone());
        let resources = || self.resources.lock().unwrap_or_else(PoisonError::into_inner);
        let known = resources().get(&key).cloned();
        let resource = if let Some(resource) = known { resource } else { self.discover(target).await? };
        let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
        resources().insert(key, resource);
        Ok(api)
    }

    async fn discover(&self, target: &TargetRef) -> Result<ApiResource, ClusterError> {
        let TargetRef { api_version, kind, .. } = target;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let listed = if group.is_empty() {
            call(self.client.list_core_api_resources(version)).await
        } else {
            call(self.client.list_api_group_resources(api_version)).await
        };
        let all = listed
            .map(|list| list.resources)
            .or_else(|error| if error.is(404) { Ok(Vec::new()) } else { Err(error) })?;
        let scalable = |name: &str| all.iter().any(|resource| resource.name == format!("{name}/scale"));
        let found =
            all.iter().find(|resource| resource.kind == *kind && resource.namespaced && scalable(&resource.name));
        let message = format!("the cluster has no kind {kind} in {api_version} with a /scale subresource");
        let plural = &found.ok_or(ClusterError::Refused { code: 404, message })?.name;
        Ok(ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural))
    }
}
