//! Puts the terms together.

use jiff::{SignedDuration, Timestamp};

use super::{
    Basis, Calibration, ErrorBudget, ForecastTerm, Hold, Plan, Prospect, QueueTerm, Situation, Supply,
    budget::aim,
    calibration::Terms,
    idle::Idleness,
    outlook::{Estimate, Smoother, Target},
    queue::QueueRule,
    scale_down::ScaleDownDelay,
    sizing::{Risk, choose},
    stored::StoredWorkRule,
    supply::first_from,
    tiered::TieredRule,
    whole_units,
};
use crate::{
    measure::Savings,
    spec::{self, Settings},
    tuning,
    units::Work,
};

#[derive(Clone, Debug, Default)]
pub struct Planner {
    pub calibration: Calibration,
    pub budget: ErrorBudget,
    savings: Savings,
    queue: QueueRule,
    tiered: TieredRule,
    delay: ScaleDownDelay,
    smoother: Smoother,
    idleness: Idleness,
    stored: StoredWorkRule,
}

impl Planner {
    pub fn plan(&mut self, now: &Situation, settings: &Settings) -> Plan {
        self.budget.record(now);
        if now.is_complete {
            self.savings = self.budget.savings(now);
            self.delay.watch(now);
        }
        let target = self.target(now);
        let price = self.price(now);
        let queue = self.queue_term(now, settings, target.is_some());
        let forecast = target.zip(now.supply).map(|(target, supply)| self.forecast_term(now, &supply, &target, price));

        let for_queue = queue.map(|term| (term.size, Basis::Queue));
        let for_forecast = forecast.map(|term| (term.size, Basis::Forecast));
        let largest = [for_queue, for_forecast].into_iter().flatten().max_by_key(|(units, _)| *units);
        let (floor, held) = match largest {
            Some((needed, _)) if now.is_complete => {
                let (floor, why) = self.delay.floor(now, needed, &settings.queue_rule);
                (floor, Basis::Held(why))
            }
            _ => (now.size, Basis::NoData),
        };
        let (units, basis) = match largest {
            Some((needed, basis)) if needed > floor || needed == floor && now.is_complete => (needed, basis),
            _ => (floor, held),
        };
        let is_loading = self.delay.hold.is_some_and(|(until, why)| why == Hold::Loading && now.at < until);
        let at_rest =
            (settings.min_replicas == 0).then(|| self.idleness.basis(now, settings, target.as_ref(), is_loading));
        let (units, basis) = match at_rest {
            Some(Basis::Idle) => (0, Basis::Idle),
            Some(why) if units == 0 || units == 1 && why == Basis::Held(Hold::IdleTime) => (1, why),
            _ => (units, basis),
        };
        let expected = self.queue.load().unwrap_or_default().max(target.map_or(Work::ZERO, |target| target.peak));

        let risk =
            target.zip(now.supply.as_ref()).map(|(target, supply)| Risk::new(supply, target.to_keep, target.peak));
        let backlog =
            now.supply.zip(now.traffic.waiting).map(|(supply, waiting)| supply.request * waiting / tuning::DRAIN_TIME);
        let load = self.queue.load().map(|load| load + backlog.unwrap_or_default());
        Plan {
            units,
            basis,
            for_stored_work: self.stored.units(now, units.max(settings.min_replicas), expected),
            needed: largest.filter(|_| basis != Basis::Idle).map_or(0, |(needed, _)| needed),
            forecast,
            queue,
            prospect: self.prospect(now, target.filter(|_| basis != Basis::Idle), price),
            price: price.zip(risk).map(|(price, risk)| price * risk.weight),
            load,
        }
    }

    /// Whether more is arriving than the reading counts.
    pub fn hides_demand(&self) -> bool {
        self.queue.hides_demand()
    }

    pub fn savings(&self) -> Savings {
        self.savings
    }

    /// No replica is let go before this.
    pub fn hold_until(&self) -> Option<Timestamp> {
        self.delay.hold.map(|(until, _)| until)
    }

    pub fn hold(&mut self, until: Timestamp, why: Hold) {
        self.delay.hold(until, why);
    }

    /// Takes over another planner's fleet, which then shrinks only gradually until the plan is reached.
    pub fn take_over(&mut self, hold_until: Option<Timestamp>) {
        (self.delay, self.idleness) = Default::default();
        self.delay.hold = hold_until.map(|until| (until, Hold::Start));
    }

