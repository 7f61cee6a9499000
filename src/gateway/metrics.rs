//! The metrics that the gateway adds to the proxy's.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::proxy::Gate;

type Level = Gauge<f64, AtomicU64>;
type Counters = Family<Vec<(&'static str, String)>, Counter>;

#[derive(Clone, Default)]
pub(super) struct TenantFamilies {
    requests: Counters,
    tokens: Counters,
}

/// One tenant's series, each looked up once.
#[derive(Clone)]
pub(super) struct TenantMetrics {
    pub live: Counter,
    pub stored: Counter,
    pub cached: Counter,
    pub limited: Counter,
    /// Input and output. Of each, those that the engine reported and those that were estimated.
    pub tokens: [[Counter; 2]; 2],
}

impl TenantFamilies {
    pub fn of(&self, tenant: &str) -> TenantMetrics {
        let series = |family: &Counters, labels: &[(&'static str, &str)]| {
            let labels = [("tenant", tenant)].into_iter().chain(labels.iter().copied());
            family.get_or_create_owned(&labels.map(|(name, value)| (name, value.to_owned())).collect())
        };
        let [live, stored, cached, limited] =
            ["live", "stored", "cached", "limited"].map(|outcome| series(&self.requests, &[("outcome", outcome)]));
        let tokens = ["input", "output"].map(|kind| {
            ["reported", "estimated"].map(|source| series(&self.tokens, &[("kind", kind), ("source", source)]))
        });
        TenantMetrics { live, stored, cached, limited, tokens }
    }
}

/// The first three describe the store, and are the same on every gateway.
#[derive(Default)]
pub(super) struct StoreMetrics {
    pub backlog: Level,
    pub due: Level,
    pub due_seconds: Level,
    pub service_seconds: Level,
    pub available: Level,
    pub recalled: Counter,
    pub expired: Counter,
    running: Level,
}

pub(super) struct Metrics {
    registry: Registry,
    replicas: Family<[(&'static str, &'static str); 1], Level>,
    pub tenants: TenantFamilies,
    pub store: StoreMetrics,
}

impl Metrics {
    pub fn new(has_store: bool) -> Self {
        let (replicas, tenants, store) = (Family::default(), TenantFamilies::default(), StoreMetrics::default());
        let mut registry = Registry::with_prefix("foresail_gateway");
        registry.register("replicas", "Replicas that it knows of", replicas.clone());
        registry.register("tenant_requests", "Requests of each tenant", tenants.requests.clone());
        registry.register("tenant_tokens", "Tokens that each tenant has used", tenants.tokens.clone());
        if has_store {
            for (name, help, gauge) in [
                ("stored_requests", "Stored requests that have no answer yet", &store.backlog),
                ("stored_due_requests", "Those that are due by the deadline that is hardest to meet", &store.due),
                ("stored_due_seconds", "The time until that deadline", &store.due_seconds),
                ("stored_service_seconds", "What a stored request has lately taken here, or 0", &store.service_seconds),
                ("stored_running", "Stored requests at a replica", &store.running),
                ("store_available", "1 while work can be stored", &store.available),
            ] {
                registry.register(name, help, gauge.clone());
            }
            registry.register("stored_recalled", "Stored requests that gave way to live ones", store.recalled.clone());
            registry.register("stored_expired", "Stored requests that missed their deadline", store.expired.clone());
        }
        Self { registry, replicas, tenants, store }
    }

    pub fn read(&self, gate: &Gate) -> &Registry {
        let counts = gate.replicas();
        for (state, count) in
            [("serving", counts.serving), ("set_aside", counts.set_aside), ("leaving", counts.leaving)]
        {
            self.replicas.get_or_create(&[("state", state)]).set(count as f64);
        }
        self.store.running.set(counts.loans as f64);
        &self.registry
    }
}
