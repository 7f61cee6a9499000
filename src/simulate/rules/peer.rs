//! The peers, their default settings, and the settings that tuning may try.

use std::ops::RangeInclusive;

use super::{
    Constant, Recorded, Rule,
    predictive::{HoltWinters, Kalman, Predictive},
    reactive::{Knative, OnMetrics, Tiered},
};
use crate::{
    actuate::HpaLimits,
    simulate::{FleetModel, Workload, fleet::SLOWEST_STARTUP},
    spec::Settings,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Peer {
    Hpa,
    Keda,
    Knative,
    Tiered,
    Dynamo,
    HoltWinters,
    Fixed,
    Foresight,
}

/// What every rule in a comparison meets alike. Peers are told the truth about a replica.
#[derive(Clone, Copy, Debug)]
pub struct Ground<'a> {
    pub workload: &'a Workload,
    pub model: &'a FleetModel,
    pub settings: &'a Settings,
}

impl Ground<'_> {
    pub(super) fn limits(self) -> HpaLimits {
        HpaLimits::open(self.settings.min_replicas, self.settings.min_replicas, self.settings.max_replicas)
    }

    pub(super) fn slowest_startup_minutes(self) -> usize {
        (SLOWEST_STARTUP * self.model.startup_time.as_secs_f64() / 60.0).ceil() as usize
    }

    pub fn replicas_for(self, rate: f64, utilisation: f64) -> u32 {
        let replicas = (rate / (utilisation * self.model.max_requests_per_second)).ceil() as u32;
        replicas.clamp(self.settings.min_replicas, self.settings.max_replicas)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dials {
    /// The utilisation aimed at. A higher one is cheaper and later.
    pub target: f64,
    /// How long a replica is kept once it is no longer wanted.
    pub hold_minutes: u32,
    /// Answers a backlog gently. One that builds while replicas load otherwise orders far too many.
    pub damped: bool,
    /// Of Holt-Winters' level.
    pub smoothing: f64,
}

impl Dials {
    pub(super) fn hold_seconds(self) -> u32 {
        60 * self.hold_minutes
    }

    /// The waiting requests that call for one replica, in multiples of its concurrency.
    pub(super) fn queue_threshold(self) -> f64 {
        if self.damped { 8.0 } else { 2.0 }
    }
}

impl Peer {
    pub const ALL: [Self; 8] = [
        Self::Hpa,
        Self::Keda,
        Self::Knative,
        Self::Tiered,
        Self::Dynamo,
        Self::HoltWinters,
        Self::Fixed,
        Self::Foresight,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Hpa => "HPA",
            Self::Keda => "KEDA",
            Self::Knative => "Knative",
            Self::Tiered => "Tiered rule",
            Self::Dynamo => "Dynamo-style",
            Self::HoltWinters => "Holt-Winters",
            Self::Fixed => "Fixed capacity",
            Self::Foresight => "Perfect foresight",
        }
    }

    /// Where a project has no default target, the one that guides commonly give.
    pub(in crate::simulate) fn defaults(self) -> Dials {
        let (target, hold_minutes) = match self {
            Self::Hpa | Self::Keda | Self::HoltWinters => (0.7, 5),
            Self::Knative => (0.7, 0),
            Self::Tiered => (0.6, 10),
            Self::Dynamo => (0.8, 3),
            Self::Fixed => (1.0, 0),
            Self::Foresight => (0.9, 0),
        };
        Dials { target, hold_minutes, damped: false, smoothing: 0.1 }
    }

    /// Tuning searches the target for each of these, the likeliest first.
    pub(in crate::simulate) fn variants(self) -> Vec<Dials> {
        let defaults = self.defaults();
        let held = |hold_minutes| Dials { hold_minutes, ..defaults };
        let damped = |hold_minutes| Dials { damped: true, ..held(hold_minutes) };
        match self {
            Self::Hpa | Self::Keda | Self::Knative | Self::Dynamo => vec![damped(10), damped(3), damped(30), held(10)],
            Self::Tiered => vec![held(10), held(3), held(30)],
            Self::HoltWinters => [(0.1, 6), (0.3, 6), (0.03, 6), (0.1, 2), (0.3, 20)]
                .map(|(smoothing, minutes)| Dials { smoothing, ..damped(minutes) })
                .to_vec(),
            Self::Fixed => vec![defaults],
            Self::Foresight => vec![held(0), held(3)],
        }
    }

    pub(in crate::simulate) fn targets(self) -> RangeInclusive<f64> {
        match self {
            // Of the highest minute, which may be a spike that the objective can afford to miss.
            Self::Fixed => 0.2..=20.0,
            Self::Tiered => 0.1..=1.0,
            _ => 0.15..=1.5,
        }
    }

    pub(in crate::simulate) fn describe(self, ground: Ground, dials: Dials) -> String {
        let damped = if dials.damped { ", damped" } else { "" };
        let common = format!("target {:.0}%, hold {}m{damped}", 100.0 * dials.target, dials.hold_minutes);
        match self {
            Self::Fixed => format!("{} replicas", ground.replicas_for(ground.workload.peak(), dials.target)),
            Self::HoltWinters => format!("{common}, alpha {}", dials.smoothing),
            _ => common,
        }
    }

    pub(in crate::simulate) fn rule(self, ground: Ground, dials: Dials) -> Box<dyn Rule> {
        match self {
            Self::Hpa => Box::new(OnMetrics::in_flight(ground, dials)),
            Self::Keda => Box::new(OnMetrics::rate_and_queue(ground, dials)),
            Self::Knative => Box::new(Knative::new(ground, dials)),
            Self::Tiered => Box::new(Tiered::new(ground, dials)),
            Self::Dynamo => Box::new(Predictive::new(Kalman::default(), ground, dials)),
            Self::HoltWinters => Box::new(Predictive::new(HoltWinters::new(ground, dials), ground, dials)),
            Self::Fixed => Box::new(Constant(ground.replicas_for(ground.workload.peak(), dials.target))),
            Self::Foresight => Box::new(foresight(ground, dials)),
        }
    }
}

/// Knows every coming rate, though not the luck of the arrivals or of a start-up.
fn foresight(ground: Ground, dials: Dials) -> Recorded {
    let minutes = &ground.workload.minutes;
    let lead = (ground.model.startup_time.as_secs_f64() / 60.0).ceil() as usize;
    let size = |now: usize| {
        let window = &minutes[now.saturating_sub(dials.hold_minutes as usize)..(now + lead + 1).min(minutes.len())];
        Some(ground.replicas_for(window.iter().map(|minute| minute.rate).fold(0.0, f64::max), dials.target))
    };
    Recorded { step_seconds: 60, sizes: (0..minutes.len()).map(size).collect() }
}
