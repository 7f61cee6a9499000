//! One service while it runs: its fleets, and the rule that sizes each.

use jiff::SignedDuration;

use super::{
    Conditions, Foresail, Load, Peer, PeerSettings, Pipeline, Rule, Service, SimulatedFleet, rules::WorkloadRule,
};
use crate::{
    allocate::{Grant, LateShares, PoolProposal, Proposal, budget::Workload, keep_proportions},
    measure::Observation,
    scaler::{Decision, share_objective},
    units::Rate,
};

/// What sizes a service.
#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    Foresail,
    /// With settings for each role.
    Peer(Peer, Vec<PeerSettings>),
}

pub(super) struct Steering<'a> {
    pub service: &'a Service,
    pub pipeline: Pipeline,
    rules: Rules,
    /// Whether it asks before it grows.
    has_budget: bool,
    /// For each role, at the last tick.
    observations: Vec<Observation>,
}

enum Rules {
    Foresail(Vec<Foresail>),
    Peers(Vec<Box<dyn WorkloadRule>>),
}

impl<'a> Steering<'a> {
    /// `notice` is set under a budget.
    pub fn new(service: &'a Service, policy: &Policy, notice: Option<SignedDuration>) -> Self {
        let rules = match policy {
            Policy::Peer(peer, settings) => {
                Rules::Peers(service.roles().zip(settings).map(|(role, settings)| peer.rule(role, *settings)).collect())
            }
            Policy::Foresail => {
                let mut cores: Vec<Foresail> = service.roles().map(Conditions::foresail).collect();
                for core in &mut cores {
                    core.scaler_mut().set_pinned(service.model.clone());
                    core.scaler_mut().set_notice(notice);
                }
                Rules::Foresail(cores)
            }
        };
        Self { service, pipeline: service.pipeline(), rules, has_budget: notice.is_some(), observations: Vec::new() }
    }

    /// A peer that shares with nobody proposes nothing, and scales by itself.
    pub fn bid(&mut self) -> (Vec<Proposal>, Vec<Grant>) {
        self.observations = self.pipeline.roles.iter_mut().map(SimulatedFleet::observe).collect();
        let mut proposals = Vec::new();
        match &mut self.rules {
            Rules::Foresail(cores) => {
                let mut upstream = None;
                for (core, observation) in cores.iter_mut().zip(&mut self.observations) {
                    observation.upstream = upstream;
                    core.observe(observation);
                    upstream = Some(core.scaler().passed_on());
                    proposals.push(core.scaler().propose());
                }
            }
            Rules::Peers(rules) if self.has_budget => {
                for (role, (rule, fleet)) in rules.iter_mut().zip(&self.pipeline.roles).enumerate() {
                    let wanted = rule.replicas(&self.observations[role], fleet).unwrap_or(fleet.asked().max(1));
                    let gpus = self.service.gpus_per_replica(role, 0).0;
                    proposals.push(in_proportion(wanted, gpus, fleet.pools[0].startup.mean()));
                }
            }
            Rules::Peers(_) => {}
        }
        let grants = keep_proportions(&mut proposals);
        (proposals, grants)
    }

    pub fn commit(&mut self, proposals: &[Proposal], grants: &[Grant]) {
        let Rules::Foresail(cores) = &mut self.rules else {
            for ((fleet, proposal), grant) in self.pipeline.roles.iter_mut().zip(proposals).zip(grants) {
                fleet.pools[0].scale_to(proposal.pools[0].wanted.min(grant.most_replicas(0)));
            }
            return;
        };
        cores.iter_mut().zip(grants).for_each(|(core, grant)| core.commit(grant));
        if !self.service.settings.roles.is_empty() {
            let mut scalers: Vec<_> = cores.iter_mut().map(Foresail::scaler_mut).collect();
            share_objective(self.service.settings.objective, &mut scalers);
            for (fleet, scaler) in self.pipeline.roles.iter_mut().zip(scalers) {
                fleet.judge_by(scaler.settings().objective);
            }
        }
    }

    pub fn run_second(&mut self, load: Load) {
        let fleets = self.pipeline.roles.iter_mut();
        match &mut self.rules {
            Rules::Foresail(cores) => cores.iter_mut().zip(fleets).for_each(|(core, fleet)| core.follow(fleet)),
            Rules::Peers(_) if self.has_budget => {}
            Rules::Peers(rules) => {
                rules
                    .iter_mut()
                    .zip(fleets)
                    .zip(&self.observations)
                    .for_each(|((rule, fleet), seen)| rule.act(seen, fleet));
            }
        }
        self.pipeline.run_second(load);
    }

    /// The latest of each role. Peers give none.
    pub fn decisions(&self) -> Vec<&Decision> {
        match &self.rules {
            Rules::Foresail(cores) => cores.iter().filter_map(Rule::decision).collect(),
            Rules::Peers(_) => Vec::new(),
        }
    }

    /// `None` for a pool that this rule does not use.
    pub fn workload(&self, role: usize, pool: usize) -> Option<Workload> {
        let own = self.pipeline.roles[role].pools.get(pool)?;
        let granted =
            self.decisions().get(role).map_or(own.asked(), |decision| decision.pools[pool].desired_replicas.0);
        let gpus_per_replica = self.service.gpus_per_replica(role, pool);
        let held = gpus_per_replica * f64::from(granted.max(own.asked()) + own.terminating());
        Some(Workload { role, pool, gpus_per_replica, granted, held, ..Workload::default() })
    }
}

/// Within a priority, peers give each service the same share of what it wants. That is what comes out of the
/// arbitration when the value of a GPU falls evenly as the want is filled.
fn in_proportion(wanted: u32, gpus_per_replica: f64, startup: SignedDuration) -> Proposal {
    let replicas = f64::from(wanted);
    Proposal {
        pools: vec![PoolProposal::steady(wanted)],
        requests: Rate(replicas * gpus_per_replica),
        late_shares: LateShares::sample(wanted, |units| (1.0 - f64::from(units) / replicas).powi(2)),
        startup,
        ..Proposal::default()
    }
}
