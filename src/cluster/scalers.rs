//! PredictiveScalers. They are watched untyped and decoded one by one, so that one that cannot be
//! decoded stalls no other.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams},
    runtime::watcher,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    ClusterError, Key, Store, call,
    status::{RoleStatus, Status, WholeStatus},
};
use crate::spec::{ScalerSpec, Settings, SpecError, WOKEN_AT};

pub(super) const GROUP: &str = "foresail.dev";
pub(super) const VERSION: &str = "v1alpha1";
pub(super) const KIND: &str = "PredictiveScaler";
pub(super) const PLURAL: &str = "predictivescalers";

#[derive(Clone, Debug)]
pub struct ScalerObject {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: Timestamp,
    pub deleting: bool,
    pub labels: BTreeMap<String, String>,
    pub settings: Result<Arc<Settings>, SpecError>,
    pub status: Status,
    pub roles: Vec<RoleStatus>,
}

impl ScalerObject {
    /// Each role as if it were a scaler, with its own settings and status. Without roles, this scaler alone.
    pub fn parts(self: &Arc<Self>) -> Vec<Arc<Self>> {
        self.settings.as_ref().map_or_else(|_| vec![Arc::clone(self)], |settings| self.parts_under(settings))
    }

    /// The same, by settings that it may no longer have.
    pub fn parts_under(self: &Arc<Self>, settings: &Settings) -> Vec<Arc<Self>> {
        if settings.roles.is_empty() {
            return vec![Arc::clone(self)];
        }
        let part = |role: &Arc<Settings>| Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            resource_version: self.resource_version.clone(),
            labels: self.labels.clone(),
            settings: Ok(Arc::clone(role)),
            status: self.status_of(role).cloned().unwrap_or_default(),
            roles: Vec::new(),
            ..**self
        };
        settings.roles.iter().map(part).map(Arc::new).collect()
    }

    /// `settings` are one role's, or those of a scaler without roles.
    pub fn status_of(&self, settings: &Settings) -> Option<&Status> {
        let Some(name) = settings.role_name() else { return Some(&self.status) };
        self.roles.iter().find(|role| role.name == name).map(|role| &role.status)
    }

    /// Set in one of [`Self::parts`].
    pub fn role(&self) -> Option<&str> {
        self.settings.as_ref().ok()?.role_name()
    }
}

impl From<DynamicObject> for ScalerObject {
    fn from(object: DynamicObject) -> Self {
        let (key, metadata) = (Key::of(&object.metadata), object.metadata);
        let annotations = metadata.annotations.unwrap_or_default();
        let spec = ScalerSpec::from_json(&object.data["spec"]);
        let WholeStatus { service: status, roles } =
            WholeStatus::deserialize(&object.data["status"]).unwrap_or_default();
        Self {
            key,
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels.unwrap_or_default(),
            settings: spec.and_then(|spec| Settings::new(&spec, &annotations)).map(Arc::new),
            status,
            roles,
        }
    }
}

#[derive(Clone)]
pub struct Scalers(pub Client);

impl Scalers {
    fn resource() -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, KIND), PLURAL)
    }

    fn api(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &Self::resource()),
            None => Api::all_with(self.0.clone(), &Self::resource()),
        }
    }

    pub fn watch(&self) -> Store<ScalerObject> {
        Store::watch(self.api(None), watcher::Config::default().page_size(100), ScalerObject::from)
    }

    pub async fn get(&self, key: &Key) -> Result<ScalerObject, ClusterError> {
        call(self.api(Some(&key.namespace)).get(&key.name)).await.map(ScalerObject::from)
    }

    /// In every namespace unless one is given.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<ScalerObject>, ClusterError> {
        let list = call(self.api(namespace).list(&ListParams::default())).await?;
        Ok(list.items.into_iter().map(ScalerObject::from).collect())
    }

    /// Says that requests wait for its first replica.
    pub async fn wake(&self, key: &Key, now: Timestamp) -> Result<(), ClusterError> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {WOKEN_AT: now.strftime("%FT%TZ").to_string()}}}));
        call(self.api(Some(&key.namespace)).patch(&key.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    pub async fn write_status(&self, scaler: &ScalerObject, status: &WholeStatus) -> Result<(), ClusterError> {
        let object = DynamicObject::new(&scaler.key.name, &Self::resource());
        replace_status(self.api(Some(&scaler.key.namespace)), object, &scaler.resource_version, status).await
    }
}

/// Fails with 409 if the object has changed since it was read, which also fences off a former Lease holder.
pub(super) async fn replace_status(
    api: Api<DynamicObject>,
    object: DynamicObject,
    resource_version: &str,
    status: &(impl Serialize + Sync),
) -> Result<(), ClusterError> {
    let (name, mut object) = (object.name_any(), object.data(json!({"status": status})));
    object.metadata.resource_version = Some(resource_version.to_owned());
    let params = PostParams { field_manager: Some(super::MANAGER.to_owned()), ..PostParams::default() };
    call(api.replace_status(&name, &params, &object)).await.map(drop)
}
