//! All the pools on one type of GPU in one region. Finance buys their nodes together.

use jiff::{civil::Weekday, tz::TimeZone};

use super::{
    Alternative, Commitment, Curve, CurvePoint, Grid, Listing, LoadCurve, Measure, Outcome, PoolId, PoolUsage,
    PricesUsed, ReviewError, ReviewOptions, Terms, prices::is_same_gpu, usage::Totals,
};
use crate::{
    spec::CapacityType::{self, OnDemand, Reserved, Spot},
    units::Gpus,
};

const DEMAND_MOVES: [(&str, f64); 2] = [("demand falls 20%", 0.8), ("demand rises 20%", 1.2)];
/// Of the on-demand price. The clouds' deepest discounts are about three quarters.
const PLAUSIBLE_SHARES: std::ops::Range<f64> = 0.15..3.0;

pub(super) struct Member<'a> {
    pub id: &'a PoolId,
    pub usage: &'a PoolUsage,
    pub totals: Totals,
}

impl Member<'_> {
    pub fn gpu_hours(&self) -> f64 {
        self.totals.replica_hours * self.totals.gpus_per_replica
    }

    pub fn own_price(&self) -> Option<f64> {
        self.totals.price_per_replica_hour.map(|price| price / self.totals.gpus_per_replica)
    }
}

pub(super) struct GpuFleet<'a> {
    pub gpu_model: String,
    pub region: String,
    pub members: Vec<Member<'a>>,
    pub grid: Grid,
    /// For each step, whether any pool of any type was seen.
    pub observed: &'a [bool],
    pub options: &'a ReviewOptions,
    listing: Option<&'a Listing>,
}

impl<'a> GpuFleet<'a> {
    pub fn new(
        (gpu_model, region): (String, String),
        members: Vec<Member<'a>>,
        grid: Grid,
        observed: &'a [bool],
        options: &'a ReviewOptions,
    ) -> Result<Self, ReviewError> {
        let mut listings = options.prices.listings(&gpu_model);
        if listings.iter().any(|listing| listing.is_in(&region)) {
            listings.retain(|listing| listing.is_in(&region));
        }
        let listing = match listings[..] {
            [] => None,
            [only] => Some(only),
            ref several => return Err(ReviewError::which_listing(&gpu_model, several)),
        };
        Ok(Self { gpu_model, region, members, grid, observed, options, listing })
    }

    /// As `--committed` takes it.
    pub fn name(&self) -> String {
        let gpu = if self.gpu_model.is_empty() { "unnamed" } else { &self.gpu_model };
        if self.region.is_empty() { gpu.to_owned() } else { format!("{gpu}@{}", self.region) }
    }

    /// By `GPU`, `GPU@REGION` or `@REGION`.
    pub fn is_named(&self, name: &str) -> bool {
        match name.split_once('@') {
            Some((gpu, region)) => {
                region.eq_ignore_ascii_case(&self.region) && (gpu.is_empty() || is_same_gpu(gpu, &self.gpu_model))
            }
            None => is_same_gpu(name, &self.gpu_model),
        }
    }

    /// Without a price list, a missing price is the user's oversight, and is reported as that.
    pub fn has_nothing_on_sale(&self) -> bool {
        let holds_none = self.stated_nodes().unwrap_or(0) == 0 && self.gpus_in_reserved_pools().0 <= 0.0;
        self.listing.is_some() && holds_none && self.price(Reserved).is_err()
    }

    /// Why its prices may be the wrong ones.
    pub fn doubts(&self) -> impl Iterator<Item = String> + use<> {
        let name = self.name();
        let is_elsewhere = |it: &&Listing| !self.region.is_empty() && !it.region.is_empty() && !it.is_in(&self.region);
        let elsewhere =
            self.listing.filter(is_elsewhere).map(|it| format!("{name} is priced as {it}, in another region."));
        let unsold = self.has_nothing_on_sale().then(|| format!("The price list has no commitment for {name}."));
        let on_demand = self.price(OnDemand).unwrap_or(f64::NAN);
        let mut shares = self.terms_on_offer().into_iter().flatten().map(|(_, price)| price / on_demand);
        let implausible = shares.find(|share| share.is_finite() && !PLAUSIBLE_SHARES.contains(share)).map(|share| {
            format!(
                "A commitment to {name} costs {:.1}% of the on-demand price. Check the prices' units.",
                100.0 * share
            )
        });
        [elsewhere, unsold, implausible].into_iter().flatten()
    }

    /// What this capacity costs now: as stated, as its pools say, or as listed.
    pub fn price(&self, capacity_type: CapacityType) -> Result<f64, ReviewError> {
        let listed = self.listing.and_then(|listing| match capacity_type {
            Reserved => listing.reserved.first().map(|(_, price)| *price),
            OnDemand => listing.on_demand,
            Spot => listing.spot,
        });
        let found = self.options.prices.stated(&self.gpu_model, capacity_type);
        (found.or_else(|| self.pools_price(capacity_type)).or(listed))
            .ok_or_else(|| ReviewError::no_price(&self.gpu_model, capacity_type))
    }

