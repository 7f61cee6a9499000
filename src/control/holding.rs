//! The GPUs that one workload has, or may come to have with no further grant.

use std::{collections::HashSet, sync::Arc};

use super::{READY, conditions::SHADOW, hardware::Hardware, pool::Pool};
use crate::{
    cluster::{Pod, Replica, ReplicaState, ScalerObject, Store},
    spec::Mode,
    units::Gpus,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Holding {
    /// `None` where neither its pods nor its spec say.
    pub gpus_per_replica: Option<Gpus>,
    pub granted: u32,
    pub held: Gpus,
    pub surge: Gpus,
    /// The longest that one of its pods may take to stop.
    pub grace_seconds: u32,
}

impl Holding {
    /// `scaler` is the pool's own, or its role.
    pub fn of(pool: &Pool, scaler: &ScalerObject, mode: Mode, pods: &Store<Pod>, hardware: &Hardware) -> Self {
        if pool.scale.as_ref().is_err_and(|error| error.is(404)) {
            return Self { gpus_per_replica: Some(Gpus::ZERO), ..Self::default() };
        }
        let namespace = &scaler.key.namespace;
        let stored = scaler.status.pools.iter().find(|stored| stored.target.as_ref() == Some(&pool.reference.target));
        let staying: Vec<&Replica> =
            pool.replicas.iter().filter(|replica| replica.state() != ReplicaState::Leaving).collect();

        let remembered = stored.and_then(|stored| stored.gpus_per_replica).filter(|gpus| *gpus > 0.0).map(Gpus);
        let declared = pool.reference.replica.gpus.map(Gpus);
        let gpus_per_replica = if staying.is_empty() {
            remembered.or(declared)
        } else {
            gpus_by_pods(&staying, |pod| hardware.gpus_held(namespace, pod)).or(declared).or(remembered)
        };
        let each = gpus_per_replica.unwrap_or_default();

        // A count that was worked out in Shadow mode was never published.
        let was_shadow = scaler.status.condition(READY).is_some_and(|ready| ready.reason == SHADOW);
        let is_parked = pool.scale.is_ok() && pool.asked() == 0 && !pool.may_be_woken();
        let is_followed = mode == Mode::Active && !is_parked;
        let in_status = stored.map(|stored| stored.published_replicas).filter(|_| is_followed && !was_shadow);
        let published = pool.published.filter(|_| is_followed);
        let hpa_minimum = pool.hpas.iter().map(|hpa| hpa.limits.min_replicas).max().filter(|_| pool.asked() > 0);
        let may_reach = [published, in_status, hpa_minimum].into_iter().flatten().fold(pool.asked(), u32::max);

        let beyond_asked = (staying.len() as u32).saturating_sub(pool.asked());
        let is_rolling = staying.iter().any(|replica| replica.revision() != staying[0].revision());
        let pods_per_replica = pool.replicas.iter().map(Replica::size).max().unwrap_or(1) as f64;
        let gpus_of = |pod: &Arc<Pod>| {
            Some(hardware.gpus_held(namespace, pod))
                .filter(|gpus| *gpus > Gpus::ZERO)
                .unwrap_or(each / pods_per_replica)
        };
        let leaving: Gpus = leaving_pods(pool, &staying, &pool.nearby_pods(namespace, pods)).map(gpus_of).sum();
        Self {
            gpus_per_replica,
            granted: published.or(in_status).unwrap_or(pool.asked()),
            held: each * f64::from(may_reach + beyond_asked) + leaving,
            surge: if is_rolling { each * f64::from(beyond_asked) } else { Gpus::ZERO },
            grace_seconds: staying
                .iter()
                .flat_map(|replica| &replica.pods)
                .map(|pod| pod.grace_seconds)
                .max()
                .unwrap_or(0),
        }
    }
}

/// Of the largest replica. Only a pod that has a node shows whether its GPUs are time-sliced.
fn gpus_by_pods(replicas: &[&Replica], gpus_of: impl Fn(&Pod) -> Gpus) -> Option<Gpus> {
    let is_placed = |replica: &Replica| replica.pods.iter().all(|pod| pod.node.is_some());
    let any_is_placed = replicas.iter().any(|replica| is_placed(replica));
    let telling = replicas.iter().filter(|replica| is_placed(replica) || !any_is_placed);
    let whole = |replica: &&Replica| {
        let present: Gpus = replica.pods.iter().map(|pod| gpus_of(pod)).sum();
        present * (replica.size() as f64 / replica.pods.len() as f64)
    };
    telling.map(whole).reduce(Gpus::max).filter(|gpus| *gpus > Gpus::ZERO)
}

/// A group's workers may outlast their leader, and are then known only by their names.
fn leaving_pods<'a>(
    pool: &'a Pool,
    staying: &[&'a Replica],
    nearby: &'a [Arc<Pod>],
) -> impl Iterator<Item = &'a Arc<Pod>> {
    let names_in = |replicas: &mut dyn Iterator<Item = &'a Replica>| -> HashSet<&'a str> {
        replicas.flat_map(|replica| &replica.pods).map(|pod| pod.name.as_str()).collect()
    };
    let (own, staying) = (names_in(&mut pool.replicas.iter()), names_in(&mut staying.iter().copied()));
    nearby.iter().filter(move |pod| {
        let is_named =
            pod.state == ReplicaState::Leaving && pool.pod_names.as_ref().is_some_and(|names| names.matches(&pod.name));
        (own.contains(pod.name.as_str()) || is_named) && !staying.contains(pod.name.as_str()) && !pod.has_ended
    })
}
