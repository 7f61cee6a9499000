//! What a pool's nodes and GPUs say about its replicas.

use std::sync::Arc;

use crate::{
    cluster::{Key, Node, Pod, Replica, ReplicaState, Store},
    observe::{Gpus, PodGpus},
};

pub(super) struct Hardware {
    pub nodes: Store<Node>,
    /// The last reading, which is dropped once it cannot be renewed.
    pub gpus: Gpus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolUsage {
    /// Those that hold a GPU, ready or not.
    pub replicas: u32,
    pub gpus: u32,
    pub busy_gpus: Option<f64>,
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

    fn is_under_notice(&self, replica: &Replica) -> bool {
        replica.pods.iter().any(|pod| self.node(pod).is_some_and(|node| node.under_notice))
    }

    pub fn usage(&self, namespace: &str, replicas: &[Replica]) -> PoolUsage {
        let gpus_of = |replica: &Replica| -> Vec<&PodGpus> {
            replica.pods.iter().filter_map(|pod| self.gpus.get(&(namespace.to_owned(), pod.name.clone()))).collect()
        };
        let placed = replicas.iter().filter(|it| it.pods[0].node.is_some() && it.state() != ReplicaState::Leaving);
        let pods = || placed.clone().flat_map(|replica| &replica.pods);
        let ready = || placed.clone().filter(|replica| replica.state() == ReplicaState::Ready);
        let total = |gpus: Vec<&PodGpus>, read: fn(&PodGpus) -> Option<f64>| {
            gpus.into_iter().filter_map(read).reduce(|a, b| a + b)
        };
        let watts: Vec<_> = ready().filter_map(|replica| total(gpus_of(replica), |it| it.watts)).collect();
        let on_spot = |replica: &&Replica| {
            replica.pods.iter().any(|pod| self.node(pod).is_some_and(|it| it.is_spot == Some(true)))
        };
        PoolUsage {
            replicas: placed.clone().count() as u32,
            gpus: pods().map(|pod| pod.gpus).sum(),
            busy_gpus: total(placed.clone().flat_map(gpus_of).collect(), |it| it.busy),
            watts_per_replica: (!watts.is_empty()).then(|| watts.iter().sum::<f64>() / watts.len() as f64),
            gpu_model: (pods().find_map(|pod| self.node(pod)?.gpu_model.clone()))
                .or_else(|| placed.clone().flat_map(gpus_of).find_map(|gpus| gpus.model.clone())),
            lost_to_health: ready()
                .map(|it| gpus_of(it).iter().map(|gpus| 1.0 - gpus.health).fold(0.0, f64::max))
                .sum(),
            under_notice: ready().filter(|replica| self.is_under_notice(replica)).count() as u32,
            on_spot_nodes: placed.clone().filter(on_spot).count() as u32,
        }
    }
}

/// Counts each interrupted replica once, whether it got a notice or just lost its node.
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
        let new = self.serving.iter().filter(|replica| is_hit(replica)).count();
        self.serving = replicas.iter().filter(|it| it.state() == ReplicaState::Ready && !is_hit(it)).cloned().collect();
        new as u32
    }
}