    fn pools_price(&self, capacity_type: CapacityType) -> Option<f64> {
        let pools = self.members.iter().filter(|it| it.id.capacity_type == Some(capacity_type));
        // A pool that never ran still has a price, which counts if no other does.
        let weighted = pools.filter_map(|it| Some((it.own_price()?, it.gpu_hours() + 1e-9)));
        let (money, hours) = weighted.fold((0.0, 0.0), |sums, (price, hours)| (sums.0 + price * hours, sums.1 + hours));
        (hours > 0.0).then(|| money / hours)
    }

    fn terms_on_offer(&self) -> Result<Vec<(Option<String>, f64)>, ReviewError> {
        let stated = self.options.prices.stated(&self.gpu_model, Reserved);
        match self.listing.filter(|listing| stated.is_none() && !listing.reserved.is_empty()) {
            Some(listing) => Ok(listing.reserved.iter().map(|(name, price)| (Some(name.clone()), *price)).collect()),
            None => Ok(vec![(None, self.price(Reserved)?)]),
        }
    }

    pub fn gpus_per_node(&self) -> u32 {
        self.options.gpus_per_node.or(self.listing.map(|listing| listing.gpus)).unwrap_or(1)
    }

    pub fn gpus_in_reserved_pools(&self) -> Gpus {
        self.members.iter().map(|member| Gpus(member.totals.reserved_replicas * member.totals.gpus_per_replica)).sum()
    }

    /// What the user says is committed, if they do.
    pub fn stated_nodes(&self) -> Option<u32> {
        let fits = |name: &Option<String>| name.as_ref().is_none_or(|name| self.is_named(name));
        self.options.committed.iter().rfind(|(name, _)| fits(name)).map(|(_, nodes)| *nodes)
    }

    pub fn gpus_per_replica(&self) -> f64 {
        let replica_hours: f64 = self.members.iter().map(|it| it.totals.replica_hours).sum();
        if replica_hours > 0.0 { self.members.iter().map(Member::gpu_hours).sum::<f64>() / replica_hours } else { 1.0 }
    }

    /// The GPUs that the chosen pools hold together, for each step observed, with its place on the grid.
    pub fn simultaneous(&self, chosen: impl Fn(&PoolId) -> bool) -> Vec<(usize, Gpus)> {
        let mut sums = vec![Gpus::ZERO; self.grid.len];
        for member in self.members.iter().filter(|member| chosen(member.id)) {
            for (sum, replicas) in sums.iter_mut().zip(self.grid.levels(member.usage.measures.get(&Measure::Replicas)))
            {
                *sum = *sum + Gpus(replicas.max(0.0) * member.totals.gpus_per_replica);
            }
        }
        sums.into_iter().enumerate().filter(|(index, _)| self.observed[*index]).collect()
    }

    pub fn commitment(&self) -> Result<Commitment, ReviewError> {
        let size = f64::from(self.gpus_per_node());
        let offers = self.terms_on_offer()?;
        let spot = (self.options.spot_share > 0.0).then(|| self.price(Spot)).transpose()?;
        let on_demand = self.price(OnDemand)?;
        let base = Terms {
            on_demand: on_demand * size,
            reserved: 0.0,
            spot: spot.unwrap_or(on_demand) * size,
            spot_share: self.options.spot_share,
            existing_nodes: self
                .stated_nodes()
                .unwrap_or((self.gpus_in_reserved_pools() / Gpus(size) - 1e-4).ceil() as u32),
            existing_price: self.price(Reserved)? * size,
        };
        let at_price = |price: f64| Terms { reserved: price * size, ..base };
        let gpus = self.simultaneous(|_| true);
        let load = self.load(gpus.iter().map(|(_, gpus)| *gpus));

        let (term, price) = offers.iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("one term at least").clone();
        let terms = at_price(price);
        let reserved = load.cheapest(&terms);
        let (expected, break_even) = load.utilization_and_break_even(reserved.max(base.existing_nodes + 1), &terms);
        let by_term = |(name, price): &(Option<String>, f64)| {
            let terms = at_price(*price);
            Some(alternative(name.as_ref().filter(|_| offers.len() > 1)?, &load, load.cheapest(&terms), &terms))
        };
        let moved = |(name, factor): (&str, f64)| {
            alternative(name, &self.load(gpus.iter().map(|(_, gpus)| *gpus * factor)), reserved, &terms)
        };
        let dry = spot.map(|_| alternative("spot dries up", &load, reserved, &Terms { spot_share: 0.0, ..terms }));
        Ok(Commitment {
            gpu_model: self.gpu_model.clone(),
            region: self.region.clone(),
            gpus_per_node: self.gpus_per_node(),
            listing: self.listing.map(Listing::to_string),
            price_per_gpu_hour: PricesUsed { reserved: price, existing: base.existing_price / size, on_demand, spot },
            max_spot_percent: self.options.spot_share * 100.0,
            existing_nodes: base.existing_nodes,
            add_nodes: reserved - base.existing_nodes,
            term,
            quantile_reserved: load.covered_by(reserved),
            expected_utilization: expected,
            break_even_utilization: break_even,
            outcome: outcome(&load, reserved, &terms),
            terms: offers.iter().filter_map(by_term).collect(),
            scenarios: DEMAND_MOVES.into_iter().map(moved).chain(dry).collect(),
            curves: self.curves(&gpus, &terms),
        })
    }

    fn load(&self, gpus: impl Iterator<Item = Gpus>) -> LoadCurve {
        LoadCurve::new(gpus.map(|gpus| gpus.0), self.gpus_per_node(), self.grid.step_hours())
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
