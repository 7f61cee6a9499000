//! A fleet of replicas, modelled request by request. Times inside are seconds since it began.

mod engine;
mod gateway;
mod launches;
mod lengths;
mod loads;
mod model;
mod replicas;
mod sidecars;
mod tournament;

pub use launches::SLOWEST_STARTUP;
pub use lengths::{Length, Lengths};
pub use model::FleetModel;
use rand::{Rng, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;
pub use sidecars::Admissions;

use self::{engine::Pace, gateway::Gateway, launches::Launches, replicas::Replicas, sidecars::Sidecars};
use crate::{
    admission::ByClass,
    measure::{ReplicaReading, Startup},
};

/// Rates are taken over this many scrape intervals: a minute.
pub(super) const SCRAPES_IN_WINDOW: usize = 4;

/// Where requests wait.
#[derive(Debug)]
enum Front {
    Gateway(Gateway),
    Sidecars(Box<Sidecars>),
}

/// Totals since the fleet began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub arrived: u64,
    pub late: u64,
    /// Replicas hold a GPU while they load and while they drain, too.
    pub replica_seconds: u64,
}

impl Totals {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            arrived: self.arrived - earlier.arrived,
            late: self.late - earlier.late,
            replica_seconds: self.replica_seconds - earlier.replica_seconds,
        }
    }
}

#[derive(Debug)]
pub struct Fleet {
    second: u32,
    concurrency: u32,
    pace: Pace,
    lengths: Lengths,
    /// Draws nothing but the requests, so that every rule meets the very same ones.
    traffic: Pcg64Mcg,
    front: Front,
    replicas: Replicas,
    launches: Launches,
    startups: Vec<Startup>,
    arrived: u64,
    replica_seconds: u64,
}

impl Fleet {
    /// Idle, with `ready` replicas.
    pub fn new(model: &FleetModel, ready: u32) -> Self {
        let pace = model.pace();
        let mut replicas = Replicas::new();
        (0..ready).for_each(|_| replicas.add(0.0, pace));
        Self {
            second: 0,
            concurrency: model.concurrency,
            pace,
            lengths: model.lengths.clone(),
            traffic: Pcg64Mcg::seed_from_u64(model.seed),
            front: match model.sidecar {
                None => Front::Gateway(Gateway::new(model)),
                Some(mix) => Front::Sidecars(Box::new(Sidecars::new(model, mix))),
            },
            replicas,
            launches: Launches::new(model.startup_time, model.seed),
            startups: Vec::new(),
            arrived: 0,
            replica_seconds: 0,
        }
    }

    /// Runs for a second, in which requests arrive at random at `rate`.
    pub fn run_second(&mut self, rate: f64) {
        let mut now = f64::from(self.second);
        for startup in self.launches.advance(now) {
            self.startups.push(startup);
            self.replicas.add(now, self.pace);
        }
        match &mut self.front {
            Front::Gateway(gateway) => gateway.advance(now, &mut self.replicas),
            Front::Sidecars(sidecars) => sidecars.advance(now, &mut self.replicas),
        }
        self.replicas.release_drained();
        self.replica_seconds += u64::from(self.ready() + self.replicas.draining() + self.launches.under_way());

        let (end, mean_gap) = (now + 1.0, rate.recip());
        loop {
            now += mean_gap * self.traffic.sample::<f64, _>(Exp1);
            self.finish_until(now.min(end));
            if !(..end).contains(&now) {
                break;
            }
            self.arrive(now);
        }
        self.second += 1;
    }

    /// Sets `spec.replicas`. Replicas that are not yet ready are the first to go.
    pub fn scale_to(&mut self, replicas: u32) {
        let asked = self.asked();
        (asked..replicas).for_each(|_| self.launches.ask(self.second.into()));
        for _ in replicas..asked {
            if !self.launches.cancel() {
                self.replicas.retire_newest();
            }
        }
    }

