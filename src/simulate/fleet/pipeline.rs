//! The fleets of a service's roles, one after another, and what its clients feel at the end.

use super::{
    Blueprint, Load, SimulatedFleet, Totals,
    clients::{Expectations, Ticket},
};
use crate::{admission::Class, spec::RoleKind};

#[derive(Debug)]
pub struct Pipeline {
    /// A service without roles has one.
    pub roles: Vec<SimulatedFleet>,
    /// For each role, the requests on their way to it, with when each arrives.
    under_way: Vec<Vec<(f64, Ticket)>>,
    transfer_seconds_per_token: f64,
    expectations: Expectations,
    /// The misses of the requests that have passed every role.
    served: Totals,
}

impl Pipeline {
    /// `whole` is the service's, and says what clients send and expect.
    pub fn new(whole: &Blueprint, mut roles: Vec<SimulatedFleet>) -> Self {
        roles[0].lengths = whole.lengths.clone();
        Self {
            under_way: roles.iter().map(|_| Vec::new()).collect(),
            roles,
            transfer_seconds_per_token: whole.transfer_seconds_per_token,
            expectations: Expectations::of(whole),
            served: Totals::default(),
        }
    }

    pub fn run_second(&mut self, load: Load) {
        let end = f64::from(self.roles[0].second + 1);
        for place in 0..self.roles.len() {
            let (fleet, under_way) = (&mut self.roles[place], &mut self.under_way[place]);
            match fleet.role.filter(|_| place > 0) {
                None => fleet.run_second(load),
                Some(role) => {
                    under_way.sort_by(|a, b| a.0.total_cmp(&b.0));
                    fleet.run_second_on(role, under_way.drain(..under_way.partition_point(|(at, _)| *at < end)));
                }
            }
            if fleet.role.is_some() {
                self.pass_on(place);
            }
        }
    }

    /// Requests are judged from their arrival at the first role.
    pub fn totals(&self) -> Totals {
        let entry = self.roles[0].totals();
        if self.roles[0].role.is_none() {
            return entry;
        }
        let all: Totals = self.roles.iter().map(SimulatedFleet::totals).sum();
        let mut totals = Totals { arrived: entry.arrived, misses: self.served.misses, lost: 0, ..all };
        self.expectations.add_lost(all.lost, &mut totals);
        totals
    }

    fn pass_on(&mut self, place: usize) {
        let fleet = &mut self.roles[place];
        let seconds_per_token =
            if fleet.role == Some(RoleKind::Prefill) { self.transfer_seconds_per_token } else { 0.0 };
        let replicas = fleet.pools.iter_mut().flat_map(|pool| pool.ready.iter_mut().chain(&mut pool.draining));
        for ticket in replicas.flat_map(|replica| replica.batcher.passed_on.drain(..)) {
            match self.under_way.get_mut(place + 1) {
                Some(next) => next.push((ticket.ended + seconds_per_token * f64::from(ticket.length.input), ticket)),
                None if ticket.class == Class::Batch => {}
                None => {
                    let (bounds, misses) = (self.expectations.bounds, &mut self.served.misses);
                    let streamed_slowly =
                        self.expectations.streamed_slowly(ticket.length.output, ticket.ended - ticket.first_token);
                    misses.queue_wait += u64::from(ticket.waited > bounds.queue_wait);
                    misses.time_to_first_token +=
                        u64::from(ticket.first_token - ticket.entered > bounds.time_to_first_token);
                    misses.inter_token_latency += u64::from(streamed_slowly);
                }
            }
        }
    }
}
