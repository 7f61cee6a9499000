//! A request, and how long its client will wait for it.

use super::{Blueprint, Length, Totals, gateway::Pass};
use crate::{
    admission::{Class, Slot},
    spec::{ByBound, Objective, RoleKind},
};

#[derive(Debug)]
pub(super) struct Request {
    pub arrived: f64,
    pub length: Length,
    /// False for the sidecar's batch class.
    pub can_be_late: bool,
    /// Held behind a sidecar, whose deadlines then stand in for the client's patience.
    pub slot: Option<Box<Slot>>,
    /// Held behind the gateway, whose deadlines do the same.
    pub pass: Option<Box<Pass>>,
    /// Held by a request that passes several roles.
    pub ticket: Option<Box<Ticket>>,
}

impl Request {
    pub fn new(arrived: f64, length: Length) -> Self {
        Self { arrived, length, can_be_late: true, slot: None, pass: None, ticket: None }
    }

    /// What a role of this `kind` is asked to do for the ticket's holder.
    pub fn for_role(kind: RoleKind, now: f64, ticket: Box<Ticket>) -> Self {
        let output = if kind == RoleKind::Prefill { 1 } else { ticket.length.output };
        let (length, can_be_late) = (Length { output, ..ticket.length }, ticket.class != Class::Batch);
        Self { can_be_late, ticket: Some(ticket), ..Self::new(now, length) }
    }
}

/// A request's way through the roles so far.
#[derive(Debug)]
pub(super) struct Ticket {
    pub entered: f64,
    pub length: Length,
    pub class: Class,
    /// In the queues of all of them.
    pub waited: f64,
    /// These two are of the last role that served it.
    pub first_token: f64,
    pub ended: f64,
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
        Self::new(blueprint.objective, blueprint.patience.as_secs_f64())
    }

    pub fn new(objective: Objective, patience: f64) -> Self {
        let stated = ByBound::from_fn(|bound| objective.bounds[bound].map_or(f64::INFINITY, |time| time.as_secs_f64()));
        Self { bounds: ByBound { queue_wait: objective.longest_wait().as_secs_f64(), ..stated }, patience }
    }

    /// Counts a request that was refused, dropped or abandoned.
    pub fn count_lost(&self, request: &Request, totals: &mut Totals) {
        self.add_lost(request.can_be_late.into(), totals);
    }

    pub fn add_lost(&self, requests: u64, totals: &mut Totals) {
        totals.lost += requests;
        totals.misses.queue_wait += requests;
        totals.misses.time_to_first_token += requests * u64::from(self.bounds.time_to_first_token.is_finite());
    }

    /// Whether an answer of so many tokens took too long from its first to its last.
    pub fn streamed_slowly(&self, output_tokens: u32, seconds: f64) -> bool {
        let gaps = f64::from(output_tokens - 1);
        gaps > 0.0 && seconds > gaps * self.bounds.inter_token_latency
    }
}
