//! Making an HPA land on the plan despite its dead band.
//!
//! While the metric is within its tolerance of `status.replicas`, an HPA asks for `status.replicas`.
//! That swallows small moves, and during a rollout it adopts the surge pods. An HPA that Foresail
//! owns is fenced so that neither can happen. Anyone else's can only be given a larger metric.

use std::ops::RangeInclusive;

use crate::spec::MOST_REPLICAS;

/// The band of a cluster that ignores the HPA's own `tolerance`, unless its operator changed it.
const DEFAULT_TOLERANCE: f64 = 0.1;

/// A workload's /scale subresource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// `spec.replicas`.
    pub asked: u32,
    /// `status.replicas`, which counts a rollout's surge.
    pub existing: u32,
}

/// The parts of a managed HPA that follow the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HpaLimits {
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub may_grow: bool,
    pub may_shrink: bool,
}

impl HpaLimits {
    /// For a cluster that honours `tolerance: 0`. The bounds widen for a pin outside them.
    pub fn open(plan: u32, min_replicas: u32, max_replicas: u32) -> Self {
        Self {
            min_replicas: min_replicas.min(plan).max(1),
            max_replicas: max_replicas.max(plan),
            may_grow: true,
            may_shrink: true,
        }
    }

    /// For a cluster that does not: the HPA may move only towards the plan, and a move that the band
    /// would swallow is made by a bound. At rest the bounds are the user's again, so that scaling by
    /// hand still works if Foresail is down.
    pub fn fenced(self, plan: u32, fleet: Size) -> Self {
        let (may_grow, may_shrink) = (plan > fleet.asked, plan < fleet.asked);
        let swallowed = [fleet.asked, fleet.existing].into_iter().any(|size| in_band(plan, size, DEFAULT_TOLERANCE));
        if swallowed && plan != fleet.asked {
            Self { min_replicas: plan, max_replicas: plan, may_grow, may_shrink }
        } else {
            Self { may_grow, may_shrink, ..self }
        }
    }
}

/// The HPA that follows a workload's plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Follower {
    /// Foresail's own.
    Managed { honours_tolerance: bool },
    /// Someone else's, with its own `tolerance` if it has one.
    Foreign { tolerance: Option<f64>, max_replicas: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Actuation {
    /// What to publish.
    pub metric: u32,
    /// What to write to a managed HPA.
    pub limits: HpaLimits,
}

/// What gets a workload of this `size` onto `plan`. `bounds` are the user's own.
pub fn actuate(plan: u32, size: Size, bounds: RangeInclusive<u32>, follower: Follower) -> Actuation {
    let open = HpaLimits::open(plan, *bounds.start(), *bounds.end());
    match follower {
        Follower::Managed { honours_tolerance: true } => Actuation { metric: plan, limits: open },
        Follower::Managed { honours_tolerance: false } => {
            Actuation { metric: plan, limits: open.fenced(plan.max(1), size) }
        }
        Follower::Foreign { tolerance, max_replicas } => {
            // The push may pass maxReplicas only where that HPA will stop at it.
            let most = if max_replicas <= *bounds.end() { MOST_REPLICAS } else { *bounds.end() };
            Actuation { metric: published_for_foreign_hpa(plan, size, tolerance, most), limits: open }
        }
    }
}

/// The smallest metric that leaves the fleet at or above the plan, up to `most`, for an HPA that
/// Foresail does not own. `tolerance` is that HPA's own, if it has one.
pub fn published_for_foreign_hpa(plan: u32, fleet: Size, tolerance: Option<f64>, most: u32) -> u32 {
    let tolerance = tolerance.unwrap_or(DEFAULT_TOLERANCE);
    // Pods that are asked for and about to exist need no push.
    if plan <= fleet.existing.max(fleet.asked) {
        return plan;
    }
    (plan..=most).find(|metric| !in_band(*metric, fleet.existing, tolerance)).unwrap_or(plan)
}

fn in_band(metric: u32, existing: u32, tolerance: f64) -> bool {
    // The slack counts the edge as inside, whichever way the HPA's own division rounds.
    (f64::from(metric) - f64::from(existing)).abs() <= tolerance * f64::from(existing) + 1e-9
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One sync of an HPA on `AverageValue: 1` with the default band.
    fn sync(metric: u32, fleet: Size, limits: HpaLimits) -> u32 {
        if !(limits.min_replicas..=limits.max_replicas).contains(&fleet.asked) {
            return fleet.asked.clamp(limits.min_replicas, limits.max_replicas);
        }
        let ratio = f64::from(metric) / f64::from(fleet.existing);
        let wanted = if (0.9..=1.1).contains(&ratio) { fleet.existing } else { metric };
        let floor = if limits.may_shrink { limits.min_replicas } else { fleet.asked };
        let ceiling = if limits.may_grow { limits.max_replicas } else { fleet.asked };
        wanted.clamp(floor, ceiling)
    }

    #[test]
    fn a_fenced_hpa_lands_exactly_in_one_sync_even_during_a_rollout() {
        for (asked, plan) in (1..120).flat_map(|asked| (1..120).map(move |plan| (asked, plan))) {
            for existing in [asked, asked + 1, asked + asked / 4, (asked - 1).max(1)] {
                let fleet = Size { asked, existing };
                let limits = HpaLimits::open(plan, 1, 200).fenced(plan, fleet);
                assert_eq!(sync(plan, fleet, limits), plan, "{fleet:?}");
            }
        }
    }

    #[test]
    fn a_foreign_hpa_settles_at_the_plan_or_at_most_twelve_percent_above() {
        for (start, plan) in (1..200).flat_map(|start| (1..200).map(move |plan| (start, plan))) {
            let mut size = start;
            for _ in 0..3 {
                let fleet = Size { asked: size, existing: size };
                size = sync(published_for_foreign_hpa(plan, fleet, None, 999), fleet, HpaLimits::open(plan, 1, 999));
                assert!(size >= plan && size * 100 <= plan * 112, "{start} to {plan} gave {size}");
            }
        }
    }
}