    /// Takes a new model's record. The price holds until that has been replayed.
    pub fn calibrate(&mut self, mut calibration: Calibration) {
        self.smoother.usual = calibration.usual;
        calibration.price = self.calibration.price;
        self.calibration = calibration;
    }

    fn target(&mut self, now: &Situation) -> Option<Target> {
        let outlook = now.outlook?;
        let target =
            self.smoother.target(outlook, now.at, now.lead_time, now.is_complete && self.delay.is_settled())?;
        self.calibration.open_minute(outlook.start, &target);
        Some(target)
    }

    /// The replay knows nothing of interruptions, so it is left what they do not spend.
    fn aim(now: &Situation) -> f64 {
        let whole = now.objective.stated().map(|(bound, _)| aim(now.objective, now.floor(bound))).fold(1.0, f64::min);
        (whole - now.late_by_interruptions).max(whole / 4.0)
    }

    fn price(&mut self, now: &Situation) -> Option<f64> {
        let terms = Terms { supply: now.supply.as_ref()?, lead_time: now.lead_time, aim: Self::aim(now) };
        Some(self.calibration.price(now.at, now.size, terms)? * self.budget.steering(now.objective))
    }

    fn forecast_term(
        &self,
        now: &Situation,
        supply: &Supply,
        target: &Target,
        price: Option<f64>,
    ) -> ForecastTerm<u32> {
        let units = self.units_for(now, supply, target, price).max(self.units_for_a_step(now, supply, target));
        let planned = supply.safe_load(units, now.objective.allowed_share()).max(target.peak);
        ForecastTerm {
            size: units,
            expected_rate: supply.rate(target.peak).0,
            planned_rate: supply.rate(planned).0,
            peak_at: target.peak_at,
        }
    }

    fn prospect(&self, now: &Situation, target: Option<Target>, price: Option<f64>) -> Option<Prospect> {
        let (notice, supply) = now.notice.zip(now.supply)?;
        let present = self.queue.load().or(now.load()).unwrap_or_default();
        let Some((target, outlook)) = target.zip(now.outlook) else {
            return Some(Prospect {
                units_soon: 0,
                units_in_horizon: 0,
                load: Estimate::new(present, present),
                supply,
            });
        };
        let after =
            |wait: Option<SignedDuration>| target.raised(outlook.rise(now.at, now.lead_time.ready_after(), wait));
        let [soon, in_horizon] = [Some(notice), None].map(after);
        let unforeseen = (present.0.sqrt() - soon.to_order.median_root).max(0.0);
        Some(Prospect {
            units_soon: self.forecast_term(now, &supply, &soon, price).size,
            units_in_horizon: self.forecast_term(now, &supply, &in_horizon, price).size,
            load: soon.to_order.raised(unforeseen),
            supply,
        })
    }

    fn units_for(&self, now: &Situation, supply: &Supply, target: &Target, price: Option<f64>) -> u32 {
        let to_order = Risk::new(supply, target.to_order, target.peak);
        let to_keep = Risk::new(supply, target.to_keep, target.peak);
        let wanted = if let Some(price) = price {
            choose(&to_order, &to_keep, now.size, price, now.lead_time)
        } else {
            // With no hours to trade against each other, each meets the objective by itself.
            let aim = (Self::aim(now) / self.budget.steering(now.objective)).min(0.4);
            first_from(to_order.least, |units| to_order.late_share(units) <= aim)
        };

        wanted.max(self.fewest_tried(now, supply, target)).min(self.most_of_use(now, supply, target))
    }

    /// A limit that no replica has met may lie just past the loads seen, and a replica let go takes minutes to get
    /// back. So the fleet shrinks into new ground by small steps, or by a large one when the budget could pay for the
    /// mistake. A budget in debt takes the same care with a known limit. A projected fleet breaks no ground, and would
    /// wait for ever.
    fn fewest_tried(&self, now: &Situation, supply: &Supply, target: &Target) -> u32 {
        let trusts_the_limit = supply.has_met_its_limit() && self.budget.debt(now.objective) <= 0.0;
        if self.savings.may_probe || now.is_projected || trusts_the_limit {
            0
        } else {
            whole_units(target.to_order.at_spreads(1.0) / supply.heaviest_tried()).min(now.size)
        }
    }

