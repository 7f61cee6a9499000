//! One workload, as its ReplicaSet, the scheduler and the cloud run it.

use jiff::SignedDuration;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::{
    Admissions, Blueprint, Engine, SpotSupply, StartupTimes, Totals, clients::Expectations, gateway::Pass,
    replica::Replica, sidecar::sum_admissions,
};
use crate::{
    admission::ByClass,
    measure::{PoolObservation, Startup},
    spec::Objective,
};

/// A pod under notice is evicted this long before its node goes, or halfway through a shorter notice. It is
/// Kubernetes' default grace period.
const GRACE_SECONDS: u32 = 30;

/// A replica that has a GPU, and is not yet ready.
#[derive(Clone, Copy, Debug)]
struct Launch {
    scheduled_at: f64,
    ready_at: f64,
    startup: Startup,
}

/// Its public fields may be changed while it runs.
#[derive(Debug)]
pub struct SimulatedPool {
    pub engine: Engine,
    pub startup: StartupTimes,
    pub spot: Option<SpotSupply>,
    /// While false, the replicas that have a GPU keep it, and no other gets one.
    pub gpus_available: bool,
    expectations: Expectations,
    has_sidecars: bool,
    random: Pcg64Mcg,
    second: u32,
    /// When each pod that has no GPU yet was created. This and the next two are oldest first.
    pending: Vec<u32>,
    launches: Vec<Launch>,
    pub(super) ready: Vec<Replica>,
    /// They take no more requests, and leave once they have finished those they have.
    pub(super) draining: Vec<Replica>,
    /// Those of the requests that went with their replica.
    pub(super) broken_passes: Vec<Pass>,
    replicas_started: u64,
    /// What the replicas that are gone did, and all the pool's seconds and interruptions.
    past: Totals,
    past_admissions: ByClass<Admissions>,
    unreported_startups: Vec<Startup>,
    unreported_interruptions: u32,
}

impl SimulatedPool {
    pub(super) fn new(blueprint: &Blueprint, index: usize, ready: u32) -> Self {
        let own = &blueprint.pools[index];
        let mut pool = Self {
            engine: own.engine,
            startup: own.startup,
            spot: own.spot.clone(),
            gpus_available: true,
            expectations: Expectations::of(blueprint),
            has_sidecars: blueprint.sidecar.is_some(),
            random: Pcg64Mcg::seed_from_u64(!blueprint.seed ^ (index as u64).rotate_right(16)),
            second: 0,
            pending: Vec::new(),
            launches: Vec::new(),
            ready: Vec::new(),
            draining: Vec::new(),
            broken_passes: Vec::new(),
            replicas_started: 0,
            past: Totals::default(),
            past_admissions: ByClass::default(),
            unreported_startups: Vec::new(),
            unreported_interruptions: 0,
        };
        for _ in 0..ready {
            pool.add_ready();
        }
        pool
    }

    /// Sets `spec.replicas`. The least advanced pods are the first to go, then the newest.
    pub fn scale_to(&mut self, replicas: u32) {
        let asked = self.asked();
        for _ in asked..replicas {
            self.pending.push(self.second);
        }
        for _ in replicas..asked {
            if self.pending.pop().is_none() && self.launches.pop().is_none() {
                self.draining.extend(self.ready.pop());
            }
        }
    }

    /// Those under notice included.
    pub fn ready(&self) -> u32 {
        self.ready.len() as u32
    }

    /// The unschedulable included.
    pub fn starting(&self) -> u32 {
        (self.pending.len() + self.launches.len()) as u32
    }

    pub fn asked(&self) -> u32 {
        self.ready() + self.starting()
    }

    /// Replicas that are no longer asked for, and still have their GPUs.
    pub fn terminating(&self) -> u32 {
        self.draining.len() as u32
    }

    pub(super) fn judge_by(&mut self, objective: Objective) {
        self.expectations = Expectations::new(objective, self.expectations.patience);
        for replica in self.ready.iter_mut().chain(&mut self.draining) {
            replica.batcher.expectations = self.expectations;
        }
    }

    /// Pods for which the cloud has had no room for this long. Kubernetes cannot tell them from those whose node is on
    /// its way.
    pub fn refused_for(&self, time: SignedDuration) -> u32 {
        self.pending.iter().filter(|created| i64::from(self.second - **created) >= time.as_secs()).count() as u32
    }

