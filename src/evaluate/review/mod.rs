//! The cost review: what was spent, and the commitment that would have spent least.

mod commitment;
mod findings;
mod fleet;
mod prices;
mod service;
mod spend;
mod split;
mod usage;

use std::collections::BTreeMap;

pub use commitment::{LoadCurve, Terms};
pub use findings::*;
use jiff::tz::TimeZone;
pub use prices::{Listing, Prices, StatedPrice};
pub use service::{Service, ServiceError};
pub use usage::{Grid, Measure, PoolId, PoolUsage, Usage, keep_latest};

use self::fleet::{GpuFleet, Member};
use crate::spec::CapacityType;

/// Four of each weekday.
const DAYS_TO_TRUST: f64 = 28.0;

#[derive(Clone, Debug, Default)]
pub struct ReviewOptions {
    pub prices: Prices,
    /// Nodes committed already, for one type of GPU or for the only one. Otherwise the reserved pools say.
    pub committed: Vec<(Option<String>, u32)>,
    pub gpus_per_node: Option<u32>,
    pub spot_share: f64,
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

    let hours = steps as f64 * grid.step_hours();
    let on_sale: Vec<&GpuFleet> = fleets.iter().filter(|fleet| !fleet.has_nothing_on_sale()).collect();
    let commitments = on_sale.iter().map(|fleet| fleet.commitment()).collect::<Result<Vec<_>, _>>()?;
    let bills = fleets.iter().map(|fleet| spend::bills(fleet, hours)).collect::<Result<Vec<_>, _>>()?;
    Ok(Review {
        from: grid.start,
        to: grid.time_at(grid.len),
        days_observed: hours / 24.0,
        warnings: warnings(&fleets, steps, hours / 24.0),
        recommended: recommended(&on_sale, &commitments),
        commitments,
        spend: spend::summarise(&bills.into_iter().flatten().collect::<Vec<_>>()),
    })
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
    let gpus = |it: &Commitment| (it.existing_nodes + it.add_nodes).saturating_mul(it.gpus_per_node);
    let replicas = |(fleet, it): (&&GpuFleet, _)| (f64::from(gpus(it)) / fleet.gpus_per_replica() + 1e-4) as u32;
    let sum = |value: fn(&Outcome) -> f64| commitments.iter().map(|it| value(&it.outcome)).sum();
    Recommended {
        reserved_replicas: fleets.iter().zip(commitments).map(replicas).sum(),
        reserved_gpus: commitments.iter().map(gpus).sum(),
        add_gpus: commitments.iter().map(|it| it.add_nodes * it.gpus_per_node).sum(),
        outcome: Outcome::new(sum(|it| it.cost), sum(|it| it.cost_today), sum(|it| it.cost_all_on_demand)),
    }
}

fn warnings(fleets: &[GpuFleet], steps: usize, days: f64) -> Vec<String> {
    let mut warnings = Vec::new();
    if days < DAYS_TO_TRUST - 1e-6 {
        let days = ((days * 10.0).round() / 10.0).min(DAYS_TO_TRUST - 0.1);
        warnings.push(format!("Only {days:.1} days were seen. Review at least {DAYS_TO_TRUST} before you commit."));
    }
    let members = || fleets.iter().flat_map(|fleet| &fleet.members);
    let patchy = members().filter(|it| it.totals.steps * 100 < steps * 95).map(spend::pool_name);
    let patchy: Vec<String> = patchy.collect();
    if !patchy.is_empty() {
        warnings.push(format!("Missing from over 5% of the steps, and counted as unused there: {}.", some_of(patchy)));
    }
    let used_spot = members().any(|it| it.id.capacity_type == Some(CapacityType::Spot) && it.gpu_hours() > 0.0);
    if used_spot && fleets.iter().all(|fleet| fleet.options.spot_share <= 0.0) {
        warnings
            .push("Some usage ran on spot, and the commitment assumes that none will. See --max-spot-percent.".into());
    }
    warnings.extend(fleets.iter().flat_map(GpuFleet::doubts));
    warnings
}

fn some_of(mut names: Vec<String>) -> String {
    const SHOWN: usize = 6;
    if names.len() > SHOWN {
        let more = format!("and {} more", names.len() - SHOWN);
        names.splice(SHOWN.., [more]);
    }
    names.join(", ")
}
