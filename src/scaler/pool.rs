//! One pool's replicas: how many serve, which are in trouble, and what one of them can do.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use super::{
    PoolObservation, ReplicaEstimate, Shortage,
    replica::{CapacityMeter, StartupMeter},
};
use crate::spec::{DeclaredReplica, MOST_REPLICAS, Objective};

#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    pub capacity: CapacityMeter,
    pub startups: StartupMeter,
    /// `None` while unknown.
    pub ready: Option<u32>,
    /// The starting replicas, oldest first.
    orders: VecDeque<Order>,
    unschedulable: u32,
    /// Failing, or far overdue.
    broken: u32,
}

#[derive(Clone, Copy, Debug)]
struct Order {
    first_seen: Timestamp,
    replicas: u32,
    /// It was seen being placed, so its age is its start-up time.
    timed: bool,
}

impl Pool {
    pub fn estimate(&self, declared: &DeclaredReplica, objective: &Objective) -> ReplicaEstimate {
        let (concurrency, max_requests_per_second) = self.capacity.estimate(declared, objective);
        let (startup_time, startup_phases) = self.startups.estimate(declared.startup_time);
        ReplicaEstimate { concurrency, max_requests_per_second, startup_time, startup_phases }
    }

    pub fn size(&self) -> Option<u32> {
        self.ready.map(|ready| ready + self.starting())
    }

    /// Replicas to add for broken ones. Few, because a bad image breaks every replacement too.
    pub fn spare(&self) -> u32 {
        self.broken.min(self.ready.unwrap_or(0).div_ceil(10))
    }

    pub fn shortage(&self, planned: u32) -> Option<Shortage> {
        if self.unschedulable > 0 {
            return Some(Shortage::Unschedulable(self.unschedulable));
        }
        let sound = self.size()? - self.broken;
        (self.broken > 0 && sound < planned).then_some(Shortage::NotStarting(self.broken))
    }

    pub fn observe(&mut self, now: Timestamp, seen: &PoolObservation, startup: SignedDuration) {
        seen.startups.iter().for_each(|&startup| self.startups.record(startup));
        let plausible = |count: Option<u32>| count.filter(|&count| count <= MOST_REPLICAS);
        let before = std::mem::replace(&mut self.ready, plausible(seen.ready));
        let Some(ready) = self.ready else { return };
        let starting = plausible(seen.starting).unwrap_or(0);
        let patience = (startup * 3).max(startup + SignedDuration::from_mins(10));
        let overdue = |order: &Order| now.duration_since(order.first_seen) > patience;

        // Those on time are the likelier ones to have turned ready, and the newest are cancelled first.
        let mut arrived = ready.saturating_sub(before.unwrap_or(ready));
        let on_time = self.orders.iter().position(|order| !overdue(order)).unwrap_or(0);
        for index in (on_time..self.orders.len()).chain(0..on_time) {
            let order = &mut self.orders[index];
            if take(order, &mut arrived) && order.timed {
                self.startups.infer(now.duration_since(order.first_seen));
            }
        }
        let mut cancelled = self.starting().saturating_sub(starting);
        for order in self.orders.iter_mut().rev() {
            take(order, &mut cancelled);
        }
        let placed = starting.saturating_sub(self.starting());
        let timed = before.is_some_and(|before| before <= ready);
        self.orders.push_back(Order { first_seen: now, replicas: placed, timed });
        self.orders.retain(|order| order.replicas > 0);

        let late: u32 = self.orders.iter().filter(|order| overdue(order)).map(|order| order.replicas).sum();
        self.unschedulable = seen.unschedulable.min(starting);
        self.broken = seen.failing.max(late.saturating_sub(self.unschedulable)).min(starting);
    }

    fn starting(&self) -> u32 {
        self.orders.iter().map(|order| order.replicas).sum()
    }
}

/// Moves up to `wanted` replicas out of the order, and says whether there were any.
fn take(order: &mut Order, wanted: &mut u32) -> bool {
    let taken = order.replicas.min(*wanted);
    order.replicas -= taken;
    *wanted -= taken;
    taken > 0
}
