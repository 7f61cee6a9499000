//! Services that run side by side, perhaps on one budget of GPUs.

use jiff::SignedDuration;

use super::{MinuteRecord, Policy, Service, SimulatedFleet, TICK_SECONDS, TICKS_PER_MINUTE, steering::Steering};
use crate::{
    allocate::budget::{Member, arbitrate},
    scaler::Decision,
    spec::{BudgetSpec, Seat},
    units::Gpus,
};

/// What `serve` allows for pods with Kubernetes' default grace period.
const NOTICE: SignedDuration = SignedDuration::from_mins(1);

/// A service, what sizes it, and what it draws on the budget.
#[derive(Clone, Debug)]
pub struct Tenant<'a> {
    pub service: &'a Service,
    pub policy: Policy,
    pub seats: &'a [Seat],
}

pub struct SimulatedCluster<'a> {
    services: Vec<Steering<'a>>,
    seats: Vec<(usize, &'a Seat)>,
    budget: Option<&'a BudgetSpec>,
    minute: usize,
    /// What the members' pods held together at the last tick.
    pub held: Gpus,
}

impl<'a> SimulatedCluster<'a> {
    pub fn new(tenants: &[Tenant<'a>], budget: Option<&'a BudgetSpec>) -> Self {
        let steering = |tenant: &Tenant<'a>| Steering::new(tenant.service, &tenant.policy, budget.map(|_| NOTICE));
        let seats =
            tenants.iter().enumerate().flat_map(|(index, tenant)| tenant.seats.iter().map(move |seat| (index, seat)));
        Self {
            services: tenants.iter().map(steering).collect(),
            seats: seats.collect(),
            budget,
            minute: 0,
            held: Gpus::ZERO,
        }
    }

    pub fn alone(service: &'a Service, policy: Policy) -> Self {
        Self::new(&[Tenant { service, policy, seats: &[] }], None)
    }

    /// The latest of each role of one service.
    pub fn decisions(&self, service: usize) -> Vec<&Decision> {
        self.services[service].decisions()
    }

    pub fn fleets_mut(&mut self, service: usize) -> &mut [SimulatedFleet] {
        &mut self.services[service].pipeline.roles
    }

    /// Runs the next minute of each service's scenario.
    pub fn run_minute(&mut self) -> Vec<MinuteRecord> {
        let before: Vec<_> = self.services.iter().map(|service| service.pipeline.totals()).collect();
        let mut records = vec![MinuteRecord::default(); self.services.len()];
        for _ in 0..TICKS_PER_MINUTE {
            self.decide();
            for (steering, record) in self.services.iter_mut().zip(&mut records) {
                let minute = steering.service.scenario.minutes[self.minute];
                steering.pipeline.roles.iter_mut().for_each(|fleet| fleet.follow_supply(&minute));
                (0..TICK_SECONDS).for_each(|_| steering.run_second(minute.load));
                steering.pipeline.roles.iter().for_each(|fleet| record.add_levels(fleet));
            }
        }
        for ((steering, record), before) in self.services.iter().zip(&mut records).zip(before) {
            record.totals = steering.pipeline.totals().since(before);
        }
        self.minute += 1;
        records
    }

    fn decide(&mut self) {
        let (proposals, mut grants): (Vec<_>, Vec<_>) = self.services.iter_mut().map(Steering::bid).unzip();
        if let Some(budget) = self.budget {
            let member = |(place, &(index, seat)): (usize, &(usize, &Seat))| {
                let workloads = seat.pools.iter().filter_map(|&(role, pool)| self.services[index].workload(role, pool));
                Member::new(format!("{place:06}"), budget, seat.entry, &proposals[index], workloads.collect())
            };
            let members: Vec<Member> = self.seats.iter().enumerate().map(member).collect();
            let shares = arbitrate(Gpus(budget.gpus.into()), &members).shares;
            for ((member, share), (index, _)) in members.iter().zip(&shares).zip(&self.seats) {
                member.limit(share, &mut grants[*index]);
            }
            self.held = shares.iter().map(|share| share.held).sum();
        }
        for ((service, proposals), grants) in self.services.iter_mut().zip(&proposals).zip(&grants) {
            service.commit(proposals, grants);
        }
    }
}
