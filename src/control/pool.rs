//! One workload of a scaler: its size and its replicas.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::SignedDuration;
use tokio::time::Instant;

use super::{
    hardware::{Hardware, Interruptions, PoolHardware},
    holding::Holding,
};
use crate::{
    cluster::{ClusterError, Hpa, HpaWish, Pod, Replica, ReplicaState, Scale, Store, Targets, replicas},
    measure::PoolObservation,
    observe::{LiveReading, PodNames},
    spec::{self, TargetRef},
};

/// A change of size shows in the pods or the HPA, so an unchanged workload is seldom read again.
const RESYNC: Duration = Duration::from_mins(5);
/// A longer time from creation to readiness is a pod that lost readiness and regained it.
const LONGEST_STARTUP: SignedDuration = SignedDuration::from_hours(2);

/// A workload's replicas among `pods`, and the form of their names if it can be told.
pub fn find_replicas(target: &TargetRef, scale: &Scale, pods: &[Arc<Pod>]) -> (Vec<Replica>, Option<PodNames>) {
    let selected = |pod: &Pod| scale.selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.label(key)));
    let present: Vec<_> = pods.iter().filter(|pod| selected(pod)).map(|pod| pod.name.as_str()).collect();
    let names = PodNames::of(&target.kind, &target.name, &present);
    // A canary often has all the labels that its parent selects by.
    let is_own = |pod: &Pod| selected(pod) && names.as_ref().is_none_or(|names| names.matches(&pod.name));
    (replicas(pods, target.kind != "StatefulSet", is_own), names)
}

pub(super) struct Pool {
    pub reference: spec::Pool,
    /// The last good reading, which outlasts an outage of the API server.
    pub scale: Result<Scale, ClusterError>,
    pub replicas: Vec<Replica>,
    pub pod_names: Option<PodNames>,
    /// Every HPA that scales this workload.
    pub hpas: Vec<Arc<Hpa>>,
    /// What was last written to its own HPA, and the digest of the result.
    pub applied: Option<(HpaWish, u64)>,
    /// Whether it has yet to reach the size that was last published.
    pub moving: bool,
    /// It is a plain target, and Foresail took it to zero: for a budget, or while it was a pool.
    pub was_emptied: bool,
    /// Its scaler has `minReplicas: 0`.
    pub may_go_to_zero: bool,
    /// The count that this process last set out to publish as the Lease holder.
    pub published: Option<u32>,
    /// Set while it draws on a budget.
    pub holding: Option<Holding>,
    pub usage: PoolHardware,
    /// Its ready pods, the best to lose first. Empty unless scale-downs are steered.
    pub departures: Vec<Arc<Pod>>,
    interruptions: Interruptions,
    scale_read: Option<(Instant, Signs)>,
    timed_startups: HashSet<String>,
}

/// What moves when a workload's size does: its count of pods, and its HPAs' view of it.
type Signs = (usize, Vec<(Option<i32>, i32)>);

impl Pool {
    pub fn new(reference: spec::Pool) -> Self {
        Self {
            reference,
            scale: Err(ClusterError::Unreachable("the workload has not been read yet".into())),
            replicas: Vec::new(),
            pod_names: None,
            hpas: Vec::new(),
            applied: None,
            moving: false,
            was_emptied: false,
            may_go_to_zero: false,
            published: None,
            holding: None,
            usage: PoolHardware::default(),
            departures: Vec::new(),
            interruptions: Interruptions::default(),
            scale_read: None,
            timed_startups: HashSet::new(),
        }
    }

