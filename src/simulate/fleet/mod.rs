//! A fleet of batching engines in pools behind one balancer, modelled request by request.
//!
//! It shares nothing with the model that the planner fits, so that the two cannot agree on a mistake. Times inside are
//! seconds since the fleet began.

mod balancer;
mod batcher;
mod blueprint;
mod clients;
mod engine;
mod gateway;
mod lengths;
mod market;
mod monitoring;
mod pipeline;
mod pool;
mod replica;
mod sidecar;
mod startup;
mod totals;

pub use balancer::Balancer;
pub use blueprint::{Blueprint, Overrides, PoolBlueprint};
pub use engine::Engine;
pub use gateway::StoredLoad;
use jiff::{SignedDuration, Timestamp};
pub use lengths::{Length, Lengths, MeanLength, Stretch};
pub use market::{Market, SpotSupply};
pub use pipeline::Pipeline;
pub use pool::SimulatedPool;
use rand::{Rng, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;
pub use sidecar::Admissions;
pub use startup::StartupTimes;
pub use totals::Totals;

use self::{
    clients::{Expectations, Request, Ticket},
    gateway::Gateway,
    monitoring::Monitoring,
    replica::Replica,
};
use crate::{
    admission::{ByClass, Class},
    measure::{Observation, PoolObservation},
    spec::{Objective, RoleKind},
};

/// Rates are taken over this many scrape intervals: a minute.
pub(super) const SCRAPES_IN_WINDOW: usize = 4;

/// What clients send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Requests a second, which arrive at random.
    pub rate: f64,
    /// The sample of lengths is stretched to this mean. `None` leaves it as it is.
    pub length: Option<MeanLength>,
}

impl From<f64> for Load {
    fn from(rate: f64) -> Self {
        Self { rate, length: None }
    }
}

#[derive(Debug)]
pub struct SimulatedFleet {
    pub pools: Vec<SimulatedPool>,
    start: Timestamp,
    second: u32,
    /// Set if it is one role of a service.
    role: Option<RoleKind>,
    balancer: Balancer,
    gateway: Option<Box<Gateway>>,
    lengths: Lengths,
    class_mix: Option<ByClass<f64>>,
    expectations: Expectations,
    /// Draws nothing but the requests, so that every rule meets the very same ones.
    traffic: Pcg64Mcg,
    routing: Pcg64Mcg,
    /// Requests that found no replica ready.
    unrouted: Totals,
    monitoring: Monitoring,
}

impl SimulatedFleet {
    /// Idle, with `ready` replicas in each pool. A pool for which it gives no count is empty.
    pub fn new(blueprint: &Blueprint, start: Timestamp, ready: &[u32]) -> Self {
        let pool = |index: usize| SimulatedPool::new(blueprint, index, ready.get(index).copied().unwrap_or(0));
        let mut fleet = Self {
            pools: (0..blueprint.pools.len()).map(pool).collect(),
            start,
            second: 0,
            role: blueprint.role,
            balancer: blueprint.balancer,
            gateway: (blueprint.balancer == Balancer::Gateway && blueprint.role.is_none())
                .then(|| Box::new(Gateway::new(Expectations::of(blueprint), blueprint.stored_load))),
            lengths: blueprint.lengths.clone(),
            class_mix: blueprint.sidecar,
            expectations: Expectations::of(blueprint),
            traffic: Pcg64Mcg::seed_from_u64(blueprint.seed),
            routing: Pcg64Mcg::seed_from_u64(blueprint.seed.rotate_left(32) ^ 1),
            unrouted: Totals::default(),
            monitoring: Monitoring::new(blueprint),
        };
        fleet.scrape_if_due();
        fleet
    }

    pub fn run_second(&mut self, load: Load) {
        self.pools.iter_mut().for_each(SimulatedPool::begin_second);
        if let Some(gateway) = &mut self.gateway {
            gateway.begin_second(self.second, &mut self.pools);
        }
        let stretch = load.length.map_or(Stretch::NONE, |mean| self.lengths.stretch_to(mean));
        let mean_gap = load.rate.recip();
        let this_second = f64::from(self.second)..f64::from(self.second + 1);
        let mut now = this_second.start;
        loop {
            now += mean_gap * self.traffic.sample::<f64, _>(Exp1);
            if !this_second.contains(&now) {
                break;
            }
            self.arrive(now, stretch);
        }
        self.end_second();
    }

