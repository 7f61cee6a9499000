//! The loop that `serve` runs, and the handle through which requests read its results from memory.

mod actuation;
mod announce;
mod budget_status;
mod conditions;
mod departures;
mod entry;
mod fitter;
mod forecast_sources;
mod hardware;
mod history;
mod holding;
mod lateness;
mod models;
mod news;
mod pool;
mod publish;
mod roster;
mod service;
mod sharing;
mod status;
mod summary;
#[cfg(test)]
mod tests;
mod tick;
mod view;
mod work;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use arc_swap::ArcSwap;
pub use conditions::{FIRST_POD, FORECAST_READY, METRICS_AVAILABLE, READY, is_fault};
pub use entry::FIRST_SCRAPES;
pub use fitter::Fitter;
pub use hardware::PoolHardware;
pub use history::Lineage;
pub use lateness::StatedLateness;
pub use pool::find_replicas;
pub use status::describe;
pub use tick::Controller;
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
pub use view::{ChartPoint, ScalerView};

use crate::{
    cluster::{BudgetObject, Key, Leadership, NodeSigns, ScalerObject, Store},
    spec::Mode,
};

/// The operator's choices.
#[derive(Clone, Debug)]
pub struct Options {
    /// This replica's name in the Lease.
    pub identity: String,
    pub interval: Duration,
    /// How far behind the present Prometheus is queried.
    pub query_delay: Duration,
    pub allow_own_queries: bool,
    /// Whether to say which pods go in a scale-down.
    pub steer_scale_down: bool,
    pub fitter: Fitter,
    pub node_signs: NodeSigns,
}

/// This replica's results of one tick.
#[derive(Default)]
pub struct Snapshot {
    /// A view of each role that has one.
    pub scalers: BTreeMap<Key, Vec<Arc<ScalerView>>>,
    pub completed: Option<Instant>,
    pub tick_took: Duration,
    pub fits_waiting: usize,
}

impl Snapshot {
    /// Of one of a scaler's parts. Of a whole scaler with roles, that of its first role.
    pub fn view(&self, scaler: &ScalerObject) -> Option<&Arc<ScalerView>> {
        let role = scaler.settings.as_ref().ok()?.of_each_role().next()?.role_name();
        self.scalers.get(&scaler.key)?.iter().find(|view| view.settings.role_name() == role)
    }
}

#[derive(Debug, Default)]
pub struct Counters {
    pub ticks: AtomicU64,
    pub fits: AtomicU64,
    pub failed_history_reads: AtomicU64,
    pub failed_writes: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub desired: u32,
    /// What an HPA is told.
    pub published: u32,
}

/// An HPA that gets one of these holds its workload's size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoAnswer {
    #[error("there is no PredictiveScaler {0}")]
    NoScaler(Key),
    #[error("PredictiveScaler {0} has no pool {1:?}")]
    NoPool(Key, String),
    #[error("PredictiveScaler {0} has no role {1:?}")]
    NoRole(Key, String),
    #[error("PredictiveScaler {0} is in Shadow mode")]
    Shadow(Key),
    #[error("PredictiveScaler {0} has no decision: {1}")]
    Undecided(Key, String),
    #[error("no Foresail replica has renewed the Lease lately, so the decision may be stale")]
    Stale,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RetrainRefused {
    #[error("there is no working PredictiveScaler {0}")]
    NoScaler(Key),
    #[error("this replica does not hold the Lease; call again, or call {}", .0.as_deref().unwrap_or("its holder"))]
    NotHolder(Option<String>),
    #[error("too many retraining requests are waiting")]
    Busy,
}

#[derive(Clone)]
pub struct Control {
    scalers: Store<ScalerObject>,
    budgets: Store<BudgetObject>,
    leadership: watch::Receiver<Leadership>,
    snapshot: Arc<ArcSwap<Snapshot>>,
    retrain: mpsc::Sender<Key>,
    pub counters: Arc<Counters>,
}

impl Control {
    /// The count for one role and one pool, or the sum of all. It comes from the watched status, on the holder too,
    /// so that every replica gives the same one.
    pub fn answer(&self, key: &Key, role: Option<&str>, pool: Option<&str>) -> Result<Answer, NoAnswer> {
        let scaler = self.scaler(key).ok_or_else(|| NoAnswer::NoScaler(key.clone()))?;
        let undecided = |why: String| NoAnswer::Undecided(key.clone(), why);
        let settings = scaler.settings.as_ref().map_err(|error| undecided(error.to_string()))?;
        let ready = scaler.status.condition(READY);
        // A count that was worked out for a simulated fleet must not outlive Shadow mode.
        if settings.mode == Mode::Shadow || ready.is_some_and(|ready| ready.reason == conditions::SHADOW) {
            return Err(NoAnswer::Shadow(key.clone()));
        }
        let mut statuses = Vec::new();
        for own in settings.of_each_role().filter(|own| role.is_none() || own.role_name() == role) {
            let decided = scaler.status_of(own).filter(|status| status.decision.is_some());
            statuses.push(
                decided
                    .ok_or_else(|| undecided(ready.map_or("it is new".to_owned(), |ready| ready.message.clone())))?,
            );
        }
        if statuses.is_empty() {
            return Err(NoAnswer::NoRole(key.clone(), role.unwrap_or_default().to_owned()));
        }
        if !self.leadership().is_fresh() {
            return Err(NoAnswer::Stale);
        }
        let pools = statuses
            .iter()
            .flat_map(|status| &status.pools)
            .filter(|status| pool.is_none_or(|name| status.name == name));
        pools
            .map(|pool| Answer { desired: pool.desired_replicas, published: pool.published_replicas })
            .reduce(|a, b| Answer { desired: a.desired + b.desired, published: a.published + b.published })
            .ok_or_else(|| NoAnswer::NoPool(key.clone(), pool.unwrap_or_default().to_owned()))
    }

    /// The object as last watched, with the status that the Lease holder wrote.
    pub fn scaler(&self, key: &Key) -> Option<Arc<ScalerObject>> {
        self.scalers.get(key)
    }

    pub fn scalers(&self) -> Vec<Arc<ScalerObject>> {
        self.scalers.all()
    }

    pub fn budgets(&self) -> Vec<Arc<BudgetObject>> {
        self.budgets.all()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.borrow().clone()
    }

    /// Only the holder's model decides, so only the holder takes the request.
    pub fn request_retrain(&self, key: &Key) -> Result<(), RetrainRefused> {
        let leadership = self.leadership();
        if self.snapshot().scalers.get(key).is_none_or(Vec::is_empty) {
            Err(RetrainRefused::NoScaler(key.clone()))
        } else if leadership.is_held() {
            self.retrain.try_send(key.clone()).map_err(|_| RetrainRefused::Busy)
        } else {
            Err(RetrainRefused::NotHolder(leadership.holder))
        }
    }
}
