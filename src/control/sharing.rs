//! The budgets' part of a tick: who draws on which, and what each is granted.

use std::{collections::HashSet, sync::Arc};

use jiff::SignedDuration;

use super::{
    READY,
    budget_status::{self, Hindrance, Outcome, Row},
    entry::Entry,
    hardware::Hardware,
    holding::Holding,
    service::{Bid, Service},
};
use crate::{
    allocate::{
        Cut, Grant, Proposal,
        budget::{Member, Workload, arbitrate},
    },
    cluster::{
        BudgetObject, Key, Pod, ScalerObject, Store,
        status::{BudgetShare, Condition},
    },
    spec::{Mode, Seat},
    units::Gpus,
};

/// For a lower count to reach a borrower's pods: a tick, and a sync of its HPA.
const HANDOVER: SignedDuration = SignedDuration::from_secs(30);
/// GPUs stand idle for up to a notice before each rise, so one tenant's grace period must not make that long.
const LONGEST_DRAIN: SignedDuration = SignedDuration::from_mins(15);

/// Each with the index of its service.
type Seats = Vec<(usize, Seat)>;

/// Indices are into the services that it was made from.
pub(super) struct Sharing {
    budgets: Vec<(Arc<BudgetObject>, Seats)>,
    hindrances: Vec<Option<Hindrance>>,
}

impl Sharing {
    /// Also measures what the members hold, and tells their cores how far ahead to look.
    pub fn new(
        budgets: Vec<Arc<BudgetObject>>,
        services: &mut [&mut Service],
        pods: &Store<Pod>,
        hardware: &Hardware,
    ) -> Self {
        let seats_in = |budget: &BudgetObject| {
            let of_service = |(index, service): (usize, &&mut Service)| {
                let Key { namespace, name } = &service.object.key;
                budget.spec.seats(namespace, name, &service.settings).into_iter().map(move |seat| (index, seat))
            };
            services.iter().enumerate().flat_map(of_service).collect::<Vec<_>>()
        };
        let budgets: Vec<_> = budgets.into_iter().map(|budget| (Arc::clone(&budget), seats_in(&budget))).collect();
        let mut sharing = Self { budgets, hindrances: vec![None; services.len()] };
        sharing.measure(services, pods, hardware);
        sharing.give_notice(services);
        sharing
    }

    fn measure(&mut self, services: &mut [&mut Service], pods: &Store<Pod>, hardware: &Hardware) {
        for service in services.iter_mut() {
            (service.shares, service.budget_finding) = (Vec::new(), None);
            service.roles.iter_mut().flat_map(|role| &mut role.pools).for_each(|pool| pool.holding = None);
        }
        let mut first_budgets = vec![None; services.len()];
        for (budget, seats) in &self.budgets {
            for (index, seat) in seats {
                let first: &String = first_budgets[*index].get_or_insert(&budget.name);
                let hindrance = &mut self.hindrances[*index];
                if let Some(problem) = &budget.problem {
                    *hindrance = Some(Hindrance::InvalidBudget(budget.name.clone(), problem.clone()));
                }
                for &(role, pool) in &seat.pools {
                    let role = &mut services[*index].roles[role];
                    let holding = Holding::of(&role.pools[pool], &role.object, role.settings.mode, pods, hardware);
                    match (role.pools[pool].holding.replace(holding), holding.gpus_per_replica) {
                        (Some(_), _) => *hindrance = Some(Hindrance::TwoBudgets(first.clone(), budget.name.clone())),
                        (None, None) => {
                            *hindrance = Some(Hindrance::UnknownGpus(role.pools[pool].reference.target.clone()));
                        }
                        (None, Some(gpus)) => role.core.set_gpus_per_replica(gpus),
                    }
                }
            }
        }
    }

    fn give_notice(&self, services: &mut [&mut Service]) {
        let mut notices = vec![None; services.len()];
        for (_, seats) in &self.budgets {
            let holdings = seats.iter().flat_map(|(index, seat)| holdings(services[*index], seat));
            let grace =
                SignedDuration::from_secs(holdings.map(|holding| holding.grace_seconds).max().unwrap_or(0).into());
            for (index, _) in seats {
                notices[*index] = notices[*index].max(Some(HANDOVER + grace.min(LONGEST_DRAIN)));
            }
        }
        for (service, notice) in services.iter_mut().zip(notices) {
            service.roles.iter_mut().for_each(|role| role.core.set_notice(notice));
        }
    }

