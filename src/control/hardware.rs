//! What a pool's nodes and GPUs say about its replicas.

use std::{ops::Add, sync::Arc};

use crate::{
    cluster::{Key, Node, Pod, Replica, ReplicaState, Store},
    measure::replica_health,
    observe::{GpusByPod, PodGpus},
    units::Gpus,
};

pub(super) struct Hardware {
    pub nodes: Store<Node>,
    /// The last reading, which is dropped once it cannot be renewed.
    pub gpus: GpusByPod,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolHardware {
    /// Those that hold a GPU, ready or not.
    pub replicas: u32,
    pub gpus: Gpus,
    pub busy_gpus: Option<Gpus>,
    pub watts_per_replica: Option<f64>,
    pub gpu_model: Option<String>,
    /// The sum of what ready replicas lack of full health.
    pub lost_to_health: f64,
    /// Ready replicas on a node whose end is announced.
    pub under_notice: u32,
    pub on_spot_nodes: u32,
}

impl Hardware {
    fn node(&self, pod: &Pod) -> Option<Arc<Node>> {
        self.nodes.get(&Key::new("", pod.node.as_deref()?))
    }

    pub fn is_under_notice(&self, replica: &Replica) -> bool {
        replica.pods.iter().any(|pod| self.node(pod).is_some_and(|node| node.under_notice))
    }

    fn is_on_spot(&self, replica: &Replica) -> bool {
        replica.pods.iter().any(|pod| self.node(pod).is_some_and(|node| node.is_spot == Some(true)))
    }

    fn gpus_of(&self, namespace: &str, replica: &Replica) -> Vec<&PodGpus> {
        replica.pods.iter().filter_map(|pod| self.gpus.get(&(namespace.to_owned(), pod.name.clone()))).collect()
    }

    pub fn gpus_held(&self, namespace: &str, pod: &Pod) -> Gpus {
        let seen = self.gpus.get(&(namespace.to_owned(), pod.name.clone()));
        gpus_held(pod.gpus, self.node(pod).map(|node| node.shares_per_gpu), seen.map(|seen| seen.count))
    }

    pub fn health(&self, namespace: &str, replica: &Replica) -> f64 {
        replica_health(self.gpus_of(namespace, replica).iter().map(|gpus| gpus.health))
    }

    pub fn of_pool(&self, namespace: &str, replicas: &[Replica]) -> PoolHardware {
        let gpus_of = |replica: &Replica| self.gpus_of(namespace, replica);
        let is_placed = |replica: &&Replica| replica.pods[0].node.is_some() && replica.state() != ReplicaState::Leaving;
        let placed: Vec<&Replica> = replicas.iter().filter(is_placed).collect();
        let ready = || placed.iter().copied().filter(|replica| replica.state() == ReplicaState::Ready);
        let pods = || placed.iter().flat_map(|replica| &replica.pods);
        let gpus: Vec<&PodGpus> = placed.iter().copied().flat_map(gpus_of).collect();

        let watts_of = |replica| gpus_of(replica).iter().filter_map(|gpus| gpus.watts).reduce(f64::add);
        let watts: Vec<f64> = ready().filter_map(watts_of).collect();
        let labelled_model = pods().find_map(|pod| self.node(pod)?.gpu_model.clone());
        PoolHardware {
            replicas: placed.len() as u32,
            gpus: pods().map(|pod| self.gpus_held(namespace, pod)).sum(),
            busy_gpus: gpus.iter().filter_map(|gpus| gpus.busy).reduce(Gpus::add),
            watts_per_replica: (!watts.is_empty()).then(|| watts.iter().sum::<f64>() / watts.len() as f64),
            gpu_model: labelled_model.or_else(|| gpus.iter().find_map(|gpus| gpus.model.clone())),
            lost_to_health: ready().map(|replica| 1.0 - self.health(namespace, replica)).sum(),
            under_notice: ready().filter(|replica| self.is_under_notice(replica)).count() as u32,
            on_spot_nodes: placed.iter().filter(|replica| self.is_on_spot(replica)).count() as u32,
        }
    }
}

/// A pod's limits count a time-sliced share as a whole GPU, and a claim through DRA as none.
fn gpus_held(by_limits: Gpus, shares_per_gpu: Option<f64>, seen: Option<Gpus>) -> Gpus {
    if by_limits > Gpus::ZERO { by_limits / shares_per_gpu.unwrap_or(1.0) } else { seen.unwrap_or_default() }
}

/// Counts each interrupted replica once, whether it got a notice, was drained or just lost its node.
#[derive(Default)]
pub(super) struct Interruptions {
    /// The replicas that were ready and unharmed at the last look.
    serving: Vec<Replica>,
}

impl Interruptions {
    pub fn count_new(&mut self, replicas: &[Replica], hardware: &Hardware) -> u32 {
        // Karpenter's taint also marks ordinary consolidation, which on other capacity is all that it can be.
        let is_ending = |pod: &Arc<Pod>| {
            hardware.node(pod).is_none_or(|node| node.is_down || (node.under_notice && node.is_spot != Some(false)))
        };
        let is_hit = |replica: &Replica| replica.pods.iter().any(is_ending);
        // Some handlers set no taint and only cordon and drain. A cordon alone may last for days.
        let is_closed_spot =
            |pod: &Arc<Pod>| hardware.node(pod).is_some_and(|node| node.is_cordoned && node.is_spot == Some(true));
        let still_serves = |before: &Replica| {
            replicas.iter().any(|replica| replica.name() == before.name() && replica.state() == ReplicaState::Ready)
        };
        let was_drained = |replica: &Replica| replica.pods.iter().any(is_closed_spot) && !still_serves(replica);
        let new = self.serving.iter().filter(|replica| is_hit(replica) || was_drained(replica)).count();
        self.serving = replicas
            .iter()
            .filter(|replica| replica.state() == ReplicaState::Ready && !is_hit(replica))
            .cloned()
            .collect();
        new as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_slice_is_part_of_a_gpu_and_a_claim_counts_as_the_agent_sees_it() {
        assert_eq!(gpus_held(Gpus(1.0), Some(4.0), Some(Gpus(1.0))), Gpus(0.25));
        assert_eq!(gpus_held(Gpus::ZERO, Some(1.0), Some(Gpus(2.0))), Gpus(2.0));
    }
}