    /// For a role that gets its requests from another. Each comes with its time, in order.
    fn run_second_on(&mut self, role: RoleKind, arrivals: impl Iterator<Item = (f64, Ticket)>) {
        self.pools.iter_mut().for_each(SimulatedPool::begin_second);
        for (now, ticket) in arrivals {
            let class = ticket.class;
            self.route(Request::for_role(role, now, Box::new(ticket)), class);
        }
        self.end_second();
    }

    fn end_second(&mut self) {
        if let Some(gateway) = &mut self.gateway {
            gateway.run_until(f64::from(self.second + 1), &mut self.pools);
        }
        self.pools.iter_mut().for_each(SimulatedPool::end_second);
        self.second += 1;
        self.scrape_if_due();
    }

    /// Changes the bounds that its metrics count misses of.
    pub fn judge_by(&mut self, objective: Objective) {
        self.pools.iter_mut().for_each(|pool| pool.judge_by(objective));
    }

    /// Traffic as Prometheus has it, and pods as they are. Each start-up and interruption is reported once.
    pub fn observe(&mut self) -> Observation {
        let at = self.now();
        let scrape = self.monitoring.latest(self.second);
        let mut pools = Vec::new();
        let mut partial = false;
        for (index, pool) in self.pools.iter_mut().enumerate() {
            let replicas = scrape.readings_of(index, pool);
            partial |= replicas.len() < pool.ready() as usize;
            pools.push(PoolObservation { replicas, ..pool.observe() });
        }
        Observation { at, traffic: scrape.traffic, stored: scrape.stored, partial, pools, ..Observation::default() }
    }

    pub fn second(&self) -> u32 {
        self.second
    }

    pub fn now(&self) -> Timestamp {
        self.start + SignedDuration::from_secs(self.second.into())
    }

    pub fn ready(&self) -> u32 {
        self.pools.iter().map(SimulatedPool::ready).sum()
    }

    pub fn asked(&self) -> u32 {
        self.pools.iter().map(SimulatedPool::asked).sum()
    }

    pub fn running(&self) -> usize {
        self.pools.iter().flat_map(SimulatedPool::serving).map(Replica::running).sum()
    }

    pub fn waiting(&self) -> usize {
        let at_engines: usize = self.pools.iter().flat_map(SimulatedPool::serving).map(Replica::waiting).sum();
        at_engines + self.gateway.as_ref().map_or(0, |gateway| gateway.waiting())
    }

    pub fn totals(&self) -> Totals {
        let before_replicas = self.gateway.as_ref().map_or(self.unrouted, |gateway| gateway.totals);
        before_replicas + self.pools.iter().map(SimulatedPool::totals).sum()
    }

    /// `None` without the sidecar.
    pub fn admissions(&self) -> Option<ByClass<Admissions>> {
        self.class_mix.map(|_| sidecar::sum_admissions(self.pools.iter().map(SimulatedPool::admissions)))
    }

    fn arrive(&mut self, now: f64, stretch: Stretch) {
        let length = self.lengths.draw(&mut self.traffic).times(stretch);
        let class = self.draw_class();
        let ticket = || Box::new(Ticket { entered: now, length, class, waited: 0.0, first_token: now, ended: now });
        let request = match self.role {
            Some(role) => Request::for_role(role, now, ticket()),
            None => Request { can_be_late: class != Class::Batch, ..Request::new(now, length) },
        };
        self.route(request, class);
    }

    fn route(&mut self, request: Request, class: Class) {
        if let Some(gateway) = &mut self.gateway {
            gateway.arrive(request, class, &mut self.pools);
        } else if let Some(choice) = self.balancer.choose(&mut self.pools, request.arrived, &mut self.routing) {
            let pool = &mut self.pools[choice.pool];
            pool.ready[choice.replica].arrive(request, class, &pool.engine);
        } else {
            self.unrouted.arrived += 1;
            self.expectations.count_lost(&request, &mut self.unrouted);
        }
    }

    fn draw_class(&mut self) -> Class {
        let Some(ByClass { interactive, standard, batch }) = self.class_mix else { return Class::Standard };
        match self.traffic.random::<f64>() * (interactive + standard + batch) {
            draw if draw < interactive => Class::Interactive,
            draw if draw < interactive + standard => Class::Standard,
            _ => Class::Batch,
        }
    }

    fn scrape_if_due(&mut self) {
        if self.monitoring.is_due(self.second) {
            let totals = self.totals();
            self.monitoring.scrape(self.second, &mut self.pools, self.gateway.as_deref(), totals);
        }
    }
}