    /// Reads /scale if the size may have changed. Then [`Self::refresh_replicas`] must follow.
    pub async fn refresh_scale(&mut self, namespace: &str, targets: &Targets, pods: &Store<Pod>) {
        let staying = self.nearby_pods(namespace, pods).iter().filter(|pod| pod.state != ReplicaState::Leaving).count();
        let signs = (staying, self.hpas.iter().map(|hpa| hpa.sizes).collect());
        let settled = self.scale.as_ref().is_ok_and(|scale| scale.fleet.asked == scale.fleet.existing) && !self.moving;
        if settled && self.scale_read.as_ref().is_some_and(|(at, seen)| at.elapsed() < RESYNC && *seen == signs) {
            return;
        }
        match targets.scale(namespace, &self.reference.target).await {
            Ok(scale) => (self.scale, self.scale_read) = (Ok(scale), Some((Instant::now(), signs))),
            Err(error) if self.scale.is_ok() && !error.is(404) => self.scale_read = None,
            Err(error) => self.scale = Err(error),
        }
    }

    pub fn refresh_replicas(&mut self, namespace: &str, pods: &Store<Pod>) {
        let Ok(scale) = &self.scale else { return };
        let (replicas, names) = find_replicas(&self.reference.target, scale, &self.nearby_pods(namespace, pods));
        self.was_emptied &= scale.fleet.asked == 0;
        self.replicas = replicas;
        self.pod_names = names.or(self.pod_names.take());
    }

    pub fn nearby_pods(&self, namespace: &str, pods: &Store<Pod>) -> Vec<Arc<Pod>> {
        let target = &self.reference.target;
        let names = self.pod_names.clone().or(PodNames::of(&target.kind, &target.name, &[]));
        pods.starting_with(namespace, names.as_ref().map_or("", PodNames::prefix))
    }

    /// Any other plain target at zero was put there by a person, and stays there.
    pub fn may_be_woken(&self) -> bool {
        self.name().is_some() || self.was_emptied || self.may_go_to_zero
    }

    /// `None` for a plain target.
    pub fn name(&self) -> Option<&str> {
        Some(self.reference.name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn asked(&self) -> u32 {
        self.scale.as_ref().map_or(0, |scale| scale.fleet.asked)
    }

    pub fn in_state(&self, state: ReplicaState) -> impl Iterator<Item = &Replica> {
        self.replicas.iter().filter(move |replica| replica.state() == state)
    }

    pub fn observe(&mut self, namespace: &str, reading: &LiveReading, hardware: &Hardware) -> PoolObservation {
        self.usage = hardware.of_pool(namespace, &self.replicas);
        let interrupted = self.interruptions.count_new(&self.replicas, hardware);
        let count = |state| self.in_state(state).count() as u32;
        // A rollout's surge is not part of the fleet, or holding the size would raise it.
        let ready = count(ReplicaState::Ready).min(self.asked());
        let starting = self.asked() - ready;
        let unschedulable = count(ReplicaState::Unschedulable).min(starting);
        let failing = count(ReplicaState::Failing).min(starting - unschedulable);

        let mut serving: Vec<_> = self.in_state(ReplicaState::Ready).collect();
        serving.sort_by_key(|replica| replica.ready_since());
        let untimed = serving.iter().filter(|replica| !self.timed_startups.contains(replica.name()));
        let startups = untimed.filter_map(|replica| replica.startup());
        let observation = PoolObservation {
            ready: Some(ready),
            starting: Some(starting),
            unschedulable,
            failing,
            under_notice: self.usage.under_notice.min(ready),
            interrupted,
            lost_to_health: self.usage.lost_to_health,
            watts_per_replica: self.usage.watts_per_replica,
            startups: startups.filter(|took| took.scheduling + took.image + took.load <= LONGEST_STARTUP).collect(),
            replicas: serving
                .iter()
                .filter_map(|replica| reading.of_replica(replica.pods.iter().map(|pod| pod.name.as_str())))
                .collect(),
            revision: serving
                .iter()
                .max_by_key(|replica| replica.created())
                .and_then(|newest| newest.revision())
                .map(str::to_owned),
        };
        let timed =
            |replica: &&Replica| replica.state() == ReplicaState::Ready || self.timed_startups.contains(replica.name());
        self.timed_startups = self.replicas.iter().filter(timed).map(|replica| replica.name().to_owned()).collect();
        observation
    }
}
