//! Pods, and the replicas that they make up.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{ListParams, Patch, PatchParams},
    runtime::watcher,
};
use serde_json::json;

use super::{ClusterError, Store, call};
use crate::{measure::Startup, units::Gpus};

const GROUP_SET: &str = "leaderworkerset.sigs.k8s.io/name";
const GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
const GROUP_SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
/// Of its ready pods, a ReplicaSet removes first those for which this is lowest. It is 0 where it is not set.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Says that the cost is Foresail's.
const GOES_FIRST: &str = "foresail.dev/goes-first";
const REVISION_LABELS: [&str; 4] = [
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
];
const FAILING: [&str; 6] = [
    "CrashLoopBackOff",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
];
/// The scheduler binds a pod to a node with room well within this.
const WARM_SCHEDULING_SECONDS: i64 = 20;

/// From best to worst, since a group is in the worst state of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplicaState {
    Ready,
    Starting,
    Unschedulable,
    Failing,
    /// Being deleted, or ended.
    Leaving,
}

/// Who has given a pod a deletion cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionCost {
    Unset,
    Foresail,
    Foreign,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub node: Option<String>,
    pub state: ReplicaState,
    pub gpus: Gpus,
    /// Its containers have stopped for good, so its GPUs are free.
    pub has_ended: bool,
    /// How long it may take to stop.
    pub grace_seconds: u32,
    pub deletion_cost: DeletionCost,
    labels: Box<[(Box<str>, Box<str>)]>,
    group_size: usize,
    created: Timestamp,
    ready_since: Option<Timestamp>,
    startup: Option<Startup>,
}

impl Pod {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| **key == *name).map(|(_, value)| &**value)
    }

    fn group(&self) -> Option<(&str, &str)> {
        self.label(GROUP_SET).zip(self.label(GROUP_INDEX))
    }
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        let (metadata, status) = (pod.metadata, pod.status.unwrap_or_default());
        let condition = |kind: &str| status.conditions.iter().flatten().find(|it| it.type_ == kind);
        let since =
            |kind: &str| Some(condition(kind).filter(|it| it.status == "True")?.last_transition_time.as_ref()?.0);
        let ready = condition("Ready").is_some_and(|it| it.status == "True");
        let containers = || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        let restarted = containers().any(|container| container.restart_count > 0);
        let mut waiting_for = containers().filter_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        // The node controller withdraws Ready from the pods of a node that it lost, and nothing else.
        let node_lost = since("ContainersReady").is_some() && condition("Ready").is_some_and(|it| it.reason.is_none());

        let has_ended = matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"));
        let state = if metadata.deletion_timestamp.is_some() || has_ended {
            ReplicaState::Leaving
        } else if ready {
            ReplicaState::Ready
        } else if restarted || node_lost || waiting_for.any(|reason| FAILING.contains(&reason)) {
            ReplicaState::Failing
        } else if condition("PodScheduled").is_some_and(|it| it.reason.as_deref() == Some("Unschedulable")) {
            ReplicaState::Unschedulable
        } else {
            ReplicaState::Starting
        };

        let created = metadata.creation_timestamp.map(|time| time.0).unwrap_or_default();
        let running =
            containers().filter_map(|it| Some(it.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)).max();
        // After a restart, the time of readiness no longer tells of the first start.
        let startup = since("Ready").filter(|_| !restarted).map(|ready| {
            let ready = ready.max(created);
            let scheduled = since("PodScheduled").unwrap_or(created).clamp(created, ready);
            let running = running.unwrap_or(scheduled).clamp(scheduled, ready);
            let scheduling = scheduled.duration_since(created);
            Startup {
                scheduling,
                image: running.duration_since(scheduled),
                load: ready.duration_since(running),
                new_node: scheduling.as_secs() > WARM_SCHEDULING_SECONDS,
            }
        });
        let spec = pod.spec.unwrap_or_default();
        // An engine behind the sidecar runs as an init container that stays.
        let staying =
            spec.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some()).chain(&spec.containers);
        let limits = staying.filter_map(|container| container.resources.as_ref()?.limits.as_ref()).flatten();
        let gpus = limits.filter_map(|(name, count)| Some(gpus_in(name)? * f64::from(count.0.parse::<u32>().ok()?)));
        let group_size = metadata.annotations.as_ref().and_then(|all| all.get(GROUP_SIZE)?.parse().ok());
        let has = |annotation| metadata.annotations.as_ref().is_some_and(|all| all.contains_key(annotation));
        let deletion_cost = match (has(DELETION_COST), has(GOES_FIRST)) {
            (false, _) => DeletionCost::Unset,
            (true, true) => DeletionCost::Foresail,
            (true, false) => DeletionCost::Foreign,
        };
        Self {
            deletion_cost,
            name: metadata.name.unwrap_or_default(),
            gpus: gpus.map(Gpus).sum(),
            has_ended,
            grace_seconds: spec.termination_grace_period_seconds.unwrap_or(0).clamp(0, u32::MAX.into()) as u32,
            node: spec.node_name,
            state,
            labels: metadata.labels.into_iter().flatten().map(|(key, value)| (key.into(), value.into())).collect(),
            group_size: group_size.unwrap_or(1),
            created,
            ready_since: since("Ready"),
            startup,
        }
    }
}

