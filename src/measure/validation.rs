//! Decides how far an observation can be believed. It checks the signals against each other, and changes none.

use jiff::{SignedDuration, Timestamp};

use super::{Doubt, Observation, ReplicaReading, Traffic};
use crate::{
    spec::{Bound, ByBound},
    tuning,
    units::{FadingRatio, Rate, Streak, smoothing},
};

/// More requests a second than any one service gets.
pub const ABSURD_RATE: f64 = 1e7;
/// Demand this many times what the largest fleet could serve is a broken counter.
const ABSURD_OVERLOAD: f64 = 100.0;
/// A signal that has been absent this long is taken to be one that the service does not have.
const MISSED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// What the first reading is taken to stand for.
const USUAL_INTERVAL_SECONDS: f64 = 15.0;
/// Stands in for a service time that is not known.
const LONG_REQUEST_SECONDS: f64 = 200.0;

/// Only a complete reading may shrink a fleet or be trained on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Complete,
    Partial,
    Missing,
    /// The named signal, which the service usually gives, was NaN, negative or absurd.
    Rejected(&'static str),
}

/// What is already known of the service, to hold a reading against.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expectation {
    /// What the largest fleet allowed could serve, if that has been stated or measured.
    pub most_served: Option<Rate>,
    /// How long a request takes on an idle replica, and on a full one.
    pub service_seconds: Option<(f64, f64)>,
    /// A service with a history of arrivals always owes them.
    pub has_history: bool,
    /// Requests are counted before the replicas, and so also while there are none.
    pub has_router: bool,
}

/// An observation's traffic as far as it is believed.
#[derive(Clone, Debug)]
pub struct Believed {
    pub at: Timestamp,
    /// The seconds that the reading stands for.
    pub elapsed: f64,
    pub traffic: Traffic,
    pub reading: Reading,
    pub doubts: Vec<Doubt>,
}

impl Believed {
    pub fn is_complete(&self) -> bool {
        self.reading == Reading::Complete
    }

    pub fn doubts_the_rate(&self) -> bool {
        self.doubts.iter().any(|doubt| matches!(doubt, Doubt::RateSpike { .. }))
    }

    pub fn is_held_back(&self) -> bool {
        self.doubts.iter().any(|doubt| matches!(doubt, Doubt::HeldBack { .. }))
    }

