//! The price of going without GPUs, against the price of holding more. Money is for a month at today's use.

use serde::Serialize;

use super::{Commitment, HOURS_A_MONTH, LoadCurve, Terms};

const MOST_POINTS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LateCost {
    pub per_request: f64,
    /// The share of the time in which no more nodes can be rented.
    pub shortage: f64,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    pub zones: u32,
    /// `None` with one zone.
    pub lost_zone: Option<Survival>,
    pub lost_region: Survival,
    /// Empty without the cost of a late request.
    pub by_reserve: Vec<TradeOff>,
}

/// What it takes to carry the peak on reserved nodes alone, since everyone wants to rent in an outage.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Survival {
    /// Beyond those that exist or are advised.
    pub extra_nodes: u32,
    /// Where they would stand. `None` for a region that is not in use yet.
    pub region: Option<String>,
    /// Less the rent that they replace.
    pub cost_per_month: f64,
}

/// One choice of how much to reserve, or of the objective's attainment.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TradeOff {
    /// The coverage or the attainment.
    pub share: f64,
    pub reserved_gpus: u32,
    pub late_requests_per_month: f64,
    pub gpu_cost_per_month: f64,
    pub late_cost_per_month: f64,
    pub total_per_month: f64,
    pub is_cheapest: bool,
}

impl TradeOff {
    pub(super) fn new(share: f64, reserved_gpus: u32, gpu_cost: f64, late_requests: f64, per_request: f64) -> Self {
        let (gpu_cost, late_cost) = (gpu_cost.round(), (late_requests * per_request).round());
        Self {
            share,
            reserved_gpus,
            late_requests_per_month: late_requests,
            gpu_cost_per_month: gpu_cost,
            late_cost_per_month: late_cost,
            total_per_month: gpu_cost + late_cost,
            is_cheapest: false,
        }
    }

    pub(super) fn mark_cheapest(mut choices: Vec<Self>) -> Vec<Self> {
        if let Some(best) = choices.iter_mut().min_by(|a, b| a.total_per_month.total_cmp(&b.total_per_month)) {
            best.is_cheapest = true;
        }
        choices
    }
}

/// One type of GPU in one region, with the advice followed.
pub(super) struct Exposure {
    pub hour: LoadCurve,
    pub terms: Terms,
    pub requests_per_hour: Option<f64>,
}

type Site<'a> = (&'a Commitment, &'a Exposure);

pub(super) fn assess((it, exposure): Site, all: &[Site], zones: u32, late: Option<LateCost>) -> Outage {
    let in_all_zones = || exposure.hour.peak() * f64::from(zones) / f64::from(zones - 1);
    let missing = || in_all_zones() - f64::from(it.reserved_nodes());
    Outage {
        zones,
        lost_zone: (zones > 1).then(|| topped_up((it, exposure), missing())),
        lost_region: without_region((it, exposure), all),
        by_reserve: late.map(|late| by_reserve((it, exposure), late)).unwrap_or_default(),
    }
}

fn topped_up((it, exposure): Site, missing_nodes: f64) -> Survival {
    let extra_nodes = (missing_nodes - 1e-4).ceil() as u32;
    let cost = |nodes| HOURS_A_MONTH * exposure.hour.cost(nodes, &exposure.terms);
    let cost_per_month = (cost(it.reserved_nodes() + extra_nodes) - cost(it.reserved_nodes())).round();
    Survival { extra_nodes, region: Some(it.region.clone()), cost_per_month }
}

/// The other regions with this GPU carry every region's peak, and the cheapest of them makes up what they lack.
fn without_region((lost, exposure): Site, all: &[Site]) -> Survival {
    let alike = || all.iter().filter(|(it, _)| it.gpu_model == lost.gpu_model);
    let others = || alike().filter(|(it, _)| it.region != lost.region);
    let peak: f64 = alike().map(|(it, exposure)| exposure.hour.peak() * f64::from(it.gpus_per_node)).sum();
    let held: f64 = others().map(|(it, _)| f64::from(it.reserved_nodes() * it.gpus_per_node)).sum();
    let there = others().map(|site| topped_up(*site, (peak - held) / f64::from(site.0.gpus_per_node)));
    there.min_by(|a, b| a.cost_per_month.total_cmp(&b.cost_per_month)).unwrap_or_else(|| {
        let standby = (exposure.hour.peak() - 1e-4).ceil();
        let cost_per_month = (standby * exposure.terms.reserved * HOURS_A_MONTH).round();
        Survival { extra_nodes: standby as u32, region: None, cost_per_month }
    })
}

/// In a shortage, the requests that rented nodes would have served are late.
fn by_reserve((it, Exposure { hour, terms, requests_per_hour }): Site, late: LateCost) -> Vec<TradeOff> {
    let used = hour.used_of(u32::MAX);
    let Some(requests) = requests_per_hour.filter(|_| used > 0.0) else { return Vec::new() };
    let late_per_rented_hour = late.shortage * requests / used;
    let risk = late_per_rented_hour * late.per_request;
    let cheapest = hour.cheapest(&Terms { on_demand: terms.on_demand + risk, spot: terms.spot + risk, ..*terms });
    let most = terms.existing_nodes.max(hour.peak().ceil() as u32);
    let stride = (most - terms.existing_nodes).div_ceil(MOST_POINTS).max(1) as usize;
    let mut counts: Vec<u32> = (terms.existing_nodes..most).step_by(stride).collect();
    counts.extend([most, cheapest, it.reserved_nodes()]);
    counts.sort_unstable();
    counts.dedup();
    let choice = |nodes: u32| {
        let late_requests = HOURS_A_MONTH * (used - hour.used_of(nodes)) * late_per_rented_hour;
        let gpu_cost = HOURS_A_MONTH * hour.cost(nodes, terms);
        TradeOff::new(hour.used_of(nodes) / used, nodes * it.gpus_per_node, gpu_cost, late_requests, late.per_request)
    };
    TradeOff::mark_cheapest(counts.into_iter().map(choice).collect())
}
