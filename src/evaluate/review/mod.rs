//! The cost review: what was spent, and what to commit to for the coming term.

mod advice;
mod appraisal;
mod commitment;
mod decision;
mod findings;
mod fleet;
mod future;
mod machines;
mod outage;
mod outlook;
mod prices;
mod service;
mod spend;
mod split;
mod spot;
mod trend;
mod usage;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};

pub use commitment::{LoadCurve, Terms};
pub use decision::*;
pub use findings::*;
use jiff::tz::TimeZone;
pub use machines::Machine;
pub use outage::{LateCost, Outage, Survival, TradeOff};
pub use prices::{Listing, Offer, Prices, StatedPrice};
pub use service::{Service, ServiceError};
pub use spot::{Interruptions, SpotOverhead};
pub use usage::{Grid, Measure, PoolId, PoolUsage, Usage, keep_latest};

use self::fleet::{GpuFleet, Member};
use crate::spec::CapacityType;

/// Four of each weekday.
const DAYS_TO_TRUST: f64 = 28.0;
pub const HOURS_A_MONTH: f64 = 730.0;

#[derive(Clone, Debug, Default)]
pub struct ReviewOptions {
    pub prices: Prices,
    pub currency: Option<String>,
    /// Nodes committed already, for one type of GPU or for the only one. Otherwise the reserved pools say.
    pub committed: Vec<(Option<String>, Existing)>,
    /// Of a price that names no term.
    pub term_months: Option<f64>,
    /// In a year, as a share, for one type of GPU or for all. Otherwise the trend is fitted.
    pub growth: Vec<(Option<String>, f64)>,
    pub gpus_per_node: Option<u32>,
    pub machines: Vec<Machine>,
    /// Otherwise as much runs on spot as did.
    pub spot_share: Option<f64>,
    pub interruptions: Option<Interruptions>,
    /// Over which each region's nodes are spread evenly.
    pub zones: u32,
    pub late_cost: Option<LateCost>,
    /// Where the weekend falls.
    pub time_zone: Option<TimeZone>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReviewError {
    #[error("the usage has no step with a number of replicas")]
    NoUsage,
    #[error("no {wanted} price; give --price {flag}=PRICE, or a --price-list or --scaler that has one")]
    NoPrice { wanted: String, flag: String },
    #[error("the price list has several machines{fitting}: {choices}; choose one with --instance and --region")]
    WhichListing { fitting: String, choices: String },
    #[error("{flag} names the GPU {name:?}, and the usage has only: {known}")]
    UnknownGpu { flag: &'static str, name: String, known: String },
    #[error("the usage has several types of GPU or regions ({0}), so give --committed GPU=NODES or GPU@REGION=NODES")]
    CommittedToWhich(String),
    #[error("the prices are in several currencies ({0}), which cannot be added; review each apart, with --where")]
    Currencies(String),
}

impl ReviewError {
    fn no_price(gpu_model: &str, capacity_type: CapacityType) -> Self {
        let label = capacity_type.label();
        let flag = if gpu_model.is_empty() { label.to_owned() } else { format!("{gpu_model}:{label}") };
        Self::NoPrice { wanted: format!("{gpu_model} {label}").trim().to_owned(), flag }
    }

    fn which_listing(gpu_model: &str, listings: &[&Listing]) -> Self {
        let fitting = if gpu_model.is_empty() { String::new() } else { format!(" with {gpu_model}") };
        Self::WhichListing { fitting, choices: some_of(listings.iter().map(ToString::to_string).collect()) }
    }
}

pub fn review(usage: &Usage, options: &ReviewOptions) -> Result<Review, ReviewError> {
    let grid = Grid::of(usage).ok_or(ReviewError::NoUsage)?;
    let mut observed = vec![false; grid.len];
    let mut by_gpu: BTreeMap<(String, String), Vec<Member>> = BTreeMap::new();
    for (id, usage) in usage.iter().filter(|(_, usage)| usage.measures.contains_key(&Measure::Replicas)) {
        for (seen, replicas) in observed.iter_mut().zip(grid.levels(usage.measures.get(&Measure::Replicas))) {
            *seen |= !replicas.is_nan();
        }
        let totals = usage.totals(&grid, id.capacity_type == Some(CapacityType::Reserved));
        let gpu_and_region = (prices::canonical_gpu(&id.gpu_model), id.region.clone());
        by_gpu.entry(gpu_and_region).or_default().push(Member { id, usage, totals });
    }
    let steps = observed.iter().filter(|seen| **seen).count();
    if steps == 0 {
        return Err(ReviewError::NoUsage);
    }
    adopt_unnamed(&mut by_gpu);
    let fleets = by_gpu.into_iter().map(|(place, members)| GpuFleet::new(place, members, grid, &observed, options));
    let fleets = fleets.collect::<Result<Vec<_>, _>>()?;
    check_gpu_names(&fleets, options)?;
    let currency = currency(&fleets, options)?;

    let hours = steps as f64 * grid.step_hours();
    let bills = fleets.iter().map(spend::bills).collect::<Result<Vec<_>, _>>()?;
    let spent = bills.iter().map(|bills| spend::sum(bills) / hours * HOURS_A_MONTH);
    let (unsold, on_sale): (Vec<_>, Vec<_>) = fleets.iter().zip(spent).partition(|(it, _)| it.has_nothing_on_sale());
    let commitments = commitments(&on_sale, options)?;
    let on_sale: Vec<&GpuFleet> = on_sale.into_iter().map(|(fleet, _)| fleet).collect();
    let mut warnings = warnings::about_usage(&fleets, steps, hours / 24.0);
    warnings.extend(warnings::about_advice(&on_sale, &commitments, options));
    Ok(Review {
        from: grid.start,
        to: grid.time_at(grid.len),
        days_observed: hours / 24.0,
        currency,
        warnings,
        decision: overall(&commitments, unsold.iter().map(|(_, spent)| spent).sum()),
        recommended: recommended(&on_sale, &commitments),
        commitments,
        spend: spend::summarise(&bills.into_iter().flatten().collect::<Vec<_>>()),
        late_cost: options.late_cost.map(|it| it.per_request),
        shortage_percent: options.late_cost.map(|it| 100.0 * it.shortage),
        by_attainment: Vec::new(),
    })
}

fn currency(fleets: &[GpuFleet], options: &ReviewOptions) -> Result<Option<String>, ReviewError> {
    let named = fleets.iter().flat_map(GpuFleet::currencies).chain(options.currency.as_deref());
    let mut all: BTreeSet<String> = named.filter(|it| !it.is_empty()).map(str::to_uppercase).collect();
    if all.len() > 1 { Err(ReviewError::Currencies(some_of(all.into_iter().collect()))) } else { Ok(all.pop_first()) }
}

/// Each fleet comes with what it has cost in a month.
fn commitments(fleets: &[(&GpuFleet, f64)], options: &ReviewOptions) -> Result<Vec<Commitment>, ReviewError> {
    let appraised = fleets.iter().map(|(fleet, spent)| fleet.appraise(*spent)).collect::<Result<Vec<_>, _>>()?;
    let sites: Vec<_> = appraised.iter().map(|(commitment, exposure)| (commitment, exposure)).collect();
    let outage = |site| outage::assess(site, &sites, options.zones, options.late_cost);
    Ok(sites.iter().map(|site| Commitment { outage: outage(*site), ..site.0.clone() }).collect())
}

/// GPUs with nothing on sale go on costing what they did.
fn overall(commitments: &[Commitment], spent_on_unsold: f64) -> Overall {
    let decisions = || commitments.iter().map(|it| &it.decision);
    let from_spend = decisions().fold(Bridge::through([spent_on_unsold; 6]), |sum, it| sum + it.from_spend);
    Overall {
        owed: decisions().fold(0.0, |sum, it| sum + it.owed),
        owed_up_front: decisions().fold(0.0, |sum, it| sum + it.owed_up_front),
        monthly: from_spend.monthly(),
        from_spend,
    }
}

/// A pool that never ran was never seen on a GPU. It is taken to be on the one that its scaler's other pools use.
fn adopt_unnamed(by_gpu: &mut BTreeMap<(String, String), Vec<Member>>) {
    let unnamed: Vec<_> = by_gpu.extract_if(.., |(model, _), _| model.is_empty()).collect();
    for member in unnamed.into_iter().flat_map(|(_, members)| members) {
        let is_sibling = |other: &Member| other.id.scaler == member.id.scaler && other.id.region == member.id.region;
        let home = by_gpu.iter().find(|(_, members)| member.gpu_hours() <= 0.0 && members.iter().any(is_sibling));
        let model = home.map(|((model, _), _)| model.clone()).unwrap_or_default();
        by_gpu.entry((model, member.id.region.clone())).or_default().push(member);
    }
}

/// A mistyped name would otherwise drop a commitment or a price without a word.
fn check_gpu_names(fleets: &[GpuFleet], options: &ReviewOptions) -> Result<(), ReviewError> {
    let known = || some_of(fleets.iter().map(GpuFleet::name).collect());
    let unknown = |flag, name: &String| ReviewError::UnknownGpu { flag, name: name.clone(), known: known() };
    for name in options.prices.stated.iter().filter_map(|price| price.scope.as_ref()) {
        if !fleets.iter().any(|fleet| prices::is_same_gpu(name, &fleet.gpu_model)) {
            return Err(unknown("--price", name));
        }
    }
    let mut growing = options.growth.iter().filter_map(|(name, _)| name.as_ref());
    if let Some(name) = growing.find(|name| !fleets.iter().any(|fleet| fleet.is_named(name))) {
        return Err(unknown("--growth", name));
    }
    for (name, _) in &options.committed {
        let fitting = fleets.iter().filter(|fleet| name.as_ref().is_none_or(|name| fleet.is_named(name)));
        match (fitting.count(), name) {
            (0, Some(name)) => return Err(unknown("--committed", name)),
            (2.., _) => return Err(ReviewError::CommittedToWhich(known())),
            _ => {}
        }
    }
    Ok(())
}

fn recommended(fleets: &[&GpuFleet], commitments: &[Commitment]) -> Recommended {
    let gpus = |it: &Commitment| it.reserved_nodes().saturating_mul(it.gpus_per_node);
    let replicas = |(fleet, it): (&&GpuFleet, _)| (f64::from(gpus(it)) / fleet.gpus_per_replica() + 1e-4) as u32;
    let sum = |value: fn(&Outcome) -> f64| commitments.iter().map(|it| value(&it.outcome)).sum();
    Recommended {
        reserved_replicas: fleets.iter().zip(commitments).map(replicas).sum(),
        reserved_gpus: commitments.iter().map(gpus).sum(),
        add_gpus: commitments.iter().map(|it| it.add_nodes * it.gpus_per_node).sum(),
        outcome: Outcome::new(sum(|it| it.cost), sum(|it| it.cost_today), sum(|it| it.cost_all_on_demand)),
    }
}

fn some_of(mut names: Vec<String>) -> String {
    const SHOWN: usize = 6;
    if names.len() > SHOWN {
        let more = format!("and {} more", names.len() - SHOWN);
        names.splice(SHOWN.., [more]);
    }
    names.join(", ")
}
