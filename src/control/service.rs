//! One valid scaler: an entry for each of its roles, and what they decide together.

use std::sync::Arc;

use jiff::Timestamp;

use super::{conditions::Finding, entry::Entry};
use crate::{
    allocate::{Grant, Proposal, keep_proportions},
    cluster::{ScalerObject, status::BudgetShare},
    scaler::share_objective,
    spec::Settings,
};

pub(super) struct Service {
    pub object: Arc<ScalerObject>,
    pub settings: Arc<Settings>,
    /// In the order in which a request passes them. A scaler without roles has one.
    pub roles: Vec<Entry>,
    pub shares: Vec<BudgetShare>,
    /// Set while it draws on a budget.
    pub budget_finding: Option<Finding>,
}

/// What a service asks for in one tick, and is allowed so far. Each has one for each role.
#[derive(Default)]
pub(super) struct Bid {
    /// Empty for a service that shares with no other and has one role. A role that was not read has the default.
    pub proposals: Vec<Proposal>,
    pub grants: Vec<Grant>,
}

impl Service {
    pub fn new(object: Arc<ScalerObject>, settings: Arc<Settings>, now: Timestamp) -> Self {
        let mut service = Self { object, settings, roles: Vec::new(), shares: Vec::new(), budget_finding: None };
        service.update(Arc::clone(&service.object), Arc::clone(&service.settings), now);
        service
    }

    pub fn update(&mut self, object: Arc<ScalerObject>, settings: Arc<Settings>, now: Timestamp) {
        let mut before = std::mem::take(&mut self.roles);
        for (place, part) in object.parts_under(&settings).into_iter().enumerate() {
            let own = Arc::clone(settings.roles.get(place).unwrap_or(&settings));
            self.roles.push(match before.iter().position(|entry| entry.settings.role == own.role) {
                Some(known) => {
                    let mut entry = before.swap_remove(known);
                    entry.update(part, own, now);
                    entry
                }
                None => Entry::new(part, own, now),
            });
        }
        (self.object, self.settings) = (object, settings);
    }

    pub fn importance(&self) -> u32 {
        self.roles.iter().map(Entry::importance).sum()
    }

    /// To follow the observation of its roles.
    pub fn bid(&mut self) -> Bid {
        let has_budget = self.roles.iter().flat_map(|role| &role.pools).any(|pool| pool.holding.is_some());
        let may_hold_a_role_back = self.roles.len() > 1 && self.roles.iter().any(|role| role.core.has_a_shortage());
        if !has_budget && !may_hold_a_role_back {
            return Bid { proposals: Vec::new(), grants: vec![Grant::default(); self.roles.len()] };
        }
        let propose = |role: &Entry| if role.is_observed() { role.core.propose() } else { Proposal::default() };
        let mut proposals: Vec<Proposal> = self.roles.iter().map(propose).collect();
        Bid { grants: keep_proportions(&mut proposals), proposals }
    }

    pub fn commit(&mut self, grants: &[Grant]) {
        self.roles.iter_mut().zip(grants).for_each(|(role, grant)| role.commit(grant));
        if !self.settings.roles.is_empty() {
            let mut cores: Vec<_> = self.roles.iter_mut().map(|role| &mut role.core).collect();
            share_objective(self.settings.objective, &mut cores);
        }
    }
}
