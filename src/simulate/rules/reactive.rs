//! Peers that follow the present load.

use std::collections::VecDeque;

use super::{Dials, Ground, Rule, scale};
use crate::{
    actuate::HpaLimits,
    measure::Observation,
    plan::{Planner, Reach, Situation, Traffic},
    simulate::{Fleet, Growth, Hpa, TICK_SECONDS, fleet::SCRAPES_IN_WINDOW, hpa::Highest},
    spec::{self, QueueRule, Settings},
};

/// The mean of the latest values.
#[derive(Clone, Debug)]
pub(super) struct Recent {
    values: VecDeque<f64>,
    most: usize,
}

impl Recent {
    pub fn new(most: usize) -> Self {
        Self { values: VecDeque::new(), most }
    }

    pub fn push(&mut self, value: f64) -> &Self {
        if self.values.len() == self.most {
            self.values.pop_front();
        }
        self.values.push_back(value);
        self
    }

    pub fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }
}

#[derive(Clone, Debug)]
enum Triggers {
    /// Running and waiting together, since waiting alone collapses once the queue has drained.
    InFlight(Recent),
    RateAndQueue,
}

/// An HPA on metrics from Prometheus, by way of an adapter or of KEDA.
#[derive(Clone, Debug)]
pub(super) struct OnMetrics {
    triggers: Triggers,
    hpa: Hpa,
    limits: HpaLimits,
    dials: Dials,
    concurrency: f64,
    capacity: f64,
}

impl OnMetrics {
    pub fn in_flight(ground: Ground, dials: Dials) -> Self {
        Self { triggers: Triggers::InFlight(Recent::new(SCRAPES_IN_WINDOW)), ..Self::rate_and_queue(ground, dials) }
    }

    pub fn rate_and_queue(ground: Ground, dials: Dials) -> Self {
        Self {
            triggers: Triggers::RateAndQueue,
            hpa: Hpa::new(ground.model.hpa_tolerance, dials.hold_seconds(), Growth::Default),
            limits: ground.limits(),
            dials,
            concurrency: ground.model.concurrency.into(),
            capacity: ground.model.max_requests_per_second,
        }
    }
}

impl Rule for OnMetrics {
    fn act(&mut self, scraped: &Observation, fleet: &Fleet) -> Option<u32> {
        if !fleet.second().is_multiple_of(TICK_SECONDS) {
            return None;
        }
        let metrics: &[f64] = match &mut self.triggers {
            Triggers::InFlight(recent) => {
                let in_flight =
                    scraped.traffic.running? + scraped.traffic.waiting? * if self.dials.damped { 0.1 } else { 1.0 };
                &[recent.push(in_flight).mean() / (self.dials.target * self.concurrency)]
            }
            Triggers::RateAndQueue => &[
                scraped.traffic.arrivals_per_second? / (self.dials.target * self.capacity),
                scraped.traffic.waiting? / (self.dials.queue_threshold() * self.concurrency),
            ],
        };
        Some(self.hpa.sync(fleet.second(), metrics, scale(fleet), self.limits))
    }
}

/// Knative's pod autoscaler, on concurrency. It reads the replicas itself, so it has no scrape delay.
#[derive(Clone, Debug)]
pub(super) struct Knative {
    stable: Recent,
    panic: Recent,
    /// When the threshold was last met, and the highest want since the panic began.
    panicking: Option<(u32, u32)>,
    delay: Highest,
    per_replica: f64,
    max_scale_up_rate: u32,
    limits: HpaLimits,
}

impl Knative {
    const PERIOD: u32 = 2;
    const STABLE_SECONDS: u32 = 60;
    const PANIC_SECONDS: usize = 6;

    pub fn new(ground: Ground, dials: Dials) -> Self {
        Self {
            stable: Recent::new(Self::STABLE_SECONDS as usize),
            panic: Recent::new(Self::PANIC_SECONDS),
            panicking: None,
            delay: Highest::within(dials.hold_seconds()),
            max_scale_up_rate: if dials.damped { 2 } else { 1000 },
            per_replica: dials.target * f64::from(ground.model.concurrency),
            limits: ground.limits(),
        }
    }
}

impl Rule for Knative {
    fn act(&mut self, _: &Observation, fleet: &Fleet) -> Option<u32> {
        let (second, in_flight) = (fleet.second(), (fleet.running() + fleet.waiting()) as f64);
        self.stable.push(in_flight);
        self.panic.push(in_flight);
        if second < Self::STABLE_SECONDS || !second.is_multiple_of(Self::PERIOD) {
            return None;
        }
        let ready = fleet.ready().max(1);
        let [stable, panic] =
            [&self.stable, &self.panic].map(|window| (window.mean() / self.per_replica).ceil() as u32);
        let mut want = stable.max(ready / 2);
        if panic >= 2 * ready {
            self.panicking = Some((second, self.panicking.map_or(0, |(_, highest)| highest)));
        }
        self.panicking.take_if(|(renewed, _)| second - *renewed > Self::STABLE_SECONDS);
        if let Some((_, highest)) = &mut self.panicking {
            *highest = want.max(panic).max(*highest);
            want = *highest;
        }
        let want = want.min(self.max_scale_up_rate * ready);
        Some(self.delay.with(second, want).clamp(self.limits.min_replicas, self.limits.max_replicas))
    }
}

/// `queueRule: Tiered` with no forecast beside it, and no HPA in its way.
#[derive(Clone, Debug)]
pub(super) struct Tiered {
    planner: Planner,
    settings: Settings,
    concurrency: f64,
    reach: Reach,
}

impl Tiered {
    pub fn new(ground: Ground, dials: Dials) -> Self {
        let keep_for = jiff::SignedDuration::from_mins(dials.hold_minutes.into());
        let rule = spec::Tiered { busy: dials.target, keep_for, ..spec::Tiered::default() };
        Self {
            planner: Planner::default(),
            settings: Settings { queue_rule: QueueRule::Tiered(rule), ..ground.settings.clone() },
            concurrency: ground.model.concurrency.into(),
            reach: Reach { startup: ground.model.startup_time, lead: ground.settings.lead },
        }
    }
}

impl Rule for Tiered {
    fn act(&mut self, scraped: &Observation, fleet: &Fleet) -> Option<u32> {
        if !fleet.second().is_multiple_of(TICK_SECONDS) {
            return None;
        }
        let now = Situation {
            at: scraped.at,
            elapsed: TICK_SECONDS.into(),
            traffic: Traffic {
                waiting: scraped.traffic.waiting,
                running: Some(scraped.traffic.running?),
                ..Traffic::default()
            },
            trusted: true,
            overruled: false,
            ready: fleet.ready(),
            size: fleet.asked(),
            service: None,
            concurrency: Some(self.concurrency),
            attainment: self.settings.objective.attainment,
            reach: self.reach,
            outlook: None,
        };
        let replicas = self.planner.plan(&now, &self.settings).replicas;
        Some(replicas.clamp(self.settings.min_replicas, self.settings.max_replicas))
    }
}
