//! One pool's replicas: how many serve, which are in trouble, and what one of them can do.

use jiff::{SignedDuration, Timestamp};

use super::{Shortage, capacity_watch::CapacityWatch};
use crate::{
    measure::{CostModel, Orders, PoolObservation, StartupMeter},
    spec::{self, MOST_REPLICAS},
};

#[derive(Clone, Debug, Default)]
pub(super) struct PoolState {
    pub name: String,
    pub cost: CostModel,
    pub startups: StartupMeter,
    /// `None` while unknown.
    pub ready: Option<u32>,
    /// What it was last asked for. `None` before that, and in a process that has not been the one to ask.
    pub asked: Option<u32>,
    /// The part of that which stands in for broken replicas.
    pub stand_ins: u32,
    pub under_notice: u32,
    pub interrupted: u32,
    pub lost_to_health: f64,
    pub watts_per_replica: Option<f64>,
    pub capacity_watch: CapacityWatch,
    orders: Orders,
    /// Orders up to this second were not seen being placed, so their age is no start-up time.
    untimed_until: f64,
    unschedulable: u32,
    /// Those of them that have waited longer than a node takes to launch.
    without_node: u32,
    /// Failing, or far overdue.
    broken: u32,
}

impl PoolState {
    pub fn new(pool: &spec::Pool) -> Self {
        Self { name: pool.name.clone(), ..Self::default() }
    }

    pub fn starting(&self) -> u32 {
        self.orders.count()
    }

    pub fn size(&self) -> Option<u32> {
        self.ready.map(|ready| ready + self.starting())
    }

    /// Starting replicas that have no node, or will not turn ready.
    pub fn stuck(&self) -> u32 {
        (self.unschedulable + self.broken).min(self.starting())
    }

    /// Replicas to add for broken ones where no other pool covers. Few, because a bad image breaks those too.
    pub fn stand_ins_needed(&self) -> u32 {
        self.broken.min(self.ready.unwrap_or(0).div_ceil(10))
    }

    /// Why the pool has fewer replicas on their way than it was asked for.
    pub fn shortage(&self) -> Option<Shortage> {
        if self.without_node > 0 {
            Some(Shortage::Unschedulable(self.unschedulable))
        } else {
            (self.broken > self.stand_ins).then_some(Shortage::NotStarting(self.broken))
        }
    }

    pub fn observe(&mut self, at: Timestamp, seen: &PoolObservation, startup: SignedDuration, is_complete: bool) {
        seen.startups.iter().for_each(|&startup| self.startups.record(startup));
        let was_ready = std::mem::replace(&mut self.ready, seen.ready());
        let ready = self.ready.unwrap_or(0);
        self.under_notice = seen.under_notice.min(ready);
        self.interrupted = self.interrupted.saturating_add(seen.interrupted).min(MOST_REPLICAS);
        self.watts_per_replica = seen.watts_per_replica;
        // An outage of monitoring reads as all healthy, so health improves only with a complete reading.
        let remembered = if is_complete { 0.0 } else { self.lost_to_health };
        self.lost_to_health = seen.lost_to_health.max(remembered).min(ready.into());
        if self.ready.is_some() {
            self.follow_orders(at.as_second() as f64, seen, was_ready, startup.as_secs_f64());
        }
    }

    fn follow_orders(&mut self, now: f64, seen: &PoolObservation, was_ready: Option<u32>, startup_seconds: f64) {
        let ready = self.ready.unwrap_or(0);
        let starting = seen.starting.filter(|starting| *starting <= MOST_REPLICAS).unwrap_or(0);
        let overdue = now - (3.0 * startup_seconds).max(startup_seconds + 600.0);
        self.orders.fulfil(ready.saturating_sub(was_ready.unwrap_or(ready)), overdue, |placed| {
            if placed > self.untimed_until {
                self.startups.infer(SignedDuration::from_secs_f64(now - placed));
            }
        });
        self.orders.cancel(self.starting().saturating_sub(starting));
        let placed = starting.saturating_sub(self.starting());
        self.orders.place(now, placed);
        if placed > 0 && was_ready.is_none_or(|before| before > ready) {
            self.untimed_until = now;
        }

        // Every pod that needs a node is unschedulable until that has launched, which is no shortage.
        let launch_seconds = startup_seconds.max(1.5 * self.startups.longest_scheduling().as_secs_f64());
        self.unschedulable = seen.unschedulable.min(starting);
        self.without_node = self.unschedulable.min(self.orders.older_than(now - launch_seconds));
        // Until one start-up has been seen, nothing says how long is too long.
        let is_timed = self.startups.has_seen_one();
        let late = if is_timed { self.orders.older_than(overdue) } else { self.orders.older_than(overdue - 1800.0) };
        self.broken = seen.failing.max(late.saturating_sub(self.unschedulable)).min(starting);
    }
}
