//! Which pods go in a scale-down: those on failing hardware, then those with the least work to finish.

use std::sync::Arc;

use futures::future::join_all;

use super::{hardware::Hardware, pool::Pool};
use crate::{
    cluster::{ClusterError, DeletionCost, Pod, Pods, ReplicaState},
    observe::LiveReading,
};

/// The pool's ready pods, the best to lose first. Empty for a workload that takes no advice, as a StatefulSet does not.
pub(super) fn rank(pool: &Pool, namespace: &str, reading: &LiveReading, hardware: &Hardware) -> Vec<Arc<Pod>> {
    if !matches!(pool.reference.target.kind.as_str(), "Deployment" | "ReplicaSet" | "Rollout") {
        return Vec::new();
    }
    let mut ranked = Vec::new();
    for replica in pool.in_state(ReplicaState::Ready) {
        let health = if hardware.is_under_notice(replica) { 0.0 } else { hardware.health(namespace, replica) };
        let work = reading.pods.get(replica.name()).and_then(|pod| Some(pod.running? + pod.waiting.unwrap_or(0.0)));
        // One that does not report may be the busiest.
        ranked.push((health, work.unwrap_or(f64::INFINITY), Arc::clone(&replica.pods[0])));
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    ranked.into_iter().map(|(.., pod)| pod).collect()
}

/// Marks the pods that a size of `plan` has no room for, and unmarks others. Pods that are not ready go first anyway.
pub(super) async fn mark(pods: &Pods, namespace: &str, ranked: &[Arc<Pod>], plan: u32) -> Result<(), ClusterError> {
    if ranked.iter().any(|pod| pod.deletion_cost == DeletionCost::Foreign) {
        // Somebody else is making this choice.
        return Ok(());
    }
    let leaving = ranked.len().saturating_sub(plan as usize);
    let wishes = ranked.iter().enumerate().map(|(place, pod)| (pod, place < leaving));
    let changes = wishes.filter(|(pod, goes_first)| *goes_first != (pod.deletion_cost == DeletionCost::Foresail));
    let outcomes =
        join_all(changes.map(|(pod, goes_first)| pods.set_goes_first(namespace, &pod.name, goes_first))).await;
    outcomes.into_iter().filter_map(Result::err).find(|error| !error.is(404)).map_or(Ok(()), Err)
}
