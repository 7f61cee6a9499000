//! What would a scaler have done? The real core and its peers, each in a closed loop with one model of a fleet.

mod cluster;
mod fleet;
mod hpa;
mod rules;
mod scenario;
mod service;
mod simulation;
mod steering;
pub mod synthetic;

pub use cluster::{SimulatedCluster, Tenant};
pub use fleet::{
    Admissions, Balancer, Blueprint, Engine, Length, Lengths, Load, Market, MeanLength, Overrides, Pipeline,
    PoolBlueprint, SimulatedFleet, SimulatedPool, SpotSupply, StartupTimes, StoredLoad, Stretch, Totals,
};
pub use hpa::{Growth, Hpa};
pub use rules::{Conditions, Constant, Foresail, Peer, PeerSettings, Placement, Rule, SpotPeer, SpotStrategy};
pub use scenario::{Minute, Scenario, ScenarioError, WARM_UP_MINUTES};
pub use service::{Service, keep_first_pool};
pub use simulation::{MinuteRecord, Simulation, Tick};
pub use steering::Policy;

/// Between scrapes, between Foresail's decisions, and between an HPA's syncs.
pub const TICK_SECONDS: u32 = 15;
pub const TICKS_PER_MINUTE: usize = (60 / TICK_SECONDS) as usize;
