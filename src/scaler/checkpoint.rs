//! What a restarted process or a new Lease holder must adopt.
//!
//! It lives in the object's status, so its form is a promise: a field keeps its name and meaning for
//! good, every field may be absent, and unknown ones are ignored.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Scaler, Startup,
    replica::{CapacityMeter, Curve, Line, StartupMeter},
};
use crate::{
    allocate::Allocator,
    plan::{Budget, Calibration},
    spec::{MOST_REPLICAS, Mode},
};

/// Rises only if a field must change its meaning.
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Checkpoint {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    /// Left out in Shadow, whose fleet is not the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    desired_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<f64>,
    /// How much history the price rests on.
    price_minutes: u32,
    budget: SavedBudget,
    replica: SavedReplica,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocator: Option<Allocator>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct SavedBudget {
    requests: f64,
    late: f64,
    seconds: f64,
    debt: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedReplica {
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
    fullest: f64,
    saturated: bool,
    tokens: f64,
    // Each curve is the five moments of its shape, then of its recent level.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pace: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    first_token: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inter_token: Vec<f64>,
    /// Seconds of scheduling, image and load, then 1 for a new node. Or the total alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    startups: Vec<Vec<u32>>,
}

impl Scaler {
    pub fn checkpoint(&self) -> Checkpoint {
        let Budget { requests, late, seconds, debt } = self.planner.budget;
        let desired = self.asked.map(|asked| asked.replicas).or(self.inherited.map(|inherited| inherited.1));
        let meter = &self.pool.capacity;
        Checkpoint {
            version: VERSION,
            time: self.inherited.filter(|_| self.asked.is_none()).map(|inherited| inherited.0).or(self.last_step),
            desired_replicas: desired.filter(|_| self.settings.mode == Mode::Active),
            hold_until: self.planner.hold_until(),
            price: self.planner.calibration.map(|calibration| short(calibration.price)),
            price_minutes: self.planner.calibration.map_or(0, |calibration| calibration.minutes as u32),
            budget: SavedBudget {
                requests: short(requests),
                late: short(late),
                seconds: short(seconds),
                debt: short(debt),
            },
            allocator: self.settings.has_pools().then(|| self.pools.allocator.clone()),
            replica: SavedReplica {
                revision: meter.revision.clone(),
                fullest: short(meter.fullest),
                saturated: meter.saturated,
                tokens: short(meter.tokens),
                pace: save_curve(&meter.pace),
                first_token: save_curve(&meter.first_token),
                inter_token: save_curve(&meter.inter_token),
                startups: save_startups(&self.pool.startups),
            },
        }
    }

    /// Anyone who may write the status can have edited it, so a part that is out of range is left out.
    pub fn restore(&mut self, saved: &Checkpoint) {
        let desired = saved.desired_replicas.filter(|&replicas| replicas <= MOST_REPLICAS);
        (self.asked, self.inherited) = (None, saved.time.zip(desired));
        let soon = |until: &Timestamp| saved.time.is_some_and(|time| until.duration_since(time).as_hours() <= 24);
        self.planner.take_over(saved.hold_until.filter(soon));
        if saved.version != VERSION {
            return;
        }
        if let Some(price) = saved.price.filter(|&price| price > 0.0 && sane(price)) {
            self.planner.calibration = Some(Calibration::new(price, saved.price_minutes.into()));
        }
        let SavedBudget { requests, late, seconds, debt } = saved.budget;
        if [requests, late, seconds].into_iter().all(sane) && debt.is_finite() {
            let debt = debt.clamp(*Budget::DEBT.start(), *Budget::DEBT.end());
            self.planner.budget = Budget { requests, late, seconds, debt };
        }
        self.pools.adopt(saved.allocator.as_ref());
        let replica = &saved.replica;
        if [replica.fullest, replica.tokens].into_iter().all(|value| value > 0.0 && sane(value)) {
            let mut meter = CapacityMeter::default();
            meter.revision.clone_from(&replica.revision);
            (meter.fullest, meter.saturated, meter.tokens) = (replica.fullest, replica.saturated, replica.tokens);
            [meter.pace, meter.first_token, meter.inter_token] =
                [&replica.pace, &replica.first_token, &replica.inter_token].map(|saved| load_curve(saved));
            self.pool.capacity = meter;
        }
        if !replica.startups.is_empty() {
            self.pool.startups = load_startups(&replica.startups);
        }
    }
}

/// Five significant digits are plenty, and keep the status readable.
fn short(value: f64) -> f64 {
    format!("{value:.4e}").parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}

fn sane(value: f64) -> bool {
    (0.0..1e15).contains(&value)
}

fn save_curve(curve: &Curve) -> Vec<f64> {
    let moments = |line: Line| [line.weight, line.running, line.seconds, line.variance, line.covariance].map(short);
    if curve.recent.weight > 0.0 { [moments(curve.shape), moments(curve.recent)].concat() } else { Vec::new() }
}

fn load_curve(saved: &[f64]) -> Curve {
    let line = |&[weight, running, seconds, variance, covariance]: &[f64; 5]| {
        let valid = weight <= 1.0 && [weight, running, seconds, variance, covariance.abs()].into_iter().all(sane);
        valid.then_some(Line { weight, running, seconds, variance, covariance })
    };
    let mut lines = saved.as_chunks().0.iter().map_while(line);
    lines.next().zip(lines.next()).map(|(shape, recent)| Curve { shape, recent }).unwrap_or_default()
}

fn save_startups(meter: &StartupMeter) -> Vec<Vec<u32>> {
    let seconds = |phase: SignedDuration| phase.as_secs() as u32;
    let phases = |it: &Startup| vec![seconds(it.scheduling), seconds(it.image), seconds(it.load), it.new_node.into()];
    if meter.reported.is_empty() {
        meter.inferred.iter().map(|&took| vec![seconds(took)]).collect()
    } else {
        meter.reported.iter().map(phases).collect()
    }
}

fn load_startups(saved: &[Vec<u32>]) -> StartupMeter {
    let phase = |seconds: u32| SignedDuration::from_secs(seconds.into());
    let mut meter = StartupMeter::default();
    for startup in saved {
        match startup[..] {
            [took] => meter.infer(phase(took)),
            [scheduling, image, load, new_node, ..] => meter.record(Startup {
                scheduling: phase(scheduling),
                image: phase(image),
                load: phase(load),
                new_node: new_node > 0,
            }),
            _ => {}
        }
    }
    meter
}
