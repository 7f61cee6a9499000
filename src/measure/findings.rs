//! What can be wrong with a reading, and with a fleet that more replicas would not mend. The names are released.

use std::fmt;

use crate::{
    spec::Bound,
    units::{Rate, significant},
};

/// A signal that was not believed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// It was NaN, negative or absurd.
    Impossible { signal: &'static str, value: f64 },
    /// So many requests would have shown as running, waiting or late.
    RateSpike { read: Rate, supported: Rate },
    /// Requests are shown in flight, though none has come or gone for far longer than one takes.
    FrozenGauges { running: f64, waiting: f64 },
    /// An earlier role is holding requests back or catching up, so what arrives is not this role's demand.
    HeldBack { read: Rate, demand: Rate },
}

impl Doubt {
    pub fn name(self) -> &'static str {
        match self {
            Self::Impossible { .. } => "Impossible",
            Self::RateSpike { .. } => "RateSpike",
            Self::FrozenGauges { .. } => "FrozenGauges",
            Self::HeldBack { .. } => "HeldBack",
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Impossible { signal, value } => write!(formatter, "{signal} read {value}, which is impossible"),
            Self::RateSpike { read, supported } => write!(
                formatter,
                "{} requests a second were read, but those running, waiting and late account for {}",
                significant(read.0, 3),
                significant(supported.0, 3)
            ),
            Self::FrozenGauges { running, waiting } => {
                write!(formatter, "{running:.0} running and {waiting:.0} waiting were read, but nothing comes or goes")
            }
            Self::HeldBack { read, demand } => write!(
                formatter,
                "{} requests a second arrived, but {} would if an earlier role had kept up",
                significant(read.0, 3),
                significant(demand.0, 3)
            ),
        }
    }
}

/// Why more replicas would not help.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Futility {
    /// This share of the requests misses the bound however light the load.
    Unreachable {
        bound: Bound,
        share: f64,
    },
    /// Requests queue on some replicas while the others get none.
    Unbalanced {
        serving: u32,
        ready: u32,
    },
    FrozenGauges,
}

impl Futility {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unreachable { .. } => "ObjectiveUnreachable",
            Self::Unbalanced { .. } => "TrafficUnbalanced",
            Self::FrozenGauges => "GaugesFrozen",
        }
    }
}

impl fmt::Display for Futility {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unreachable { bound, share } => write!(
                formatter,
                "about {}% of requests miss spec.objective.{} even on an idle replica; loosen it, or use a faster engine",
                significant(100.0 * share, 2),
                bound.name()
            ),
            Self::Unbalanced { serving, ready } => write!(
                formatter,
                "traffic reaches only {serving} of {ready} ready replicas; check the balancer and long-lived connections"
            ),
            Self::FrozenGauges => {
                write!(formatter, "a replica shows requests in flight that never move; restart it")
            }
        }
    }
}
