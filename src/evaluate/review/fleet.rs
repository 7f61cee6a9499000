//! All the pools on one type of GPU in one region. Finance buys their nodes together.

use jiff::Timestamp;

use super::{
    Existing, Grid, Listing, Measure, Offer, PoolId, PoolUsage, ReviewError, ReviewOptions, prices::is_same_gpu,
    usage::Totals,
};
use crate::{
    spec::CapacityType::{self, OnDemand, Reserved, Spot},
    units::Gpus,
};

/// Of a price that names none.
const USUAL_TERM_MONTHS: f64 = 12.0;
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
    pub listing: Option<&'a Listing>,
    /// The one that gave most of its hours. Empty where the usage names none.
    machine: &'a str,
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
        let busiest = members.iter().max_by(|a, b| a.gpu_hours().total_cmp(&b.gpu_hours()));
        let machine = busiest.map_or("", |member| member.id.machine.as_str());
        let is_used = |listing: &&Listing| !machine.is_empty() && listing.instance.eq_ignore_ascii_case(machine);
        if listings.iter().any(is_used) {
            listings.retain(is_used);
        }
        let listing = match listings[..] {
            [] => None,
            [only] => Some(only),
            ref several => return Err(ReviewError::which_listing(&gpu_model, several)),
        };
        Ok(Self { gpu_model, region, members, grid, observed, options, listing, machine })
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

    /// Without a price list or a bill, a missing price is the user's oversight, and is reported as that.
    pub fn has_nothing_on_sale(&self) -> bool {
        let holds_none = self.existing().is_empty() && self.gpus_in_reserved_pools().0 <= 0.0;
        let is_billed = self.members.iter().all(|member| member.own_price().is_some());
        (self.listing.is_some() || is_billed) && holds_none && self.price(Reserved).is_err()
    }

    /// Why its prices may be the wrong ones.
    pub fn doubts(&self) -> impl Iterator<Item = String> + use<> {
        let name = self.name();
        let is_elsewhere = |it: &&Listing| !self.region.is_empty() && !it.region.is_empty() && !it.is_in(&self.region);
        let elsewhere =
            self.listing.filter(is_elsewhere).map(|it| format!("{name} is priced as {it}, in another region."));
        let unsold = self.has_nothing_on_sale().then(|| {
            format!("The prices have no commitment for {name}, so only its spend is shown. Give one with --price reserved=PRICE.")
        });
        let on_demand = self.price(OnDemand).unwrap_or(f64::NAN);
        let mut shares = self.terms_on_offer().into_iter().flatten().map(|offer| offer.price / on_demand);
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
            Reserved => listing.reserved.first().map(|offer| offer.price),
            OnDemand => listing.on_demand,
            Spot => listing.spot,
        });
        let found = self.options.prices.stated(&self.gpu_model, capacity_type);
        let of_no_type = || self.pools_price(None).filter(|_| capacity_type == OnDemand);
        (found.or_else(|| self.pools_price(Some(capacity_type))).or(listed).or_else(of_no_type))
            .ok_or_else(|| ReviewError::no_price(&self.gpu_model, capacity_type))
    }

    fn pools_price(&self, capacity_type: Option<CapacityType>) -> Option<f64> {
        let pools = self.members.iter().filter(|it| it.id.capacity_type == capacity_type);
        // A pool that never ran still has a price, which counts if no other does.
        let weighted = pools.filter_map(|it| Some((it.own_price()?, it.gpu_hours() + 1e-9)));
        let (money, hours) = weighted.fold((0.0, 0.0), |sums, (price, hours)| (sums.0 + price * hours, sums.1 + hours));
        (hours > 0.0).then(|| money / hours)
    }

    pub fn terms_on_offer(&self) -> Result<Vec<Offer>, ReviewError> {
        let stated = self.options.prices.stated(&self.gpu_model, Reserved);
        match self.listing.filter(|listing| stated.is_none() && !listing.reserved.is_empty()) {
            Some(listing) => Ok(listing.reserved.clone()),
            None => Ok(vec![Offer { price: self.price(Reserved)?, ..Offer::default() }]),
        }
    }

    /// One for it by name beats one for all.
    pub fn stated_growth(&self) -> Option<f64> {
        let fitting = self.options.growth.iter().filter(|(name, _)| name.as_ref().is_none_or(|it| self.is_named(it)));
        fitting.max_by_key(|(name, _)| name.is_some()).map(|(_, growth)| *growth)
    }

    pub fn months_of(&self, offer: &Offer) -> f64 {
        offer.months.or(self.options.term_months).unwrap_or(USUAL_TERM_MONTHS)
    }

    pub fn gpus_per_node(&self) -> u32 {
        let used = self.options.machines.iter().rfind(|it| it.name == self.machine).map(|it| it.gpus);
        self.options.gpus_per_node.or(self.listing.map(|listing| listing.gpus)).or(used).unwrap_or(1)
    }

    pub fn days_observed(&self) -> f64 {
        self.observed.iter().filter(|seen| **seen).count() as f64 * self.grid.step_hours() / 24.0
    }

    /// Those that the prices of its pools and of its machine are in.
    pub fn currencies(&self) -> impl Iterator<Item = &str> {
        let priced = self.members.iter().filter(|member| member.own_price().is_some());
        priced.map(|member| member.usage.currency.as_str()).chain(self.listing.map(|it| it.currency.as_str()))
    }

    pub fn gpus_in_reserved_pools(&self) -> Gpus {
        self.members.iter().map(|member| Gpus(member.totals.reserved_replicas * member.totals.gpus_per_replica)).sum()
    }

    /// What the user says is committed. Those with an end add up, and of those without, the last counts.
    fn stated(&self) -> Vec<Existing> {
        let fitting =
            self.options.committed.iter().filter(|(name, _)| name.as_ref().is_none_or(|it| self.is_named(it)));
        let (mut dated, mut open): (Vec<Existing>, Vec<Existing>) =
            fitting.map(|it| it.1).partition(|it| it.ends.is_some());
        dated.extend(open.pop());
        dated
    }

    pub fn stated_nodes_at(&self) -> impl Fn(Timestamp) -> u32 + use<> {
        let stated = self.stated();
        move |time| stated.iter().filter(|it| it.ends.is_none_or(|end| end > time)).map(|it| it.nodes).sum()
    }

    /// At the end of the usage: as stated, or else what the reserved pools hold.
    pub fn existing(&self) -> Vec<Existing> {
        let mut existing = self.stated();
        if existing.is_empty() {
            let nodes = self.gpus_in_reserved_pools() / Gpus(f64::from(self.gpus_per_node()));
            existing.push(Existing { nodes: (nodes - 1e-4).ceil() as u32, ends: None });
        }
        existing.retain(|it| it.nodes > 0 && it.ends.is_none_or(|end| end > self.grid.days_after_end(0.0)));
        existing
    }

    pub fn gpu_hours_on_spot(&self) -> f64 {
        self.members.iter().filter(|it| it.id.capacity_type == Some(Spot)).map(Member::gpu_hours).sum()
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
}