    /// For a caller that models start-ups itself.
    pub fn set_ready(&mut self, replicas: u32) {
        let ready = self.ready();
        (ready..replicas).for_each(|_| self.replicas.add(self.second.into(), self.pace));
        (replicas..ready).for_each(|_| self.replicas.retire_newest());
    }

    /// For requests that arrive from now on. The engines keep their speed, so capacity changes.
    pub fn set_lengths(&mut self, lengths: Lengths) {
        self.lengths = lengths;
    }

    /// While false, the replicas that have a GPU keep it, and no other gets one.
    pub fn set_gpus_available(&mut self, available: bool) {
        self.launches.gpus_available = available;
    }

    /// The requests a second that one saturated replica now completes.
    pub fn capacity(&self) -> f64 {
        self.capacity_at(self.concurrency)
    }

    /// The same, were it kept at `running` requests.
    pub fn capacity_at(&self, running: u32) -> f64 {
        f64::from(running) / (self.lengths.mean_work() * self.pace.step_seconds(running as usize))
    }

    pub fn second(&self) -> u32 {
        self.second
    }

    pub fn ready(&self) -> u32 {
        self.replicas.ready()
    }

    /// The unschedulable included.
    pub fn starting(&self) -> u32 {
        self.launches.under_way() + self.unschedulable()
    }

    pub fn unschedulable(&self) -> u32 {
        self.launches.unschedulable()
    }

    pub fn asked(&self) -> u32 {
        self.ready() + self.starting()
    }

    pub fn running(&self) -> usize {
        self.replicas.running()
    }

    pub fn waiting(&self) -> usize {
        match &self.front {
            Front::Gateway(gateway) => gateway.waiting(),
            Front::Sidecars(sidecars) => sidecars.waiting(),
        }
    }

    pub fn totals(&self) -> Totals {
        let late = match &self.front {
            Front::Gateway(gateway) => gateway.late,
            Front::Sidecars(sidecars) => sidecars.late(),
        };
        Totals { arrived: self.arrived, late, replica_seconds: self.replica_seconds }
    }

    /// `None` without the sidecar.
    pub fn admissions(&self) -> Option<ByClass<Admissions>> {
        match &self.front {
            Front::Gateway(_) => None,
            Front::Sidecars(sidecars) => Some(sidecars.admissions),
        }
    }

    /// Known behind the sidecar.
    pub(super) fn interactive_share(&self) -> Option<f64> {
        match &self.front {
            Front::Gateway(_) => None,
            Front::Sidecars(sidecars) => Some(sidecars.interactive_share()),
        }
    }

    /// Reads each ready replica's engine.
    pub(super) fn scrape(&mut self) -> Vec<ReplicaReading> {
        let shared = match &self.front {
            Front::Gateway(gateway) => gateway.waiting(),
            Front::Sidecars(_) => 0,
        };
        self.replicas.scrape(self.second.into(), shared)
    }

    /// Those that have ended since the last call.
    pub(super) fn take_startups(&mut self) -> Vec<Startup> {
        std::mem::take(&mut self.startups)
    }

    fn arrive(&mut self, now: f64) {
        self.arrived += 1;
        let length = self.lengths.draw(&mut self.traffic);
        match &mut self.front {
            Front::Gateway(gateway) => gateway.arrive(now, length, &mut self.replicas),
            Front::Sidecars(sidecars) => sidecars.arrive(now, length, &mut self.replicas),
        }
    }

    fn finish_until(&mut self, time: f64) {
        while let Some((index, now)) = self.replicas.next_finish().filter(|(_, due)| *due <= time) {
            let tag = self.replicas.finish(index, now);
            match &mut self.front {
                Front::Gateway(gateway) => gateway.advance(now, &mut self.replicas),
                Front::Sidecars(sidecars) => sidecars.finished(index, now, tag, &mut self.replicas),
            }
        }
    }
}
