//! Whatever sets the size of the fleet: Foresail, or one of its peers.

mod foresail;
mod peer;
mod predictive;
mod reactive;
mod scripted;

pub use foresail::Foresail;
pub use peer::Peer;
pub(super) use peer::{Dials, Ground};
pub use scripted::{Constant, Recorded};

use super::Fleet;
use crate::{actuate, measure::Observation, scaler::Decision};

pub trait Rule {
    /// Called every second, and returns a new `spec.replicas` if it sets one. `scraped` changes at
    /// each tick. Only a rule that in life talks to the replicas itself may read traffic off `fleet`.
    fn act(&mut self, scraped: &Observation, fleet: &Fleet) -> Option<u32>;

    /// The latest, from a rule that gives its reasons.
    fn decision(&self) -> Option<&Decision> {
        None
    }
}

impl Rule for Box<dyn Rule> {
    fn act(&mut self, scraped: &Observation, fleet: &Fleet) -> Option<u32> {
        (**self).act(scraped, fleet)
    }

    fn decision(&self) -> Option<&Decision> {
        (**self).decision()
    }
}

/// The /scale subresource. No rollout is modelled, so its two counts agree.
fn scale(fleet: &Fleet) -> actuate::Size {
    actuate::Size { asked: fleet.asked(), existing: fleet.asked() }
}
