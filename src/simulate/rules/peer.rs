//! The peers, their default settings, and the settings that tuning may try.

use std::ops::RangeInclusive;

use super::{
    Conditions, Constant, WorkloadRule,
    planned::Foresight,
    predictive::{HoltWinters, Kalman, Predictive},
    reactive::{InFlight, Knative, RateAndQueue, TokenLoad},
    tiered::Tiered,
};
use crate::units::Highest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Hpa,
    Keda,
    Knative,
    Tiered,
    TokenLoad,
    Dynamo,
    HoltWinters,
    Fixed,
    Foresight,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeerSettings {
    /// The utilisation aimed at. A higher one is cheaper and later.
    pub target: f64,
    /// How long a replica is kept once it is no longer wanted.
    pub hold_minutes: u32,
    /// Answers a backlog gently. One that builds while replicas load otherwise orders far too many.
    pub damped: bool,
    /// Foresight orders for the slowest start-up, not the mean one.
    pub cautious: bool,
    /// Of Holt-Winters' level.
    pub smoothing: f64,
}

impl PeerSettings {
    pub(super) fn hold_seconds(self) -> u32 {
        60 * self.hold_minutes
    }

    pub(super) fn hold(self) -> Highest<u32> {
        Highest::within(self.hold_seconds().into())
    }

    /// The requests a second that clear this backlog in good time.
    pub(super) fn rate_to_clear(self, waiting: f64) -> f64 {
        waiting / if self.damped { 180.0 } else { 45.0 }
    }
}

impl Peer {
    pub const ALL: [Self; 9] = [
        Self::Hpa,
        Self::Keda,
        Self::Knative,
        Self::Tiered,
        Self::TokenLoad,
        Self::Dynamo,
        Self::HoltWinters,
        Self::Fixed,
        Self::Foresight,
    ];

    /// As `--peers` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hpa => "hpa",
            Self::Keda => "keda",
            Self::Knative => "knative",
            Self::Tiered => "tiered",
            Self::TokenLoad => "token-load",
            Self::Dynamo => "dynamo",
            Self::HoltWinters => "holt-winters",
            Self::Fixed => "fixed",
            Self::Foresight => "foresight",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Hpa => "HPA",
            Self::Keda => "KEDA",
            Self::Knative => "Knative",
            Self::Tiered => "Tiered rule",
            Self::TokenLoad => "Token load",
            Self::Dynamo => "Dynamo-style",
            Self::HoltWinters => "Holt-Winters",
            Self::Fixed => "Fixed capacity",
            Self::Foresight => "Perfect foresight",
        }
    }

    /// Where a project has no default target, the one that guides commonly give.
    pub fn defaults(self) -> PeerSettings {
        let (target, hold_minutes) = match self {
            Self::Hpa | Self::Keda | Self::TokenLoad | Self::HoltWinters => (0.7, 5),
            Self::Knative => (0.7, 0),
            Self::Tiered => (0.6, 10),
            Self::Dynamo => (0.8, 3),
            Self::Fixed => (1.0, 0),
            Self::Foresight => (0.8, 0),
        };
        PeerSettings { target, hold_minutes, damped: false, cautious: false, smoothing: 0.1 }
    }

    /// Tuning searches the target for each of these, the likeliest first.
    pub fn variants(self) -> Vec<PeerSettings> {
        let defaults = self.defaults();
        let held = |hold_minutes| PeerSettings { hold_minutes, ..defaults };
        let damped = |hold_minutes| PeerSettings { damped: true, ..held(hold_minutes) };
        let smoothed = |smoothing, hold_minutes| PeerSettings { smoothing, ..damped(hold_minutes) };
        match self {
            Self::Hpa | Self::Keda | Self::Knative | Self::TokenLoad | Self::Dynamo => {
                vec![damped(10), damped(4), damped(25), held(10)]
            }
            Self::Tiered => vec![held(10), held(3), held(30)],
            Self::HoltWinters => {
                vec![smoothed(0.1, 6), smoothed(0.3, 6), smoothed(0.03, 6), smoothed(0.1, 2), smoothed(0.3, 20)]
            }
            Self::Fixed => vec![defaults],
            Self::Foresight => vec![held(0), PeerSettings { cautious: true, ..held(0) }, held(3)],
        }
    }

    pub fn targets(self) -> RangeInclusive<f64> {
        match self {
            // Of the highest minute, which may be a spike that the objective can afford to miss.
            Self::Fixed => 0.1..=20.0,
            // An engine that mostly reads prompts is full long before its batch is.
            Self::Hpa | Self::Knative => 0.02..=1.5,
            Self::Tiered => 0.02..=1.0,
            _ => 0.15..=1.5,
        }
    }

    pub fn describe(self, conditions: Conditions, settings: PeerSettings) -> String {
        let damped = if settings.damped { ", damped" } else { "" };
        let common = format!("target {:.0}%, hold {}m{damped}", 100.0 * settings.target, settings.hold_minutes);
        match self {
            Self::Fixed => format!("{} replicas", conditions.replicas_for(conditions.peak_work(), settings.target)),
            Self::HoltWinters => format!("{common}, alpha {}", settings.smoothing),
            Self::Foresight if settings.cautious => format!("{common}, for the slowest start-up"),
            _ => common,
        }
    }

    pub fn rule(self, conditions: Conditions, settings: PeerSettings) -> Box<dyn WorkloadRule> {
        match self {
            Self::Hpa => Box::new(InFlight::new(conditions, settings)),
            Self::Keda => Box::new(RateAndQueue::new(conditions, settings)),
            Self::Knative => Box::new(Knative::new(conditions, settings)),
            Self::Tiered => Box::new(Tiered::new(conditions, settings)),
            Self::TokenLoad => Box::new(TokenLoad::new(conditions, settings)),
            Self::Dynamo => Box::new(Predictive::new(Kalman::default(), conditions, settings)),
            Self::HoltWinters => {
                Box::new(Predictive::new(HoltWinters::new(conditions, settings), conditions, settings))
            }
            Self::Fixed => Box::new(Constant(conditions.replicas_for(conditions.peak_work(), settings.target))),
            Self::Foresight => Box::new(Foresight::new(conditions, settings)),
        }
    }
}
