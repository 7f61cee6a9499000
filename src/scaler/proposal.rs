//! What a scaler would do with no limit from outside, for a budget or the other roles to weigh.

use super::{Reading, Scaler, Shortage};
use crate::{
    allocate::{Grant, LateShares, PoolProposal, Proposal},
    plan::whole_units,
    spec::Mode,
    units::Rate,
};

impl Scaler {
    /// It must follow [`Self::observe`], and changes nothing.
    pub fn propose(&self) -> Proposal {
        let tick = self.tick.as_ref().expect("a proposal follows an observation");
        let (plan, sensed) = (&tick.plan, &tick.sensed);
        let rehearse = |units: u32| {
            let (mut placement, mut role) = (self.placement.clone(), self.role.clone());
            let decision = placement.decide(tick, units, &Grant::default(), &mut role, &self.settings, None);
            let counts: Vec<u32> = decision.pools.iter().map(|pool| pool.desired_replicas.0).collect();
            (counts, placement.floor, decision.shortage)
        };
        let (wanted, floor, shortage) = rehearse(plan.units);
        let at_least = |units: u32, earlier: &[u32]| -> Vec<u32> {
            let later = if units > plan.units { rehearse(units).0 } else { earlier.to_vec() };
            later.into_iter().zip(earlier).map(|(later, earlier)| later.max(*earlier)).collect()
        };
        let soon = at_least(plan.prospect.map_or(0, |prospect| prospect.units_soon), &wanted);
        let in_horizon = at_least(plan.prospect.map_or(0, |prospect| prospect.units_in_horizon), &soon);

        let pool = |index: usize| PoolProposal {
            units_per_replica: sensed.appraisal.capacities[index] / sensed.appraisal.unit(),
            wanted: wanted[index],
            wanted_soon: soon[index],
            wanted_in_horizon: in_horizon[index],
            obtainable: self.obtainable(index),
        };
        let most_units = sensed.appraisal.units(soon.iter().copied().map(Some)).map_or(0, whole_units);
        let arrivals = Rate(sensed.believed.traffic.arrivals_per_second.unwrap_or(0.0));
        // Replicas whose limit has not been met may do more than they have been seen to, and the plan counts on that.
        let trust = plan.prospect.map_or(1.0, |prospect| {
            (prospect.load() / f64::from(plan.needed.max(prospect.units_soon).max(1))).max(1.0)
        });
        Proposal {
            pools: (0..wanted.len()).map(pool).collect(),
            floor: floor.0,
            may_be_empty: self.settings.min_replicas == 0,
            is_blind: self.is_loading(sensed)
                || matches!(sensed.believed.reading, Reading::Missing | Reading::Rejected(_)),
            lacks_gpus: matches!(shortage, Some(Shortage::Unschedulable(_))),
            load: plan.prospect.map_or(0.0, |prospect| prospect.load() / trust),
            requests: plan.prospect.map_or(arrivals, |prospect| prospect.requests()),
            late_shares: LateShares::sample(most_units, |units| match plan.prospect {
                Some(prospect) => prospect.late_share((f64::from(units) * trust) as u32),
                // With a replica's capacity unknown, each is taken to be worth the same.
                None => (1.0 - f64::from(units) / f64::from(most_units)).max(0.0),
            }),
            startup: tick.lead_time.startup,
        }
    }

    /// Whether some pool cannot get the replicas that were ordered.
    pub fn has_a_shortage(&self) -> bool {
        self.role.pools.iter().any(|pool| pool.shortage().is_some())
    }

    fn obtainable(&self, index: usize) -> Option<u32> {
        let pool = &self.role.pools[index];
        let is_stuck = pool.shortage().is_some() && self.settings.mode == Mode::Active;
        pool.size().filter(|_| is_stuck).map(|size| size - pool.stuck())
    }
}
