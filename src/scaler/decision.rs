//! What the core answers, with its reasons as data.

use jiff::{SignedDuration, Timestamp};

use crate::{
    allocate::PoolAllocation,
    measure::Startup,
    units::{Rate, Replicas},
};
pub use crate::{
    measure::{Doubt, Futility, Reading, Source, Sourced},
    plan::{FleetState, ForecastTerm, Hold, Lateness, QueueTerm},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub at: Timestamp,
    /// The sum over the pools.
    pub desired_replicas: Replicas,
    pub pools: Vec<PoolDecision>,
    pub reason: Reason,
    /// What keeps replicas that the plan does not need.
    pub hold: Option<Hold>,
    /// `None` without a forecast.
    pub forecast: Option<ForecastTerm>,
    /// `None` without a usable reading.
    pub queue: Option<QueueTerm>,
    pub reading: Reading,
    /// Set while demand cannot be met for want of replicas.
    pub shortage: Option<Shortage>,
    /// Each rule that changed the count, in the order applied.
    pub adjustments: Vec<Adjustment>,
    /// The readings that were not believed. The observation holds them as they were.
    pub doubts: Vec<Doubt>,
    /// Set while more replicas would not help, and so are not ordered.
    pub futility: Option<Futility>,
    /// `None` while it cannot be known. In Shadow it is the simulated fleet's.
    pub lateness: Option<Lateness>,
    /// In Shadow, the simulated fleet that the decisions so far would have led to.
    pub shadow: Option<FleetState>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolDecision {
    pub desired_replicas: Replicas,
    pub replica: ReplicaEstimate,
    /// Its weight and what that is made of. `None` for a plain target.
    pub allocation: Option<PoolAllocation>,
    /// Set in the one decision that finds a replica to serve markedly more or less than it did.
    pub capacity_change: Option<CapacityChange>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapacityChange {
    pub from: Rate,
    pub to: Rate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adjustment {
    pub reason: Reason,
    pub from: Replicas,
    pub to: Replicas,
}

/// What set the count. [`Reason::name`] is a released name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Forecast,
    Queue,
    /// The plan is lower, and replicas are being kept a while or shed gradually.
    ScaleDownDelay,
    /// Nothing trustworthy was read, so the fleet keeps its size.
    NoData,
    MinReplicas,
    Schedule(String),
    MaxReplicas,
    MaxStartingReplicas,
    NoScaleDown,
    Paused,
    Pinned,
    /// More replicas would not help, so none is ordered.
    ScalingIneffective,
    /// A `GpuBudget` grants less than it wants.
    Budget,
    /// Another role is short of replicas, so more of this one would serve no more requests.
    OtherRole,
    /// Nothing has arrived for the idle time, and nothing is forecast to.
    Idle,
    /// The room that live traffic leaves would not finish the stored work in time.
    StoredWork,
    /// Only in an adjustment: a spot spare, cover for a move between pools, or stand-ins for sick and broken replicas.
    Placement,
}

impl Reason {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Forecast => "Forecast",
            Self::Queue => "Queue",
            Self::ScaleDownDelay => "ScaleDownDelay",
            Self::NoData => "NoData",
            Self::MinReplicas => "MinReplicas",
            Self::Schedule(_) => "Schedule",
            Self::MaxReplicas => "MaxReplicas",
            Self::MaxStartingReplicas => "MaxStartingReplicas",
            Self::NoScaleDown => "NoScaleDown",
            Self::Paused => "Paused",
            Self::Pinned => "Pinned",
            Self::ScalingIneffective => "ScalingIneffective",
            Self::Budget => "Budget",
            Self::OtherRole => "OtherRole",
            Self::Idle => "Idle",
            Self::StoredWork => "StoredWork",
            Self::Placement => "Placement",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    MaxReplicas,
    Budget,
    /// This many replicas find no GPU.
    Unschedulable(u32),
    /// This many replicas fail to start, or are far overdue.
    NotStarting(u32),
}

/// What one replica is taken to do. Capacity is unknown until traffic has been seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaEstimate {
    pub concurrency: Option<Sourced<f64>>,
    pub max_requests_per_second: Option<Sourced<f64>>,
    pub startup_time: Sourced<SignedDuration>,
    /// The phases of the start-up that the measured time stands on.
    pub startup_phases: Option<Startup>,
}
