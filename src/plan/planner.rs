//! Puts the terms together.

use jiff::{SignedDuration, Timestamp};

use super::{
    Budget, Calibration, Outlook, Reach, Service, calibration::KEEP_FACTOR, descent::Descent, drain::Drain,
    sizing::Risks, tiered::Tiers,
};
use crate::spec::{QueueRule, Settings};

/// A planner that has just started, or has just got its readings back, lets nothing go for this long.
const SETTLING: SignedDuration = SignedDuration::from_mins(2);

/// What was read of the whole service, once checked. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub arrivals: Option<f64>,
    pub late: Option<f64>,
    pub waiting: Option<f64>,
    pub running: Option<f64>,
}

/// Everything that one plan is made from.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub at: Timestamp,
    /// The seconds that the reading stands for.
    pub elapsed: f64,
    pub traffic: Traffic,
    /// The reading is fresh and complete, so it may shrink the fleet and be learned from.
    pub trusted: bool,
    /// The fleet is not the one that was planned, so lateness says nothing about the margin.
    pub overruled: bool,
    pub ready: u32,
    /// The replicas last asked for.
    pub size: u32,
    pub service: Option<Service>,
    /// May be known where the rest of the service is not.
    pub concurrency: Option<f64>,
    pub attainment: f64,
    pub reach: Reach,
    pub outlook: Option<&'a Outlook>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub replicas: u32,
    pub basis: Basis,
    pub forecast: Option<ForecastTerm>,
    pub queue: Option<QueueTerm>,
}

impl Plan {
    /// The larger term, without any replicas that are only being kept.
    pub fn needed(&self) -> u32 {
        self.forecast.map(|term| term.replicas).max(self.queue.map(|term| term.replicas)).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Forecast,
    Queue,
    Delay,
    NoData,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForecastTerm {
    pub replicas: u32,
    /// The median forecast at its peak within the lead, in requests a second.
    pub expected_rate: f64,
    /// The rate that the replicas are sized for: the above plus the margin.
    pub planned_rate: f64,
    pub peak_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueueTerm {
    pub replicas: u32,
    pub arrivals_per_second: Option<f64>,
    pub waiting: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Planner {
    /// `None` until a fit has had enough history to replay.
    pub calibration: Option<Calibration>,
    pub budget: Budget,
    drain: Drain,
    tiers: Tiers,
    descent: Descent,
    last_trusted: Option<Timestamp>,
}

impl Planner {
    pub fn plan(&mut self, now: &Situation, settings: &Settings) -> Plan {
        self.steer(now);
        let forecast = self.forecast_term(now);
        let queue = self.queue_term(now, settings);
        let terms = [queue.map(|it| (it.replicas, Basis::Queue)), forecast.map(|it| (it.replicas, Basis::Forecast))];
        let largest = terms.into_iter().flatten().max_by_key(|term| term.0);

        let (replicas, basis) = match largest {
            Some((needed, basis)) if now.trusted => {
                let floor = self.floor(now, needed, &settings.queue_rule);
                if needed >= floor { (needed, basis) } else { (floor, Basis::Delay) }
            }
            Some((needed, basis)) if needed > now.size => (needed, basis),
            _ => (now.size, Basis::NoData),
        };
        Plan { replicas, basis, forecast, queue }
    }

    /// Whether more is arriving than the reading counts.
    pub fn demand_is_hidden(&self, now: Timestamp) -> bool {
        self.drain.hides_demand(now)
    }

    /// No replica is let go before this.
    pub fn hold_until(&self) -> Option<Timestamp> {
        self.descent.hold_until
    }

    /// Takes over another planner's fleet, which then shrinks only gradually until the plan is reached.
    pub fn take_over(&mut self, hold_until: Option<Timestamp>) {
        self.descent.hold_until = hold_until;
        self.last_trusted = None;
    }

    /// The margin and the budget that were kept for one objective say nothing of another.
    pub fn forget_objective(&mut self) {
        (self.calibration, self.budget) = (None, Budget::default());
    }

    fn steer(&mut self, now: &Situation) {
        let Some(rate) = now.traffic.arrivals.filter(|_| now.trusted && !now.overruled) else { return };
        let by_queue = || {
            let (waiting, service) = (now.traffic.waiting?, now.service?);
            let tolerable = f64::from(now.ready) * service.requests_per_second * service.wait_seconds;
            Some(if waiting > tolerable { rate } else { 0.0 })
        };
        if let Some(late) = now.traffic.late.or_else(by_queue) {
            self.budget.record(rate, late, now.elapsed, now.attainment);
        }
    }

    fn forecast_term(&self, now: &Situation) -> Option<ForecastTerm> {
        let (peak, service) = (now.outlook?.peak(now.at, now.reach)?, now.service?);
        let calibration = self.calibration.unwrap_or(Calibration::assumed(now.attainment));
        let price = calibration.price * self.budget.price_factor();
        let risks = Risks::new(peak.demand, &service);
        let replicas = risks.best(price).max(now.size.min(risks.best(price * KEEP_FACTOR)));
        Some(ForecastTerm {
            replicas,
            expected_rate: peak.demand.p50,
            planned_rate: service.safe_rate(replicas.into(), 1.0 - now.attainment).max(peak.demand.p50),
            peak_at: peak.at,
        })
    }

    fn queue_term(&mut self, now: &Situation, settings: &Settings) -> Option<QueueTerm> {
        // Drain always runs: it notices hidden demand, and stands in until concurrency is known.
        let drain = self.drain.replicas(now);
        let replicas = match &settings.queue_rule {
            QueueRule::Drain => drain,
            QueueRule::Tiered(rule) => self.tiers.replicas(now, rule, settings.max_replicas).or(drain),
        }?;
        Some(QueueTerm { replicas, arrivals_per_second: now.traffic.arrivals, waiting: now.traffic.waiting })
    }

    fn floor(&mut self, now: &Situation, needed: u32, rule: &QueueRule) -> u32 {
        if self.last_trusted.replace(now.at).is_none_or(|last| now.at.duration_since(last).abs() > SETTLING * 3) {
            self.descent.hold(now.at + SETTLING);
            self.descent.wary = true;
        }
        self.descent.floor(now, needed, rule)
    }
}
