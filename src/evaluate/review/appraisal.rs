//! One type of GPU's part of the review: the advice, and what it would have cost on the days observed.

use jiff::{civil::Weekday, tz::TimeZone};

use super::{
    Alternative, Commitment, Curve, CurvePoint, HOURS_A_MONTH, Listing, LoadCurve, Outage, Outcome, PricesUsed,
    ReviewError, Terms,
    advice::{Adviser, DEMAND_MOVES, Purchase, least},
    fleet::GpuFleet,
    future::{Held, nodes_held},
    outage::Exposure,
    outlook::Outlook,
};
use crate::{
    spec::CapacityType::{OnDemand, Reserved, Spot},
    units::Gpus,
};

impl GpuFleet<'_> {
    /// `spent` is what its usage cost in a month. The outage is left to be filled in, since it looks at other regions.
    pub(super) fn appraise(&self, spent: f64) -> Result<(Commitment, Exposure), ReviewError> {
        let gpus = self.simultaneous(|_| true);
        let load = self.load(gpus.iter().map(|(_, gpus)| *gpus));
        let held = self.held();
        let existing_nodes = nodes_held(&held, 0.0);
        let spot_share_today = self.spot_share_today(&load, existing_nodes);
        let spot_share = self.options.spot_share.unwrap_or(spot_share_today);
        let prices = self.prices(spot_share.max(spot_share_today))?;
        let terms = self.terms(&prices, spot_share, existing_nodes);
        let outlook = Outlook::new(&gpus, &self.grid, self.stated_growth());
        let adviser = Adviser { fleet: self, outlook, held, terms, spot_share_today };

        let offers = self.terms_on_offer()?;
        let purchases: Vec<Purchase> = offers.iter().map(|offer| adviser.purchase(offer)).collect();
        let chosen = adviser.choose(&purchases);
        let (terms, reserved) = (chosen.terms, existing_nodes + chosen.add_nodes);
        let as_today = load.cost(existing_nodes, &Terms { spot_share: spot_share_today, ..terms });
        let (expected, break_even) = load.utilization_and_break_even(reserved.max(existing_nodes + 1), &terms);
        let by_term = |it: &Purchase| alternative(&it.offer.name, &load, load.cheapest(&it.terms), &it.terms);
        let commitment = Commitment {
            gpu_model: self.gpu_model.clone(),
            region: self.region.clone(),
            gpus_per_node: self.gpus_per_node(),
            listing: self.listing.map(Listing::to_string),
            price_per_gpu_hour: PricesUsed { reserved: chosen.offer.price, ..prices },
            max_spot_percent: spot_share * 100.0,
            existing_nodes,
            add_nodes: chosen.add_nodes,
            term: Some(chosen.offer.name.clone()).filter(|name| !name.is_empty()),
            quantile_reserved: load.covered_by(reserved),
            expected_utilization: expected,
            break_even_utilization: break_even,
            outcome: outcome(&load, reserved, &terms),
            terms: purchases.iter().filter(|_| purchases.len() > 1).map(by_term).collect(),
            scenarios: self.scenarios(&gpus, &load, reserved, &terms),
            curves: self.curves(&gpus, &terms),
            decision: adviser.decide(chosen, &purchases, spent, as_today / load.hours() * HOURS_A_MONTH),
            outage: Outage::default(),
        };
        let hour = adviser.outlook.hour(1.0, self.gpus_per_node());
        let growth = hour.used_of(u32::MAX) / (load.used_of(u32::MAX) / load.hours());
        Ok((commitment, Exposure { hour, terms, requests_per_hour: self.requests_per_hour().map(|it| it * growth) }))
    }

    fn held(&self) -> Vec<Held> {
        let now = self.grid.days_after_end(0.0);
        let days_until = |end| now.duration_until(end).as_secs_f64() / 86_400.0;
        let existing = self.existing().into_iter();
        existing.map(|it| Held { nodes: it.nodes, until: it.ends.map_or(f64::INFINITY, days_until) }).collect()
    }

    /// The lowest limit, in whole percent, under which as many hours run on spot as did.
    fn spot_share_today(&self, load: &LoadCurve, existing_nodes: u32) -> f64 {
        let ran = self.gpu_hours_on_spot() / f64::from(self.gpus_per_node());
        let ran = ran.min(load.on_spot(existing_nodes, 1.0)) * (1.0 - 1e-6);
        let share = least(0.0..1.0, |share| load.on_spot(existing_nodes, share) >= ran);
        if ran > 0.0 { (100.0 * share - 1e-3).ceil() / 100.0 } else { 0.0 }
    }

    fn prices(&self, spot_share: f64) -> Result<PricesUsed, ReviewError> {
        let existing = self.price(Reserved)?;
        let spot = (spot_share > 0.0).then(|| self.price(Spot)).transpose()?;
        let on_demand = self.price(OnDemand)?;
        let interrupted = self.options.interruptions.zip(spot);
        let spot_overhead = interrupted.map(|(it, spot)| it.overhead(spot, on_demand, spot_share, self.options.zones));
        Ok(PricesUsed { reserved: existing, existing, on_demand, spot, spot_overhead })
    }

    fn terms(&self, prices: &PricesUsed, spot_share: f64, existing_nodes: u32) -> Terms {
        let size = f64::from(self.gpus_per_node());
        let overhead = prices.spot_overhead.map_or(0.0, |it| it.startups + it.spare);
        Terms {
            on_demand: prices.on_demand * size,
            reserved: prices.reserved * size,
            spot: (prices.spot.unwrap_or(prices.on_demand) + overhead) * size,
            spot_share,
            existing_nodes,
            existing_price: prices.existing * size,
        }
    }

    fn requests_per_hour(&self) -> Option<f64> {
        let step_hours = self.grid.step_hours();
        let counts = self.members.iter().filter_map(|it| it.usage.requests(it.totals.steps as f64 * step_hours));
        counts.reduce(|a, b| a + b).map(|requests| requests / (24.0 * self.days_observed()))
    }

    fn load(&self, gpus: impl Iterator<Item = Gpus>) -> LoadCurve {
        LoadCurve::new(gpus.map(|gpus| gpus.0), self.gpus_per_node(), self.grid.step_hours())
    }

    fn scenarios(&self, gpus: &[(usize, Gpus)], load: &LoadCurve, reserved: u32, terms: &Terms) -> Vec<Alternative> {
        let moved = |(name, factor): (&str, f64)| {
            alternative(name, &self.load(gpus.iter().map(|(_, gpus)| *gpus * factor)), reserved, terms)
        };
        let dry = || alternative("spot dries up", load, reserved, &Terms { spot_share: 0.0, ..*terms });
        DEMAND_MOVES.into_iter().map(moved).chain((terms.spot_share > 0.0).then(dry)).collect()
    }

    fn curves(&self, gpus: &[(usize, Gpus)], terms: &Terms) -> Vec<Curve> {
        let zone = self.options.time_zone.clone().unwrap_or(TimeZone::UTC);
        let day = |index: usize| zone.to_datetime(self.grid.time_at(index)).weekday();
        let (weekends, weekdays): (Vec<_>, Vec<_>) =
            gpus.iter().copied().partition(|(index, _)| matches!(day(*index), Weekday::Saturday | Weekday::Sunday));
        let curve = |(days, gpus): (&'static str, &[(usize, Gpus)])| {
            let load = self.load(gpus.iter().map(|(_, gpus)| *gpus));
            let point = |percentile: u32| {
                let nodes = load.quantile(f64::from(percentile) / 100.0);
                let cost = load.cost((nodes.ceil() as u32).max(terms.existing_nodes), terms);
                CurvePoint { percentile, nodes, cost_per_hour: cost / load.hours() }
            };
            (!gpus.is_empty()).then(|| Curve { days, points: (0..=100).map(point).collect() })
        };
        [("all", gpus), ("weekdays", &weekdays), ("weekends", &weekends)].into_iter().filter_map(curve).collect()
    }
}

fn outcome(load: &LoadCurve, reserved: u32, terms: &Terms) -> Outcome {
    Outcome::new(load.cost(reserved, terms), load.cost(terms.existing_nodes, terms), load.all_on_demand(terms))
}

fn alternative(name: &str, load: &LoadCurve, reserved: u32, terms: &Terms) -> Alternative {
    let best_add_nodes = load.cheapest(terms) - terms.existing_nodes;
    Alternative { name: name.to_owned(), best_add_nodes, outcome: outcome(load, reserved, terms) }
}
