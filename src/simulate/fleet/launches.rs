//! Replicas that have been asked for and are not yet ready.

use jiff::SignedDuration;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::measure::Startup;

const NEW_NODE_SHARE: f64 = 0.25;
/// Parts of a start-up on a node that is already up.
const IMAGE_PART: f64 = 0.2;
const NODE_LAUNCH_PART: f64 = 0.4;
const JITTER: f64 = 0.1;

/// How many times the mean the slowest start-up takes.
pub const SLOWEST_STARTUP: f64 = (1.0 + JITTER) * (1.0 + NODE_LAUNCH_PART) / (1.0 + NEW_NODE_SHARE * NODE_LAUNCH_PART);

#[derive(Clone, Debug)]
pub(super) struct Launches {
    mean_seconds: f64,
    random: Pcg64Mcg,
    /// When each replica that has no GPU yet was asked for.
    pending: Vec<f64>,
    /// With the time at which each will be ready, oldest request first.
    under_way: Vec<(f64, Startup)>,
    pub gpus_available: bool,
}

impl Launches {
    pub fn new(mean: SignedDuration, seed: u64) -> Self {
        Self {
            mean_seconds: mean.as_secs_f64(),
            random: Pcg64Mcg::seed_from_u64(!seed),
            pending: Vec::new(),
            under_way: Vec::new(),
            gpus_available: true,
        }
    }

    pub fn unschedulable(&self) -> u32 {
        self.pending.len() as u32
    }

    /// Those that hold a GPU, and so are paid for.
    pub fn under_way(&self) -> u32 {
        self.under_way.len() as u32
    }

    pub fn ask(&mut self, now: f64) {
        self.pending.push(now);
    }

    /// Withdraws the least advanced, as a ReplicaSet does. False if there is none.
    pub fn cancel(&mut self) -> bool {
        self.pending.pop().is_some() || self.under_way.pop().is_some()
    }

    /// The start-ups that have ended by `now`.
    pub fn advance(&mut self, now: f64) -> impl Iterator<Item = Startup> {
        if self.gpus_available {
            for asked in std::mem::take(&mut self.pending) {
                let launch = self.draw(now, now - asked);
                self.under_way.push(launch);
            }
        }
        self.under_way.extract_if(.., move |(ready_at, _)| *ready_at <= now).map(|(_, startup)| startup)
    }

    fn draw(&mut self, now: f64, waited: f64) -> (f64, Startup) {
        let new_node = self.random.random_bool(NEW_NODE_SHARE);
        let jitter = 1.0 + self.random.random_range(-JITTER..JITTER);
        let warm = jitter * self.mean_seconds / (1.0 + NEW_NODE_SHARE * NODE_LAUNCH_PART);
        let node = if new_node { NODE_LAUNCH_PART * warm } else { 0.0 };
        let startup = Startup {
            scheduling: SignedDuration::from_secs_f64(waited + node),
            image: SignedDuration::from_secs_f64(IMAGE_PART * warm),
            load: SignedDuration::from_secs_f64((1.0 - IMAGE_PART) * warm),
            new_node: new_node || waited > 0.0,
        };
        (now + node + warm, startup)
    }
}
