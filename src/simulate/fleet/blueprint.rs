//! What a simulated fleet is really like, which a rule may or may not be told.

use jiff::SignedDuration;

use super::{Balancer, Engine, Lengths, Load, SpotSupply, StartupTimes, StoredLoad, Stretch};
use crate::{
    admission::ByClass,
    spec::{DeclaredReplica, Objective, Pool, RoleKind, RouterKind, Settings},
};

const USUAL_CONCURRENCY: u32 = 16;
const USUAL_REQUESTS_PER_SECOND: f64 = 1.6;
const USUAL_STARTUP: SignedDuration = SignedDuration::from_mins(5);
const LEAST_PATIENCE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Blueprint {
    /// In the order of the scaler's. Never empty.
    pub pools: Vec<PoolBlueprint>,
    /// One, over all the pools.
    pub balancer: Balancer,
    pub lengths: Lengths,
    /// What requests are judged by.
    pub objective: Objective,
    /// A client that is still queued after this long gives up, and counts as late.
    pub patience: SignedDuration,
    /// The age of what a rule reads from Prometheus.
    pub scrape_delay: SignedDuration,
    /// The dead band of the cluster's HPAs. Zero stands for a cluster that lets it be switched off.
    pub hpa_tolerance: f64,
    /// Puts the sidecar in front of each replica, with requests of each class in this ratio.
    pub sidecar: Option<ByClass<f64>>,
    /// It needs the gateway.
    pub stored_load: Option<StoredLoad>,
    /// Set in one role's.
    pub role: Option<RoleKind>,
    /// What the cache of one token of a prompt takes from Prefill to Decode.
    pub transfer_seconds_per_token: f64,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolBlueprint {
    pub engine: Engine,
    pub startup: StartupTimes,
    /// `None` for capacity that is never taken back.
    pub spot: Option<SpotSupply>,
}

/// Truths that overrule what the scaler states. They describe its first pool, and the others keep their stated ratios
/// to that one.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub replica: DeclaredReplica,
    /// In place of a generic engine. Its speed stands unless `replica` gives a capacity.
    pub engine: Option<Engine>,
    pub lengths: Lengths,
}

impl Blueprint {
    /// 256 kB, as a model of 32 billion parameters keeps, at 200 Gbit/s.
    pub const USUAL_TRANSFER: f64 = 1e-5;

    /// What the scaler states about its replicas is taken as true, unless it is overridden.
    pub fn new(settings: &Settings, overrides: &Overrides) -> Self {
        let is_held = settings.router().is_some_and(|router| router.kind != RouterKind::Istio);
        Self {
            pools: settings.pools.iter().map(|pool| PoolBlueprint::new(pool, settings, overrides)).collect(),
            balancer: if is_held { Balancer::Gateway } else { Balancer::default() },
            lengths: overrides.lengths.clone(),
            objective: settings.objective,
            patience: LEAST_PATIENCE.max(settings.objective.longest_wait() * 2),
            scrape_delay: SignedDuration::from_secs(15),
            hpa_tolerance: 0.1,
            sidecar: None,
            stored_load: None,
            role: None,
            transfer_seconds_per_token: Self::USUAL_TRANSFER,
            seed: 0,
        }
    }

    pub fn described_by(settings: &Settings) -> Self {
        Self::new(settings, &Overrides::default())
    }

    /// The part of a service's that is one role. `settings` are that role's, and its pools start at `first_pool`.
    pub fn of_role(&self, settings: &Settings, first_pool: usize) -> Self {
        let lengths = self.lengths.times(Stretch::seen_by(settings.kind()));
        let own = |(pool, whole): (&Pool, &PoolBlueprint)| {
            let mut engine = whole.engine;
            if settings.kind() == Some(RoleKind::Decode) {
                (engine.per_prompt_token, engine.prefill_tokens) = (0.0, u32::MAX);
            }
            // A rate that a role states is for its own part of each request.
            if pool.replica.max_requests_per_second.is_some() {
                engine =
                    engine.times_as_fast(whole.engine.capacity(self.lengths.mean()) / engine.capacity(lengths.mean()));
            }
            PoolBlueprint { engine, ..whole.clone() }
        };
        Self {
            pools: settings.pools.iter().zip(&self.pools[first_pool..]).map(own).collect(),
            objective: settings.objective,
            role: settings.kind(),
            seed: self.seed.wrapping_add((first_pool as u64) << 32),
            lengths,
            ..self.clone()
        }
    }

    /// The engine in whose replicas sizes are told: the first pool's.
    pub fn engine(&self) -> &Engine {
        &self.pools[0].engine
    }

    /// What one such replica completes when full, with requests of the usual length.
    pub fn capacity(&self) -> f64 {
        self.engine().capacity(self.lengths.mean())
    }

    /// How many such replicas the load keeps full.
    pub fn replicas_filled_by(&self, load: Load) -> f64 {
        load.rate / self.engine().capacity(load.length.unwrap_or(self.lengths.mean()))
    }
}

impl PoolBlueprint {
    fn new(pool: &Pool, settings: &Settings, overrides: &Overrides) -> Self {
        // `stated` reads one figure of a replica. A pool that states none is like the first that does.
        let resolve = |stated: fn(&DeclaredReplica) -> Option<f64>, of_engine: Option<f64>, usual: f64| {
            let first = settings.pools.iter().find_map(|pool| stated(&pool.replica)).unwrap_or(usual);
            let own = stated(&pool.replica).unwrap_or(first);
            match stated(&overrides.replica).or(of_engine) {
                Some(truth) if first > 0.0 => truth * own / first,
                truth => truth.unwrap_or(own),
            }
        };
        let length = overrides.lengths.mean();
        let slots = resolve(
            |replica| replica.concurrency.map(f64::from),
            overrides.engine.map(|engine| engine.max_requests.into()),
            USUAL_CONCURRENCY.into(),
        );
        let max_requests = (slots.round() as u32).max(1);
        let capacity = resolve(
            |replica| replica.max_requests_per_second,
            overrides.engine.map(|engine| engine.capacity(length)),
            USUAL_REQUESTS_PER_SECOND,
        );
        let startup = resolve(|replica| Some(replica.startup_time?.as_secs_f64()), None, USUAL_STARTUP.as_secs_f64());

        let shape = overrides.engine.map(|engine| Engine { max_requests, ..engine });
        let engine = match shape {
            Some(shape) => shape.times_as_fast(capacity / shape.capacity(length)),
            None => Engine::generic(max_requests, capacity, length),
        };
        Self { engine, startup: StartupTimes::with_mean(SignedDuration::from_secs_f64(startup)), spot: None }
    }
}
