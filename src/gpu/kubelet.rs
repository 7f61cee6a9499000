//! Which pod holds which GPU, by the kubelet's pod-resources API. Unlike process ids, it needs no host namespace.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use api::{ListPodResourcesRequest, PodResources, pod_resources_lister_client::PodResourcesListerClient};

use super::reading::{Holder, Identity};

#[expect(clippy::pedantic, reason = "generated")]
pub mod api {
    tonic::include_proto!("v1");
}

const TIMEOUT: Duration = Duration::from_secs(3);
const DRA_DRIVER: &str = "gpu.nvidia.com";

#[derive(Debug, thiserror::Error)]
#[error("cannot list pods on the kubelet's socket {}: {cause}", socket.display())]
pub struct KubeletError {
    socket: PathBuf,
    cause: String,
}

/// The devices given to the node's pods.
#[derive(Default)]
pub struct Assignments(Vec<(DeviceName, Holder)>);

#[derive(Debug, PartialEq, Eq)]
enum DeviceName {
    Uuid(String),
    Minor(u32),
}

impl Assignments {
    /// Connects anew each time, since a kubelet that restarts makes a new socket.
    pub async fn list(socket: &Path) -> Result<Self, KubeletError> {
        let call = async {
            let connected = PodResourcesListerClient::connect(format!("unix:{}", socket.display())).await;
            let listed = connected.map_err(|error| root_cause(&error))?.list(ListPodResourcesRequest {}).await;
            listed.map_err(|status| format!("{}: {}", status.code(), status.message()))
        };
        let answer = tokio::time::timeout(TIMEOUT, call).await.unwrap_or_else(|_| Err("no answer".to_owned()));
        let pods = answer.map_err(|cause| KubeletError { socket: socket.to_owned(), cause })?.into_inner();
        Ok(Self(pods.pod_resources.iter().flat_map(devices).collect()))
    }

    /// More than one where the GPU is shared or partitioned.
    pub fn holders(&self, gpu: &Identity) -> Vec<Holder> {
        let is_this = |name: &DeviceName| match name {
            DeviceName::Uuid(uuid) => gpu.uuid.as_ref() == Some(uuid) || gpu.mig_uuids.contains(uuid),
            DeviceName::Minor(minor) => gpu.minor == Some(*minor),
        };
        let mut holders: Vec<_> = self.0.iter().filter(|(name, _)| is_this(name)).map(|(_, it)| it.clone()).collect();
        holders.sort();
        holders.dedup();
        holders
    }
}

fn devices(pod: &PodResources) -> impl Iterator<Item = (DeviceName, Holder)> {
    let plugged = pod.containers.iter().flat_map(|it| &it.devices).flat_map(|it| &it.device_ids);
    let claims = pod.containers.iter().flat_map(|it| &it.dynamic_resources).flat_map(|it| &it.claim_resources);
    let claimed = claims.filter(|it| it.driver_name == DRA_DRIVER).filter_map(|it| minor(&it.device_name, "gpu-"));
    let names = plugged.map(|id| plugin_device(id)).chain(claimed);
    names.map(|name| (name, Holder { namespace: pod.namespace.clone(), pod: pod.name.clone() }))
}

/// NVIDIA's plugin gives a GPU's or an instance's UUID, with `::N` when shared, and before driver 470 an instance was
/// `MIG-<its GPU's UUID>/1/0`. GKE's gives `nvidia0`, `nvidia0/gi1` or `nvidia0/vgpu2`.
fn plugin_device(id: &str) -> DeviceName {
    minor(id, "nvidia").unwrap_or_else(|| {
        let uuid = id.split([':', '/']).next().unwrap_or(id);
        DeviceName::Uuid(uuid.replace("MIG-GPU-", "GPU-"))
    })
}

fn minor(name: &str, prefix: &str) -> Option<DeviceName> {
    name.strip_prefix(prefix)?.split(['/', '-', ':']).next()?.parse().ok().map(DeviceName::Minor)
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