    pub fn totals(&self) -> Totals {
        self.past + self.serving().map(Replica::totals).sum()
    }

    pub(super) fn admissions(&self) -> ByClass<Admissions> {
        sum_admissions(self.serving().map(Replica::admissions).chain([self.past_admissions]))
    }

    pub(super) fn serving(&self) -> impl Iterator<Item = &Replica> {
        self.ready.iter().chain(&self.draining)
    }

    /// What the Kubernetes API shows now.
    pub(super) fn observe(&mut self) -> PoolObservation {
        let awaiting_node = self.launches.iter().filter(|launch| launch.scheduled_at > f64::from(self.second));
        PoolObservation {
            ready: Some(self.ready()),
            starting: Some(self.starting()),
            unschedulable: (self.pending.len() + awaiting_node.count()) as u32,
            under_notice: self.under_notice(),
            interrupted: std::mem::take(&mut self.unreported_interruptions),
            startups: std::mem::take(&mut self.unreported_startups),
            ..PoolObservation::default()
        }
    }

    /// Moves the pods along, and pays for the second.
    pub(super) fn begin_second(&mut self) {
        let room = self.follow_spot_supply();
        if self.gpus_available {
            self.launch_pending(room);
        }
        let now = f64::from(self.second);
        while let Some(index) = self.launches.iter().position(|launch| launch.ready_at <= now) {
            self.unreported_startups.push(self.launches.remove(index).startup);
            self.add_ready();
        }
        self.release_drained();
        self.past.replica_seconds += (self.launches.len() + self.ready.len() + self.draining.len()) as u64;
    }

    pub(super) fn end_second(&mut self) {
        self.second += 1;
        for replica in self.ready.iter_mut().chain(&mut self.draining) {
            replica.run_until(self.second.into(), &self.engine);
        }
    }

    fn under_notice(&self) -> u32 {
        self.ready.iter().filter(|replica| replica.ends_at.is_some()).count() as u32
    }

    fn add_ready(&mut self) {
        self.ready.push(Replica::new(self.replicas_started, &self.engine, self.expectations, self.has_sidecars));
        self.replicas_started += 1;
    }

    /// Gives up what the cloud no longer offers, and returns how many more replicas it has room for.
    fn follow_spot_supply(&mut self) -> u32 {
        let Some(spot) = &self.spot else { return u32::MAX };
        let (on_offer, notice) = (spot.on_offer(self.second), spot.notice.as_secs() as u32);
        let held = self.launches.len() as u32 + self.ready() - self.under_notice();
        let asked = self.asked();
        for _ in on_offer..held {
            self.interrupt_newest(notice);
        }
        let evicted_if_ending_by = self.second + GRACE_SECONDS.min(notice / 2);
        let is_evicted = |replica: &mut Replica| replica.ends_at.is_some_and(|end| end <= evicted_if_ending_by);
        self.draining.extend(self.ready.extract_if(.., is_evicted));
        self.scale_to(asked);
        on_offer.saturating_sub(held)
    }

    fn interrupt_newest(&mut self, notice: u32) {
        self.past.interruptions += 1;
        self.unreported_interruptions += 1;
        if self.launches.pop().is_none()
            && let Some(newest) = self.ready.iter_mut().rfind(|replica| replica.ends_at.is_none())
        {
            newest.ends_at = Some(self.second + notice);
        }
    }

    fn launch_pending(&mut self, room: u32) {
        let count = self.pending.len().min(room as usize);
        for created in self.pending.drain(..count) {
            let waited = SignedDuration::from_secs((self.second - created).into());
            let startup = self.startup.draw(waited, &mut self.random);
            let scheduled_at = f64::from(created) + startup.scheduling.as_secs_f64();
            let ready_at = scheduled_at + (startup.image + startup.load).as_secs_f64();
            self.launches.push(Launch { scheduled_at, ready_at, startup });
        }
    }

    fn release_drained(&mut self) {
        let second = self.second;
        let is_over =
            |replica: &mut Replica| replica.in_flight() == 0 || replica.ends_at.is_some_and(|end| end <= second);
        for mut replica in self.draining.extract_if(.., is_over) {
            self.broken_passes.extend(replica.drop_all());
            self.past = self.past + replica.totals();
            self.past_admissions = sum_admissions([self.past_admissions, replica.admissions()].into_iter());
        }
    }
}
