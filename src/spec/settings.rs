//! A scaler's settings once checked: defaults filled in, durations and zones parsed.

use std::{ops::Range, sync::Arc};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::{
    ConfigMapKey, Controls, Cron, HpaOwnership, Lead, Metrics, Mode, Objective, Pool, Role, Router, SpotLimits,
};

/// Built by [`Settings::new`], which checks every field.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Never empty. Where there are roles, those of each in turn.
    pub pools: Vec<Pool>,
    /// Each role's settings, in the order in which a request passes them. Empty for a service of one kind of replica.
    pub roles: Vec<Arc<Settings>>,
    /// Set in one role's settings.
    pub role: Option<Role>,
    pub spot: SpotLimits,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub mode: Mode,
    pub hpa: HpaOwnership,
    pub metrics: Metrics,
    pub objective: Objective,
    pub forecast: ForecastSettings,
    pub lead: Lead,
    pub model: Option<ConfigMapKey>,
    pub candidate: Option<ConfigMapKey>,
    pub external: Option<ConfigMapKey>,
    pub queue_rule: QueueRule,
    pub replica: DeclaredReplica,
    pub max_starting_replicas: Option<u32>,
    /// It matters only where `min_replicas` is 0.
    pub idle_time: SignedDuration,
    pub schedules: Vec<Schedule>,
    pub controls: Controls,
}

impl Settings {
    /// Whether Foresail is to keep an HPA of its own for each workload.
    pub fn manages_hpa(&self) -> bool {
        self.mode == Mode::Active && self.hpa == HpaOwnership::Managed
    }

    pub fn router(&self) -> Option<&Router> {
        self.metrics.router.as_ref()
    }

    /// False for a plain `scaleTargetRef`.
    pub fn has_pools(&self) -> bool {
        self.pools.iter().any(|pool| !pool.name.is_empty())
    }
}

/// Everything that a fit depends on besides the history itself.
#[derive(Clone, Debug, PartialEq)]
pub struct ForecastSettings {
    pub history: SignedDuration,
    pub horizon: SignedDuration,
    pub time_zone: TimeZone,
    pub exclusions: Vec<Range<Timestamp>>,
    /// In `time_zone`.
    pub holidays: Vec<jiff::civil::Date>,
    pub events: Vec<Event>,
}

impl ForecastSettings {
    /// With holidays it is up to a week more than `history`, so that each has an ordinary day to stand in for it.
    pub fn kept_history(&self) -> SignedDuration {
        const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
        if self.holidays.is_empty() { self.history } else { self.history.saturating_add(self.history.min(WEEK)) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub window: Range<Timestamp>,
    pub factor: f64,
}

impl Default for ForecastSettings {
    fn default() -> Self {
        Self::new(&super::ForecastFields::default()).expect("the default fields are valid")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueueRule {
    Drain,
    Tiered(Tiered),
}

/// See [`super::TieredFields`]. Percentages are fractions here.
#[derive(Clone, Debug, PartialEq)]
pub struct Tiered {
    pub busy: f64,
    pub busy_step: u32,
    pub queue_factor: f64,
    pub queue_step: u32,
    pub emergency_factor: f64,
    pub emergency_after: SignedDuration,
    pub max_growth: f64,
    pub keep_for: SignedDuration,
    pub max_shrink: f64,
}

impl Default for Tiered {
    fn default() -> Self {
        Self::new(&super::TieredFields::default()).expect("the default fields are valid")
    }
}

/// What the user stated about a replica. The rest is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeclaredReplica {
    pub concurrency: Option<u32>,
    pub max_requests_per_second: Option<f64>,
    pub startup_time: Option<SignedDuration>,
    pub gpus: Option<f64>,
    /// Which part of each request it works on, if not all.
    pub role: Option<super::RoleKind>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub name: String,
    pub min_replicas: u32,
    pub when: When,
}

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    Once(Range<Timestamp>),
    Recurring { cron: Cron, duration: SignedDuration },
}