    pub fn has_frozen_gauges(&self) -> bool {
        self.doubts.iter().any(|doubt| matches!(doubt, Doubt::FrozenGauges { .. }))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Validator {
    last_reading: Option<Timestamp>,
    /// When arrivals, waiting, running and the fleet's size were each last known.
    last_known: [Option<Timestamp>; 4],
    last_rate: Option<f64>,
    /// How long a request has lately run, by Little's law.
    service_seconds: FadingRatio,
    spike: Streak,
    /// The running and waiting requests that showed no sign of life at the last reading.
    lifeless: (f64, f64),
    unchanged: Streak,
}

/// A value that a count, a rate or a duration can have.
pub fn sound(value: Option<f64>) -> Option<f64> {
    value.filter(|value| (0.0..1e9).contains(value))
}

impl Validator {
    pub fn check(&mut self, observation: &Observation, expected: Expectation) -> Believed {
        let at = observation.at;
        let since_last = self.last_reading.replace(at).map(|last| at.duration_since(last).as_secs_f64());
        let elapsed = since_last.unwrap_or(USUAL_INTERVAL_SECONDS).clamp(0.0, tuning::RATE_WINDOW);
        let mut believed =
            Believed { at, elapsed, traffic: Traffic::default(), reading: Reading::Missing, doubts: Vec::new() };
        if elapsed > 0.0 {
            believed.traffic = possible(observation.traffic, expected, &mut believed.doubts);
            believed.reading = self.completeness(observation, &believed.traffic, expected);
            self.check_rate(&mut believed, expected);
            self.check_gauges(observation, &mut believed, expected);
        }
        believed
    }

    fn completeness(&mut self, observation: &Observation, traffic: &Traffic, expected: Expectation) -> Reading {
        let ready = observation.ready();
        let read = observation.traffic;
        let signals = [
            ("arrivalsPerSecond", read.arrivals_per_second.is_some(), traffic.arrivals_per_second.is_some()),
            ("waiting", read.waiting.is_some(), traffic.waiting.is_some()),
            ("running", read.running.is_some(), traffic.running.is_some()),
            ("ready", false, ready.is_some()),
        ];
        let has_traffic = signals[..3].iter().any(|(.., is_known)| *is_known);

        let (mut rejected, mut lacking) = (None, false);
        for (index, (name, was_read, is_known)) in signals.into_iter().enumerate() {
            let last_known = &mut self.last_known[index];
            if is_known {
                *last_known = Some(observation.at);
                continue;
            }
            let is_usual = last_known.is_some_and(|last| observation.at.duration_since(last) < MISSED_FOR);
            let is_owed = is_usual || (index == 0 && expected.has_history);
            lacking |= is_owed;
            if was_read && (is_owed || !has_traffic) {
                rejected.get_or_insert(name);
            }
        }

        match rejected {
            Some(signal) => Reading::Rejected(signal),
            None if !has_traffic => Reading::Missing,
            None if observation.partial || lacking => Reading::Partial,
            // With nothing ready there is nobody to count requests.
            None if ready == Some(0) && !expected.has_router => Reading::Partial,
            None => Reading::Complete,
        }
    }

    /// A request that has arrived is running, waiting, late or done, and Little's law says how many can be done. A
    /// counter's reset shows for one window, so a rate that outlasts two is believed: requests have become shorter.
    fn check_rate(&mut self, believed: &mut Believed, expected: Expectation) {
        let traffic = believed.traffic;
        let Some(read) = traffic.arrivals_per_second else { return };
        let supported =
            traffic.running.zip(self.service_seconds.value().or(expected.service_seconds.map(|(idle, _)| idle)));
        let supported = supported.map(|(running, service_seconds)| {
            // A gauge is one look at a number that swings.
            let in_flight = running + traffic.waiting.unwrap_or(0.0) + 1.0;
            let lost = traffic.misses_before_service().unwrap_or(0.0);
            in_flight / service_seconds.min(tuning::RATE_WINDOW) + lost
        });
        let usual = self.last_rate.unwrap_or(0.0);
        let supported = supported.filter(|supported| read > tuning::SPIKE_FACTOR * supported.max(usual));
        let lasted = self.spike.record(supported.is_some(), believed.elapsed);
        if let Some(supported) = supported.filter(|_| lasted <= 2.0 * tuning::RATE_WINDOW) {
            believed.doubts.push(Doubt::RateSpike { read: Rate(read), supported: Rate(supported) });
            believed.traffic.arrivals_per_second = Some(self.last_rate.unwrap_or(supported));
            return;
        }
        self.last_rate = Some(read);
        if let Some(running) = traffic.running.filter(|_| read > 0.0) {
            self.service_seconds.add(running, read, smoothing(believed.elapsed, 5.0 * tuning::RATE_WINDOW));
        }
    }

    fn check_gauges(&mut self, observation: &Observation, believed: &mut Believed, expected: Expectation) {
        let (running, waiting) = lifeless_requests(observation, &believed.traffic);
        let is_held_for_a_replica = expected.has_router && observation.ready() == Some(0);
        let stands_still = !is_held_for_a_replica && running + waiting > 0.0 && (running, waiting) == self.lifeless;
        self.lifeless = (running, waiting);
        let lasted = self.unchanged.record(stands_still, believed.elapsed);

        let service_seconds = expected.service_seconds.map(|(_, full_seconds)| full_seconds);
        let patience = tuning::FROZEN_SERVICE_TIMES * service_seconds.unwrap_or(LONG_REQUEST_SECONDS);
        if lasted > patience.max(2.0 * tuning::RATE_WINDOW) {
            believed.doubts.push(Doubt::FrozenGauges { running, waiting });
            let traffic = &mut believed.traffic;
            traffic.waiting = traffic.waiting.map(|total| (total - waiting).max(0.0));
            // Until one has been seen to end, a request may take any time, and its replica must stay.
            if service_seconds.is_some() {
                traffic.running = traffic.running.map(|total| (total - running).max(0.0));
            }
        }
    }
}

/// The signals that are within the realm of possibility. One that is not spoils no other.
fn possible(read: Traffic, expected: Expectation, doubts: &mut Vec<Doubt>) -> Traffic {
    let highest_rate = expected.most_served.map_or(ABSURD_RATE, |most| ABSURD_OVERLOAD * most.0);
    let highest_rate = highest_rate.clamp(100.0, ABSURD_RATE);
    let highest_count = (highest_rate * tuning::RATE_WINDOW).clamp(1e4, ABSURD_RATE);
    let mut believe = |signal, value: Option<f64>, highest: f64| match value {
        Some(value) if !(0.0..=highest).contains(&value) => {
            doubts.push(Doubt::Impossible { signal, value });
            None
        }
        value => value,
    };
    Traffic {
        arrivals_per_second: believe("arrivalsPerSecond", read.arrivals_per_second, highest_rate),
        misses_per_second: ByBound::from_fn(|bound| {
            believe(signal_name(bound), read.misses_per_second[bound], highest_rate)
        }),
        waiting: believe("waiting", read.waiting, highest_count),
        running: believe("running", read.running, highest_count),
        interactive_per_second: sound(read.interactive_per_second),
    }
}

fn signal_name(bound: Bound) -> &'static str {
    match bound {
        Bound::QueueWait => "latePerSecond",
        Bound::TimeToFirstToken => "slowFirstTokensPerSecond",
        Bound::InterTokenLatency => "slowStreamsPerSecond",
    }
}

/// The running and waiting requests of which no counter shows a trace.
fn lifeless_requests(observation: &Observation, traffic: &Traffic) -> (f64, f64) {
    let is_lifeless = |replica: &&ReplicaReading| {
        let mut counters = [replica.completed_per_second, replica.output_tokens_per_second].into_iter().flatten();
        counters.all(|rate| rate == 0.0)
    };
    if observation.replicas().any(|replica| replica.completed_per_second.is_some()) {
        let lifeless = || observation.replicas().filter(is_lifeless);
        let running = lifeless().filter_map(|replica| sound(replica.running)).sum();
        return (running, lifeless().filter_map(|replica| sound(replica.waiting)).sum());
    }

    let waiting = traffic.waiting.unwrap_or(0.0);
    match (traffic.arrivals_per_second, traffic.misses_before_service()) {
        (Some(0.0), _) => (traffic.running.unwrap_or(0.0), waiting),
        // A queue that stood so still amid live traffic would make somebody late.
        (Some(_), Some(0.0)) => (0.0, waiting),
        _ => (0.0, 0.0),
    }
}
