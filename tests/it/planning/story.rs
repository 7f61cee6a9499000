//! A scaler in a closed loop with a fluid fleet: 16 requests at once, 1.6 a second, 5 minutes to start.

use foresail::internal::{
    measure::{Observation, PoolObservation},
    scaler::{Decision, Offline, Scaler},
    spec::Settings,
    units::{MINUTE, Series},
};
use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};
use rand_distr::Poisson;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::{fluid::Fluid, tally::Tally};

/// The rate that fills twenty replicas.
pub const BUSY: f64 = 32.0;

/// A Monday.
pub fn start() -> Timestamp {
    "2026-01-05T08:00:00Z".parse().unwrap()
}

pub fn settings(extra: &Value) -> Settings {
    let mut spec = json!({
        "scaleTargetRef": {"kind": "Deployment", "name": "llama"},
        "maxReplicas": 100,
        "replica": {"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "5m"},
    });
    spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    Settings::from_json(&spec).unwrap()
}

/// Random arrivals in the minutes before [`start`]. `rate` is given the minute, counted from there.
pub fn history(minutes: i32, rate: impl Fn(i32) -> f64) -> Series {
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let rates = (-minutes..0).map(|minute| Some(counted(&mut random, rate(minute), 60.0)));
    Series::new(start() - MINUTE * minutes, MINUTE, rates)
}

fn counted(random: &mut impl Rng, rate: f64, seconds: f64) -> f64 {
    Poisson::new(rate * seconds).map_or(0.0, |count| random.sample(count)) / seconds
}

pub fn sizes(decisions: &[Decision]) -> Vec<u32> {
    decisions.iter().map(|decision| decision.desired_replicas.0).collect()
}

pub struct Story {
    pub driver: Offline,
    pub fleet: Fluid,
    pub now: Timestamp,
    /// The last decision.
    pub size: u32,
    /// Whether the fleet follows the decisions.
    pub obeyed: bool,
    tally: Tally,
    random: Pcg64Mcg,
}

impl Story {
    pub fn new(extra: &Value, history: &Series, ready: u32) -> Self {
        let mut scaler = Scaler::new(settings(extra));
        scaler.merge_history(&history.clone().into());
        Self {
            driver: Offline::new(scaler),
            fleet: Fluid::new(ready),
            now: start(),
            size: ready,
            obeyed: true,
            tally: Tally::default(),
            random: Pcg64Mcg::seed_from_u64(2),
        }
    }

    /// Settled after hours at [`BUSY`].
    pub fn steady(extra: &Value) -> Self {
        let mut story = Self::new(extra, &history(120, |_| BUSY), 23);
        story.run(15, BUSY);
        story
    }

    pub fn reconfigure(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.driver.scaler().settings().clone();
        change(&mut settings);
        self.driver.scaler_mut().configure(settings);
    }

    /// Fifteen seconds, after which `edit` may spoil the observation.
    pub fn tick_with(&mut self, rate: f64, edit: impl FnOnce(&mut Observation)) -> Decision {
        let rate = counted(&mut self.random, rate, 15.0);
        let traffic = self.fleet.serve(rate, 15.0);
        self.now += SignedDuration::from_secs(15);
        self.tally.add(rate, traffic.misses_per_second.queue_wait.unwrap());
        let pool = PoolObservation {
            ready: Some(self.fleet.ready()),
            starting: Some(self.fleet.starting()),
            ..Default::default()
        };
        let mut observation = Observation { at: self.now, traffic, pools: vec![pool], ..Observation::default() };
        edit(&mut observation);
        let decision = self.driver.step(&observation);
        self.size = decision.desired_replicas.0;
        if self.obeyed {
            self.fleet.resize(self.size, self.fleet.startup_seconds);
        }
        decision
    }

    pub fn tick(&mut self, rate: f64) -> Decision {
        self.tick_with(rate, |_| ())
    }

    pub fn run_with(&mut self, minutes: u32, rate: f64, edit: impl Fn(&mut Observation)) -> Vec<Decision> {
        (0..minutes * 4).map(|_| self.tick_with(rate, &edit)).collect()
    }

    pub fn run(&mut self, minutes: u32, rate: f64) -> Vec<Decision> {
        self.run_with(minutes, rate, |_| ())
    }

    /// Since the last call.
    pub fn tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    /// The budget's debt, as the status shows it.
    pub fn debt(&self) -> f64 {
        serde_json::to_value(self.driver.scaler().checkpoint()).unwrap()["bounds"]["queueWait"]["debt"]
            .as_f64()
            .unwrap()
    }
}

pub fn no_reading(observation: &mut Observation) {
    *observation = Observation { at: observation.at, pools: observation.pools.clone(), ..Observation::default() };
}
