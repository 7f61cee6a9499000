//! A request, and how long its client will wait for it.

use super::{Blueprint, Length, Totals};
use crate::{admission::Slot, spec::ByBound};

#[derive(Debug)]
pub(super) struct Request {
    pub arrived: f64,
    pub length: Length,
    /// False for the sidecar's batch class.
    pub can_be_late: bool,
    /// Held behind a sidecar, whose deadlines then stand in for the client's patience.
    pub slot: Option<Box<Slot>>,
}

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Expectations {
    /// Infinite for a bound that the objective does not state.
    pub bounds: ByBound<f64>,
    pub patience: f64,
}

impl Expectations {
    pub fn of(blueprint: &Blueprint) -> Self {
        let objective = blueprint.objective;
        let stated = ByBound::from_fn(|bound| objective.bounds[bound].map_or(f64::INFINITY, |time| time.as_secs_f64()));
        Self {
            bounds: ByBound { queue_wait: objective.longest_wait().as_secs_f64(), ..stated },
            patience: blueprint.patience.as_secs_f64(),
        }
    }

    /// Counts a request that was refused, dropped or abandoned.
    pub fn count_lost(&self, request: &Request, totals: &mut Totals) {
        if request.can_be_late {
            totals.misses.queue_wait += 1;
            totals.misses.time_to_first_token += u64::from(self.bounds.time_to_first_token.is_finite());
        }
    }
}
