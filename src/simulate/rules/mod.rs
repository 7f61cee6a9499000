//! Whatever sets the size of the fleet: Foresail, or one of its peers.

mod conditions;
mod foresail;
mod peer;
mod planned;
mod predictive;
mod profile;
mod reactive;
mod recent;
mod spot;
mod tiered;

pub use conditions::Conditions;
pub use foresail::Foresail;
pub use peer::{Peer, PeerSettings};
pub use planned::Constant;
pub use spot::{Placement, SpotPeer, SpotStrategy};

use super::{SimulatedFleet, SimulatedPool, TICK_SECONDS};
use crate::{actuate::Size, measure::Observation, scaler::Decision};

pub trait Rule {
    /// Called every second, and may scale the pools. `scraped` changes at each tick. Only a rule that in life talks to
    /// the replicas itself may read traffic off `fleet`.
    fn act(&mut self, scraped: &Observation, fleet: &mut SimulatedFleet);

    /// The latest, from a rule that gives its reasons.
    fn decision(&self) -> Option<&Decision> {
        None
    }
}

/// A rule for one workload, as every autoscaler but Foresail is.
pub trait WorkloadRule {
    /// Called as [`Rule::act`] is, and returns a new `spec.replicas` if it sets one.
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32>;
}

impl<R: WorkloadRule> Rule for R {
    fn act(&mut self, scraped: &Observation, fleet: &mut SimulatedFleet) {
        if let Some(replicas) = self.replicas(scraped, fleet) {
            fleet.pools[0].scale_to(replicas);
        }
    }
}

impl WorkloadRule for Box<dyn WorkloadRule> {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        (**self).replicas(scraped, fleet)
    }
}

/// The /scale subresource. No rollout is modelled, so its two counts agree.
fn size_of(pool: &SimulatedPool) -> Size {
    Size { asked: pool.asked(), existing: pool.asked() }
}

fn is_tick(fleet: &SimulatedFleet) -> bool {
    fleet.second().is_multiple_of(TICK_SECONDS)
}
