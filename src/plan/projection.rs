//! A fleet that obeys the plan and is as late as the lateness model says. Calibration and Shadow run on it.

use super::Supply;
use crate::{measure::Orders, tuning, units::Work};

/// In units.
#[derive(Clone, Debug)]
pub struct Projection {
    second: f64,
    ready: u32,
    orders: Orders,
    /// Seconds of work.
    backlog: f64,
}

/// A projected fleet, in replicas and requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FleetState {
    pub ready: u32,
    pub starting: u32,
    pub waiting: f64,
    pub running: f64,
    pub late_per_second: f64,
}

impl Projection {
    pub fn new(ready: u32) -> Self {
        Self { second: 0.0, ready, orders: Orders::default(), backlog: 0.0 }
    }

    pub fn ready(&self) -> u32 {
        self.ready
    }

    pub fn starting(&self) -> u32 {
        self.orders.count()
    }

    /// The load that would clear the backlog in this many seconds.
    pub fn backlog_over(&self, seconds: f64) -> Work {
        Work(self.backlog / seconds)
    }

    pub fn resize(&mut self, units: u32) {
        let size = self.ready + self.starting();
        self.orders.place(self.second, units.saturating_sub(size));
        self.ready -= self.orders.cancel(size.saturating_sub(units));
    }

    /// Lets time pass without serving anything.
    pub fn wait(&mut self, seconds: f64, startup_seconds: f64) {
        self.second += seconds;
        let started = self.orders.older_than(self.second - startup_seconds);
        self.orders.fulfil(started, f64::MIN, |_| ());
        self.ready += started;
    }

    /// Returns the share of these seconds' requests that is late. [`Self::wait`] must follow.
    pub fn serve(&mut self, load: Work, seconds: f64, supply: &Supply) -> f64 {
        let capacity = supply.full_unit * f64::from(self.ready);
        let before = self.backlog;
        let growth = (load - capacity).0 * seconds;
        self.backlog = (before + growth).clamp(0.0, load.0 * tuning::PATIENCE.max(2.0 * supply.wait_seconds));

        // The backlog moves in a straight line, and requests are late while it is above the tolerable.
        let excess = before.max(before + growth) - capacity.0 * supply.wait_seconds;
        let behind_backlog = if excess > 0.0 && before > 0.0 { (excess / growth.abs()).min(1.0) } else { 0.0 };
        behind_backlog.max(supply.late_share(self.ready, load))
    }
}
