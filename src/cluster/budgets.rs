//! GpuBudgets, and their status. The doc comments of the status become the CRD's descriptions.

use std::time::Duration;

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    runtime::watcher,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ClusterError, Store, call,
    scalers::{GROUP, VERSION, replace_status},
    status::{Condition, MemberGpus},
};
use crate::spec::{BudgetSpec, SpecError};

pub(super) const KIND: &str = "GpuBudget";
pub(super) const PLURAL: &str = "gpubudgets";

#[derive(Clone, Debug)]
pub struct BudgetObject {
    pub name: String,
    pub uid: String,
    resource_version: String,
    pub generation: i64,
    pub spec: BudgetSpec,
    /// While there is one, its members do not grow.
    pub problem: Option<SpecError>,
    pub status: BudgetStatus,
}

/// Who has the GPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Whether the budget is in force, and whether it is enough.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What the members want together.
    pub wanted_gpus: f64,
    /// What they may have together.
    pub granted_gpus: f64,
    /// Those that no member holds, or is forecast to want within its horizon.
    pub idle_gpus: f64,
    /// What their pods hold beyond the budget, as after it was lowered or during a rollout.
    pub excess_gpus: f64,
    /// In order of falling priority.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemberStatus {
    /// The scaler's namespace.
    pub namespace: String,
    /// The scaler's name.
    pub scaler: String,
    /// That of the entry which counts for it.
    pub priority: i32,
    #[serde(flatten)]
    pub gpus: MemberGpus,
}

impl MemberStatus {
    /// As in `serving/llama` and `serving/llama, pool owned`.
    pub fn name(&self) -> String {
        let pool = self.gpus.pool.as_ref().map_or(String::new(), |pool| format!(", pool {pool}"));
        format!("{}/{}{pool}", self.namespace, self.scaler)
    }
}

impl From<DynamicObject> for BudgetObject {
    fn from(object: DynamicObject) -> Self {
        let (metadata, spec) = (object.metadata, BudgetSpec::from_json(&object.data["spec"]));
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            problem: spec.clone().and_then(|spec| spec.check()).err(),
            spec: spec.unwrap_or_default(),
            status: BudgetStatus::deserialize(&object.data["status"]).unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub struct Budgets(pub Client);

impl Budgets {
    fn resource() -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, KIND), PLURAL)
    }

    fn api(&self) -> Api<DynamicObject> {
        Api::all_with(self.0.clone(), &Self::resource())
    }

    /// Returns once they are listed. An installation from before there were budgets may lack their definition or the
    /// right to read them, and then has none until that changes.
    pub async fn watch(&self) -> Store<BudgetObject> {
        let store = Store::watch(self.api(), watcher::Config::default(), BudgetObject::from);
        let is_unavailable = async {
            while !self.list().await.is_err_and(|error| error.is(404) || error.is(403)) {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        tokio::select! {
            () = store.synced() => {}
            () = is_unavailable => {}
        }
        store
    }

    pub async fn list(&self) -> Result<Vec<BudgetObject>, ClusterError> {
        Ok(call(self.api().list(&ListParams::default())).await?.items.into_iter().map(BudgetObject::from).collect())
    }

    pub async fn write_status(&self, budget: &BudgetObject, status: &BudgetStatus) -> Result<(), ClusterError> {
        replace_status(
            self.api(),
            DynamicObject::new(&budget.name, &Self::resource()),
            &budget.resource_version,
            status,
        )
        .await
    }
}
