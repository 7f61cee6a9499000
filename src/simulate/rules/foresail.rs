//! The real core, acting through an HPA for each pool as `serve` does.

use super::{Rule, is_tick, size_of};
use crate::{
    actuate::{Follower, actuate},
    allocate::Grant,
    measure::Observation,
    scaler::{Decision, Offline, Scaler},
    simulate::{Blueprint, Growth, Hpa, SimulatedFleet, TICK_SECONDS},
    spec::{HpaOwnership, Mode},
};

/// The HPA keeps its own time, so on average it reads a decision half a period late.
const SYNC_AT: u32 = TICK_SECONDS / 2;

pub struct Foresail {
    core: Offline,
    hpas: Vec<Hpa>,
    tolerance: f64,
    decision: Option<Decision>,
}

impl Foresail {
    /// `scaler` brings its history with it. In Shadow mode it decides, and the fleet stays as it is.
    pub fn new(scaler: Scaler, blueprint: &Blueprint) -> Self {
        let tolerance = blueprint.hpa_tolerance;
        let hpa = match scaler.settings().hpa {
            HpaOwnership::Managed => Hpa::new(tolerance, 0, Growth::Unlimited),
            HpaOwnership::None => Hpa::without_behavior(tolerance),
        };
        Self { core: Offline::new(scaler), hpas: vec![hpa; blueprint.pools.len()], tolerance, decision: None }
    }

    pub fn scaler(&self) -> &Scaler {
        self.core.scaler()
    }

    pub fn scaler_mut(&mut self) -> &mut Scaler {
        self.core.scaler_mut()
    }

    /// With [`Self::commit`] and [`Self::follow`], the steps of [`Rule::act`] for a caller that stands between them.
    pub fn observe(&mut self, scraped: &Observation) {
        self.core.observe(scraped);
    }

    pub fn commit(&mut self, grant: &Grant) {
        self.decision = Some(self.core.scaler_mut().commit(grant));
    }

    /// To be called every second.
    pub fn follow(&mut self, fleet: &mut SimulatedFleet) {
        if fleet.second() % TICK_SECONDS == SYNC_AT {
            self.sync_hpas(fleet);
        }
    }

    fn sync_hpas(&mut self, fleet: &mut SimulatedFleet) {
        let settings = self.core.scaler().settings();
        let Some(decision) = self.decision.as_ref().filter(|_| settings.mode == Mode::Active) else { return };
        let least = if settings.has_pools() { 1 } else { settings.min_replicas };
        let second = fleet.second();
        for (index, pool) in fleet.pools.iter_mut().enumerate() {
            let (plan, size) = (decision.pools[index].desired_replicas.0, size_of(pool));
            // An HPA neither takes a workload to zero nor wakes one, so `serve` does that itself.
            if plan == 0 || size.asked == 0 {
                pool.scale_to(plan);
                continue;
            }
            let max_replicas = settings.pools[index].max_replicas;
            let follower = match settings.hpa {
                HpaOwnership::Managed => Follower::Managed { honours_tolerance: self.tolerance <= 0.0 },
                HpaOwnership::None => Follower::Foreign { tolerance: Some(self.tolerance), max_replicas },
            };
            let actuation = actuate(plan, size, least..=max_replicas, follower);
            pool.scale_to(self.hpas[index].sync(second, &[actuation.metric.into()], size, actuation.limits));
        }
    }
}

impl Rule for Foresail {
    fn act(&mut self, scraped: &Observation, fleet: &mut SimulatedFleet) {
        if is_tick(fleet) {
            self.decision = Some(self.core.step(scraped));
        }
        self.follow(fleet);
    }

    fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }
}
