//! Peers that follow the present load.

use super::{Conditions, PeerSettings, WorkloadRule, is_tick, profile::Profile, recent::Recent, size_of};
use crate::{
    actuate::HpaLimits,
    measure::Observation,
    simulate::{Growth, Hpa, SimulatedFleet, fleet::SCRAPES_IN_WINDOW},
    units::Highest,
};

/// An HPA on running and waiting requests together, since waiting alone collapses once the queue has drained.
#[derive(Clone, Debug)]
pub(super) struct InFlight {
    requests: Recent,
    profile: Profile,
    hpa: Hpa,
    limits: HpaLimits,
    settings: PeerSettings,
}

impl InFlight {
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        Self {
            requests: Recent::new(SCRAPES_IN_WINDOW),
            profile: Profile::new(conditions),
            hpa: Hpa::new(conditions.blueprint.hpa_tolerance, settings.hold_seconds(), Growth::Default),
            limits: conditions.limits(),
            settings,
        }
    }
}

impl WorkloadRule for InFlight {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        if !is_tick(fleet) {
            return None;
        }
        self.profile.follow(scraped);
        let weight_of_waiting = if self.settings.damped { 0.1 } else { 1.0 };
        self.requests.push(scraped.traffic.running? + weight_of_waiting * scraped.traffic.waiting?);
        let metric = self.requests.mean() / (self.settings.target * self.profile.full_batch());
        Some(self.hpa.sync(fleet.second(), &[metric], size_of(&fleet.pools[0]), self.limits))
    }
}

/// KEDA with two triggers, whose thresholds suit requests of the usual length.
#[derive(Clone, Debug)]
pub(super) struct RateAndQueue {
    rate_per_replica: f64,
    waiting_per_replica: f64,
    hpa: Hpa,
    limits: HpaLimits,
}

impl RateAndQueue {
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        let blueprint = conditions.blueprint;
        let batches_waiting = if settings.damped { 8.0 } else { 2.0 };
        Self {
            rate_per_replica: settings.target * blueprint.capacity(),
            waiting_per_replica: batches_waiting * blueprint.engine().full_batch(blueprint.lengths.mean()),
            hpa: Hpa::new(blueprint.hpa_tolerance, settings.hold_seconds(), Growth::Default),
            limits: conditions.limits(),
        }
    }
}

impl WorkloadRule for RateAndQueue {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        if !is_tick(fleet) {
            return None;
        }
        let metrics = [
            scraped.traffic.arrivals_per_second? / self.rate_per_replica,
            scraped.traffic.waiting? / self.waiting_per_replica,
        ];
        Some(self.hpa.sync(fleet.second(), &metrics, size_of(&fleet.pools[0]), self.limits))
    }
}

/// Prices arrivals and the backlog by their tokens, at the engine's true costs. It sets the count itself.
#[derive(Clone, Debug)]
pub(super) struct TokenLoad {
    profile: Profile,
    hold: Highest<u32>,
    limits: HpaLimits,
    settings: PeerSettings,
}

impl TokenLoad {
    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        Self { profile: Profile::new(conditions), hold: settings.hold(), limits: conditions.limits(), settings }
    }
}

impl WorkloadRule for TokenLoad {
    fn replicas(&mut self, scraped: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        if !is_tick(fleet) {
            return None;
        }
        self.profile.follow(scraped);
        let rate = scraped.traffic.arrivals_per_second? + self.settings.rate_to_clear(scraped.traffic.waiting?);
        let wanted = (rate / (self.settings.target * self.profile.capacity())).ceil() as u32;
        Some(self.hold.record(fleet.second().into(), wanted).clamp(self.limits.min_replicas, self.limits.max_replicas))
    }
}

#[derive(Clone, Copy, Debug)]
struct Panic {
    /// When the threshold was last met.
    renewed: u32,
    highest_want: u32,
}

/// Knative's pod autoscaler, on concurrency. It reads the replicas itself, so it has no scrape delay.
#[derive(Clone, Debug)]
pub(super) struct Knative {
    stable_window: Recent,
    panic_window: Recent,
    panic: Option<Panic>,
    delay: Highest<u32>,
    per_replica: f64,
    max_scale_up_rate: u32,
    limits: HpaLimits,
}

impl Knative {
    const PERIOD: u32 = 2;
    const STABLE_SECONDS: u32 = 60;
    const PANIC_SECONDS: usize = 6;

    pub fn new(conditions: Conditions, settings: PeerSettings) -> Self {
        let blueprint = conditions.blueprint;
        Self {
            stable_window: Recent::new(Self::STABLE_SECONDS as usize),
            panic_window: Recent::new(Self::PANIC_SECONDS),
            panic: None,
            delay: settings.hold(),
            max_scale_up_rate: if settings.damped { 2 } else { 1000 },
            per_replica: settings.target * blueprint.engine().full_batch(blueprint.lengths.mean()),
            limits: conditions.limits(),
        }
    }
}

impl WorkloadRule for Knative {
    fn replicas(&mut self, _: &Observation, fleet: &SimulatedFleet) -> Option<u32> {
        let (second, in_flight) = (fleet.second(), (fleet.running() + fleet.waiting()) as f64);
        self.stable_window.push(in_flight);
        self.panic_window.push(in_flight);
        if second < Self::STABLE_SECONDS || !second.is_multiple_of(Self::PERIOD) {
            return None;
        }
        let ready = fleet.ready().max(1);
        let replicas_for = |window: &Recent| (window.mean() / self.per_replica).ceil() as u32;
        let mut want = replicas_for(&self.stable_window).max(ready / 2);
        let panic_want = replicas_for(&self.panic_window);
        if panic_want >= 2 * ready {
            self.panic.get_or_insert(Panic { renewed: second, highest_want: 0 }).renewed = second;
        }
        self.panic.take_if(|panic| second - panic.renewed > Self::STABLE_SECONDS);
        if let Some(panic) = &mut self.panic {
            panic.highest_want = panic.highest_want.max(want).max(panic_want);
            want = panic.highest_want;
        }
        let want = want.min(self.max_scale_up_rate * ready);
        Some(self.delay.record(second.into(), want).clamp(self.limits.min_replicas, self.limits.max_replicas))
    }
}