    /// Limits the grants in `bids`, and notes in each service what it got. `refused` are the scalers that are invalid.
    pub fn arbitrate(
        &self,
        services: &mut [&mut Service],
        bids: &mut [Bid],
        refused: &[&ScalerObject],
    ) -> Vec<Outcome> {
        let scaled = scaled_workloads(services);
        let mut outcomes = Vec::new();
        for (budget, seats) in &self.budgets {
            let (proposals, mut grants): (Vec<_>, Vec<_>) =
                bids.iter_mut().map(|bid| (&bid.proposals[..], &mut bid.grants)).unzip();
            let member = |(index, seat): &(usize, Seat)| {
                let service = &*services[*index];
                let roles =
                    if self.hindrances[*index].is_none() && is_steered(service) { proposals[*index] } else { &[] };
                let name = format!("{} {}", service.object.key, seat.entry);
                Member::new(name, &budget.spec, seat.entry, roles, workloads(service, seat, &scaled))
            };
            let mut members: Vec<Member> = seats.iter().map(member).collect();
            let mut keys: Vec<(Key, Option<String>)> = (seats.iter())
                .map(|(index, seat)| {
                    (services[*index].object.key.clone(), budget.spec.members[seat.entry].pool.clone())
                })
                .collect();
            for (key, member) in refused.iter().flat_map(|scaler| as_last_seen(scaler, budget)) {
                keys.push(key);
                members.push(member);
            }

            let arbitration = arbitrate(Gpus(budget.spec.gpus.into()), &members);
            for (((index, seat), member), share) in seats.iter().zip(&members).zip(&arbitration.shares) {
                if member.roles.is_empty() {
                    keep_from_growing(services[*index], seat, proposals[*index], grants[*index]);
                }
                member.limit(share, grants[*index]);
            }
            let row = |(((key, pool), member), share): (((Key, Option<String>), &Member), _)| Row {
                key,
                pool,
                priority: member.priority,
                share,
            };
            let rows = keys.into_iter().zip(&members).zip(arbitration.shares).map(row).collect();
            let outcome =
                Outcome { budget: Arc::clone(budget), rows, idle: arbitration.idle, excess: arbitration.excess };
            budget_status::tell_members(&outcome, seats.iter().map(|(index, _)| *index), services, &self.hindrances);
            outcomes.push(outcome);
        }
        outcomes
    }
}

fn holdings<'a>(service: &'a Service, seat: &'a Seat) -> impl Iterator<Item = Holding> {
    seat.pools.iter().map(|&(role, pool)| service.roles[role].pools[pool].holding.unwrap_or_default())
}

/// Whether its workloads follow its plan, so that a grant can take GPUs from it.
fn is_steered(service: &Service) -> bool {
    let is_ready = service.object.status.condition(READY).is_none_or(Condition::holds);
    service.settings.mode == Mode::Active && is_ready && service.roles.iter().all(Entry::is_observed)
}

/// A namespace, a kind and a name.
type WorkloadName = (String, String, String);

fn workload_name(service: &Service, (role, pool): (usize, usize)) -> WorkloadName {
    let target = &service.roles[role].pools[pool].reference.target;
    (service.object.key.namespace.clone(), target.kind.clone(), target.name.clone())
}

fn scaled_workloads(services: &[&mut Service]) -> HashSet<WorkloadName> {
    let mut names = HashSet::new();
    for service in services.iter().filter(|service| is_steered(service)) {
        for (role, entry) in service.roles.iter().enumerate() {
            let drawing = entry.pools.iter().enumerate().filter(|(_, pool)| pool.holding.is_some());
            names.extend(drawing.map(|(pool, _)| workload_name(service, (role, pool))));
        }
    }
    names
}

/// A scaler in Shadow mode may watch a workload that another scales, whose GPUs must count only once.
fn workloads(service: &Service, seat: &Seat, scaled: &HashSet<WorkloadName>) -> Vec<Workload> {
    let is_counted = |place: (usize, usize)| is_steered(service) || !scaled.contains(&workload_name(service, place));
    let workload = |(&(role, pool), holding): (&(usize, usize), Holding)| Workload {
        role,
        pool,
        gpus_per_replica: holding.gpus_per_replica.unwrap_or_default(),
        granted: holding.granted,
        held: holding.held,
        surge: holding.surge,
    };
    seat.pools.iter().zip(holdings(service, seat)).filter(|(place, _)| is_counted(**place)).map(workload).collect()
}

fn keep_from_growing(service: &Service, seat: &Seat, proposals: &[Proposal], grants: &mut [Grant]) {
    for (&(role, pool), holding) in seat.pools.iter().zip(holdings(service, seat)) {
        if service.settings.mode == Mode::Active && service.roles[role].is_observed() {
            grants[role].limit(&proposals[role], pool, holding.granted, Cut::Budget);
        }
    }
}

/// An invalid scaler's workloads keep their size, so they hold what its status last said.
fn as_last_seen(scaler: &ScalerObject, budget: &BudgetObject) -> Vec<((Key, Option<String>), Member<'static>)> {
    let shares = scaler.status.budgets.iter().filter(|share| share.name == budget.name);
    let member = |share: &BudgetShare| {
        let workloads = vec![Workload { held: Gpus(share.gpus.held_gpus), ..Workload::default() }];
        let name = format!("{} {:?}", scaler.key, share.gpus.pool);
        (
            (scaler.key.clone(), share.gpus.pool.clone()),
            Member { name, priority: 0, guarantee: None, roles: &[], workloads },
        )
    };
    shares.map(member).collect()
}