/// How much of a GPU one unit of this resource is.
fn gpus_in(resource: &str) -> Option<f64> {
    const MIG_SLICES: f64 = 7.0;
    if let Some((slices, _memory)) = resource.strip_prefix("nvidia.com/mig-").and_then(|size| size.split_once("g.")) {
        return Some(slices.parse::<f64>().ok()? / MIG_SLICES);
    }
    (resource.starts_with("nvidia.com/") || resource == "amd.com/gpu").then_some(1.0)
}

pub struct Pods(pub Client);

impl Pods {
    pub fn watch(&self) -> Store<Pod> {
        Store::watch(Api::<core::Pod>::all(self.0.clone()), watcher::Config::default().page_size(200), Pod::from)
    }

    pub async fn list(&self, namespace: &str) -> Result<Vec<Arc<Pod>>, ClusterError> {
        let list = call(Api::<core::Pod>::namespaced(self.0.clone(), namespace).list(&ListParams::default())).await?;
        Ok(list.items.into_iter().map(|pod| Arc::new(pod.into())).collect())
    }

    /// Asks the ReplicaSet to remove this pod before its others, or takes that back.
    pub async fn set_goes_first(&self, namespace: &str, name: &str, goes_first: bool) -> Result<(), ClusterError> {
        let annotations = json!({DELETION_COST: goes_first.then_some("-1"), GOES_FIRST: goes_first.then_some("true")});
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let api = Api::<core::Pod>::namespaced(self.0.clone(), namespace);
        call(api.patch_metadata(name, &PatchParams::default(), &patch)).await.map(drop)
    }
}

/// One pod, or a LeaderWorkerSet's group of them.
#[derive(Clone, Debug)]
pub struct Replica {
    /// The leader first.
    pub pods: Vec<Arc<Pod>>,
}

impl Replica {
    pub fn name(&self) -> &str {
        &self.pods[0].name
    }

    /// The pods that it has once all are there.
    pub fn size(&self) -> usize {
        self.pods[0].group_size.max(self.pods.len())
    }

    pub fn state(&self) -> ReplicaState {
        let lacks_pods = self.pods.len() < self.pods[0].group_size;
        let workers = self.pods[1..].iter().map(|pod| pod.state.min(ReplicaState::Failing));
        workers.chain(lacks_pods.then_some(ReplicaState::Starting)).fold(self.pods[0].state, Ord::max)
    }

    pub fn created(&self) -> Timestamp {
        self.pods[0].created
    }

    /// When its last pod became ready, if that is known.
    pub fn ready_since(&self) -> Option<Timestamp> {
        self.pods.iter().filter_map(|pod| pod.ready_since).max()
    }

    /// That of the pod that was ready last, counted from the leader's creation.
    pub fn startup(&self) -> Option<Startup> {
        let last = self.pods.iter().max_by_key(|pod| pod.ready_since)?;
        let startup = last.startup.filter(|_| self.state() == ReplicaState::Ready)?;
        Some(Startup { scheduling: startup.scheduling + last.created.duration_since(self.created()).abs(), ..startup })
    }

