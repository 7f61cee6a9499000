//! Which HPA follows a pool's plan, and what gets it there.

use super::pool::Pool;
use crate::actuate::{Actuation, Follower, actuate};

/// `None` while the workload's size is unknown. `min_replicas` is the scaler's.
pub(super) fn of(pool: &Pool, plan: u32, min_replicas: u32) -> Option<Actuation> {
    let size = pool.scale.as_ref().ok()?.fleet;
    let follower = match pool.hpas.iter().find(|hpa| hpa.owner.is_none()) {
        Some(hpa) => Follower::Foreign { tolerance: hpa.tolerance, max_replicas: hpa.limits.max_replicas },
        // Foresail asks for a tolerance, and a cluster that does not honour the field drops it.
        None => Follower::Managed { honours_tolerance: pool.hpas.iter().any(|hpa| hpa.tolerance.is_some()) },
    };
    // minReplicas bounds the pools together, not each.
    let fewest = if pool.name().is_some() { 1 } else { min_replicas };
    Some(actuate(plan, size, fewest..=pool.reference.max_replicas, follower))
}
