//! Puts the terms together.

use jiff::Timestamp;

use super::{
    Budget, Calibration, Outlook, Reach, Service, calibration::usual_price, descent::Descent, drain::Drain,
    outlook::Lookout, sizing::Risks, tiered::Tiers,
};
use crate::spec::{QueueRule, Settings};

/// Whatever the price, no margin reaches further than this above the highest demand seen or expected.
const BEYOND_THE_RECORD: f64 = 1.2;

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

impl Situation<'_> {
    /// Whether a request that arrives now will wait longer than the objective allows.
    pub(super) fn is_queueing(&self) -> bool {
        self.traffic.waiting.zip(self.service).is_some_and(|(waiting, service)| {
            waiting >= 1.0 && waiting > f64::from(self.ready) * service.requests_per_second * service.wait_seconds
        })
    }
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
    /// `None` until a fit has had some history to replay.
    pub calibration: Option<Calibration>,
    pub budget: Budget,
    drain: Drain,
    tiers: Tiers,
    descent: Descent,
    lookout: Lookout,
}

impl Planner {
    pub fn plan(&mut self, now: &Situation, settings: &Settings) -> Plan {
        if now.trusted {
            self.steer(now);
            self.descent.watch(now);
            if let Some(highest) = self.calibration.as_mut().and_then(|it| it.highest_rate.as_mut()) {
                *highest = highest.max(now.traffic.arrivals.unwrap_or(0.0));
            }
        }
        let forecast = self.forecast_term(now);
        let queue = self.queue_term(now, settings);
        let terms = [queue.map(|it| (it.replicas, Basis::Queue)), forecast.map(|it| (it.replicas, Basis::Forecast))];
        let largest = terms.into_iter().flatten().max_by_key(|term| term.0);

        let (replicas, basis) = match largest {
            Some((needed, basis)) if now.trusted => {
                let floor = self.descent.floor(now, needed, &settings.queue_rule);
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
        self.descent = Descent::default();
        self.descent.hold_until = hold_until;
    }

    pub fn hold(&mut self, until: Timestamp) {
        self.descent.hold(until);
    }

    pub fn calibrate(&mut self, new: Calibration) {
        self.lookout.adopt(new.usual_spread);
        self.calibration = Some(self.calibration.map_or(new, |old| old.followed_by(new)));
    }

    /// The margin and the budget that were kept for one objective say nothing of another.
    pub fn forget_objective(&mut self) {
        (self.calibration, self.budget) = (None, Budget::default());
    }

    fn steer(&mut self, now: &Situation) {
        let Some(rate) = now.traffic.arrivals.filter(|_| !now.overruled) else { return };
        let by_queue = now.traffic.waiting.and(now.service).map(|_| if now.is_queueing() { rate } else { 0.0 });
        if let Some(late) = now.traffic.late.or(by_queue) {
            self.budget.record(rate, late, now.elapsed, now.attainment);
        }
    }

    fn forecast_term(&mut self, now: &Situation) -> Option<ForecastTerm> {
        let calm = now.trusted && !self.descent.is_wary();
        let (peak, service) = (self.lookout.peak(now.outlook?, now.at, now.reach, calm)?, now.service?);
        let price = self.calibration.map_or(usual_price(now.attainment), |calibration| calibration.price);
        let replicas = Risks::new(peak.demand, &service).choose(self.budget.steer(price, now.attainment), now.size);
        let expected_rate = peak.demand.expected_rate();
        let ceiling = self.calibration.and_then(|it| it.highest_rate).map_or(u32::MAX, |highest| {
            service.replicas_for(BEYOND_THE_RECORD * highest.max(expected_rate), 1.0 - now.attainment)
        });
        let replicas = replicas.min(ceiling);
        let planned_rate = service.safe_rate(replicas.into(), 1.0 - now.attainment).max(expected_rate);
        Some(ForecastTerm { replicas, expected_rate, planned_rate, peak_at: peak.at })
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
}
