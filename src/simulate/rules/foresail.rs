//! The real core, acting through an HPA as `serve` does.

use super::{Rule, scale};
use crate::{
    actuate::{HpaLimits, published_for_foreign_hpa},
    measure::Observation,
    scaler::{Decision, Offline, Scaler},
    simulate::{Fleet, FleetModel, Growth, Hpa, TICK_SECONDS},
    spec::HpaOwnership,
};

/// The HPA keeps its own time, so on average it reads a decision half a period late.
const SYNC_AT: u32 = TICK_SECONDS / 2;

pub struct Foresail {
    core: Offline,
    hpa: Hpa,
    tolerance: f64,
    decision: Option<Decision>,
}

impl Foresail {
    /// `scaler` brings its history with it.
    pub fn new(scaler: Scaler, model: &FleetModel) -> Self {
        let tolerance = model.hpa_tolerance;
        let hpa = match scaler.settings().hpa {
            HpaOwnership::Managed => Hpa::new(tolerance, 0, Growth::Unlimited),
            HpaOwnership::None => Hpa::without_behavior(tolerance),
        };
        Self { core: Offline::new(scaler), hpa, tolerance, decision: None }
    }

    pub fn scaler(&self) -> &Scaler {
        self.core.scaler()
    }

    pub fn scaler_mut(&mut self) -> &mut Scaler {
        self.core.scaler_mut()
    }

    fn sync(&mut self, plan: u32, fleet: &Fleet) -> u32 {
        let (settings, scale) = (self.core.scaler().settings(), scale(fleet));
        let open = HpaLimits::open(plan, settings.min_replicas, settings.max_replicas);
        let (metric, limits) = match settings.hpa {
            HpaOwnership::Managed if self.tolerance > 0.0 => (plan, open.fenced(plan, scale)),
            HpaOwnership::Managed => (plan, open),
            HpaOwnership::None => {
                (published_for_foreign_hpa(plan, scale, Some(self.tolerance), settings.max_replicas), open)
            }
        };
        self.hpa.sync(fleet.second(), &[metric.into()], scale, limits)
    }
}

impl Rule for Foresail {
    fn act(&mut self, scraped: &Observation, fleet: &Fleet) -> Option<u32> {
        match fleet.second() % TICK_SECONDS {
            0 => self.decision = Some(self.core.step(scraped)),
            SYNC_AT => return Some(self.sync(self.decision.as_ref()?.desired_replicas, fleet)),
            _ => {}
        }
        None
    }

    fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }
}