    pub fn revision(&self) -> Option<&str> {
        REVISION_LABELS.iter().find_map(|label| self.pods[0].label(label))
    }
}

/// The replicas whose leading pod `is_selected`. With `grouped`, other pods join their group's leader.
pub fn replicas(pods: &[Arc<Pod>], grouped: bool, is_selected: impl Fn(&Pod) -> bool) -> Vec<Replica> {
    let mut replicas = Vec::<Replica>::new();
    let mut groups = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_selected(pod)) {
        if pod
            .group()
            .filter(|_| grouped)
            .is_none_or(|group| *groups.entry(group).or_insert(replicas.len()) == replicas.len())
        {
            replicas.push(Replica { pods: vec![Arc::clone(pod)] });
        }
    }
    for pod in pods {
        if let Some(&index) = pod.group().and_then(|group| groups.get(&group))
            && replicas[index].name() != pod.name
        {
            replicas[index].pods.push(Arc::clone(pod));
        }
    }
    replicas
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use serde_json::{Value, json};

    use super::*;

    fn pod(metadata: &Value, status: &Value) -> Arc<Pod> {
        Arc::new(serde_json::from_value::<core::Pod>(json!({"metadata": metadata, "status": status})).unwrap().into())
    }

    fn holds(kind: &str, since: &str) -> Value {
        json!({"type": kind, "status": "True", "lastTransitionTime": format!("2026-01-05T09:{since}Z")})
    }

    fn container(restarts: u32, state: &Value) -> Value {
        json!([{"name": "engine", "image": "", "imageID": "", "ready": false, "restartCount": restarts, "state": state}])
    }

    #[test]
    fn a_start_up_is_split_into_its_phases() {
        let status = json!({
            "conditions": [holds("PodScheduled", "01:30"), holds("Ready", "06:00")],
            "containerStatuses": container(0, &json!({"running": {"startedAt": "2026-01-05T09:02:30Z"}})),
        });
        let startup = pod(&json!({"creationTimestamp": "2026-01-05T09:00:00Z"}), &status).startup.unwrap();
        let phases = [startup.scheduling, startup.image, startup.load].map(|phase: SignedDuration| phase.as_secs());
        assert_eq!((phases, startup.new_node), ([90, 60, 210], true));
    }

    #[test]
    fn a_pod_that_is_not_ready_says_why() {
        let state = |status: Value| pod(&json!({}), &status).state;
        let no_room = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        assert_eq!(state(json!({"conditions": [no_room]})), ReplicaState::Unschedulable);
        let no_image = container(0, &json!({"waiting": {"reason": "ImagePullBackOff"}}));
        assert_eq!(state(json!({"containerStatuses": no_image})), ReplicaState::Failing);
        assert_eq!(state(json!({"containerStatuses": container(0, &json!({"running": {}}))})), ReplicaState::Starting);
        assert_eq!(state(json!({"phase": "Failed"})), ReplicaState::Leaving);
    }

    #[test]
    fn a_group_is_ready_only_when_all_its_pods_are_there_and_ready() {
        let member = |name: &str, ready: bool| {
            let labels = json!({GROUP_SET: "llama", GROUP_INDEX: name[6..7]});
            let conditions = if ready { json!([holds("Ready", "00:00")]) } else { json!([]) };
            pod(
                &json!({"name": name, "labels": labels, "annotations": {GROUP_SIZE: "2"}}),
                &json!({"conditions": conditions}),
            )
        };
        let pods = [("llama-0", true), ("llama-0-1", true), ("llama-1", true), ("llama-1-1", false), ("llama-2", true)];
        let found = replicas(&pods.map(|(name, ready)| member(name, ready)), true, |pod| pod.name.len() == 7);
        let states: Vec<_> = found.iter().map(Replica::state).collect();
        assert_eq!(states, [ReplicaState::Ready, ReplicaState::Starting, ReplicaState::Starting]);
    }

    #[test]
    fn a_mig_slice_is_part_of_a_gpu_and_other_makers_count() {
        let resources = ["nvidia.com/gpu", "nvidia.com/mig-3g.40gb", "amd.com/gpu", "cpu"];
        assert_eq!(resources.map(gpus_in), [Some(1.0), Some(3.0 / 7.0), Some(1.0), None]);
    }
}