    /// A load that grows slowly finds an unknown limit at the cost of a few misses, but a step lands far past it. So a
    /// foretold step loads no replica more than has been borne, unless the budget could pay for the mistake.
    fn units_for_a_step(&self, now: &Situation, supply: &Supply, target: &Target) -> u32 {
        let present = now.outlook.and_then(|outlook| outlook.at(now.at));
        let is_a_step = present.is_some_and(|present| target.peak > present.median() * tuning::STEP);
        let is_in_doubt = supply.is_unproven && !self.savings.may_probe && !now.is_projected;
        let is_far_below_the_plan = |borne: &Work| *borne * tuning::FAR_PAST_SEEN < supply.heaviest_tried();
        let borne = supply.heaviest_borne().filter(is_far_below_the_plan);
        let Some(borne) = borne.filter(|_| is_a_step && is_in_doubt) else { return 0 };
        let p90_of_peak = Work((target.peak.0.sqrt() + target.to_order.spread()).powi(2));
        whole_units(p90_of_peak / (borne * supply.headroom)).min(one_for_each_request(now, supply))
    }

    /// Whatever the price.
    fn most_of_use(&self, now: &Situation, supply: &Supply, target: &Target) -> u32 {
        let likely = target.to_keep.at_spreads(1.0).max(target.peak);
        let highest = now.record.max(target.peak) * tuning::BEYOND_THE_RECORD;
        let mut most = supply.units_for(highest, now.objective.allowed_share());
        if let Some(lightest) = supply.lightest_seen() {
            // A curve that is flat where it has been seen may be a floor, so the fleet grows by trials.
            most = most.min(whole_units(likely / (lightest.min(supply.unit) * tuning::LIGHTER_THAN_SEEN)));
        }
        let probable_unit = supply.unit * supply.headroom;
        if supply.is_unproven && !supply.has_seen_misses() && self.budget.debt(now.objective) <= 0.0 {
            // Lateness is predicted from a limit that nobody has met, so only what keeps out of new ground is ordered.
            most = most.min(now.size.max(whole_units(likely / (supply.heaviest_tried() * supply.headroom))));
        }
        most.max(whole_units(target.peak / probable_unit)).min(one_for_each_request(now, supply))
    }

    fn queue_term(&mut self, now: &Situation, settings: &Settings, has_forecast: bool) -> Option<QueueTerm<u32>> {
        // The default rule always runs: it notices hidden demand, and stands in until concurrency is known.
        let draining = self.queue.units(now);
        let by_tiers = match &settings.queue_rule {
            spec::QueueRule::Tiered(rule) => self.tiered.units(now, rule, settings.max_replicas),
            spec::QueueRule::Drain => None,
        };
        let with_margin = || {
            let (supply, load) = (now.supply?, self.queue.load().filter(|_| !has_forecast)?);
            let load = now.load().map_or(load, |latest| latest.min(load));
            Some(self.units_for(now, &supply, &Target::steady(Estimate::new(load, load), now.at), None))
        };
        let most = now
            .supply
            .filter(|_| !self.queue.hides_demand())
            .map_or(u32::MAX, |supply| one_for_each_request(now, &supply));
        Some(QueueTerm {
            size: by_tiers.or_else(|| draining.map(|units| units.min(most)).max(with_margin()))?,
            arrivals_per_second: now.traffic.arrivals_per_second,
            waiting: now.traffic.waiting,
        })
    }
}

/// A fleet has no use for more replicas than it has ever had requests at once. Only long requests come near that.
fn one_for_each_request(now: &Situation, supply: &Supply) -> u32 {
    let in_history = supply.rate(now.record).0 * supply.service_seconds.max(tuning::RATE_WINDOW);
    let in_window = now.traffic.arrivals_per_second.unwrap_or(0.0) * tuning::RATE_WINDOW;
    let in_flight = now.traffic.running.map(|running| running + now.traffic.waiting.unwrap_or(0.0));
    let Some(in_flight) = in_flight else { return u32::MAX };
    whole_units(tuning::BEYOND_THE_RECORD * in_history.max(in_window).max(in_flight) / supply.replicas_per_unit).max(1)
}
