//! What the usage cost, by pool, scaler and team.

use std::collections::BTreeMap;

use super::{
    Charge, GpuSpend, ReviewError, Spend, SpendLine,
    fleet::{GpuFleet, Member},
};
use crate::spec::CapacityType::{OnDemand, Reserved};

const UNASSIGNED: &str = "(commitment in no pool)";

pub(super) struct Bill {
    scaler: String,
    team: String,
    /// The type of GPU and the region.
    place: (String, String),
    requests: Option<f64>,
    line: SpendLine,
    /// The part of the cost that is for reserve which no replica held.
    unused_cost: f64,
    /// Its share of that cost over all the pools of its place.
    shared_cost: f64,
}

pub(super) fn sum(bills: &[Bill]) -> f64 {
    bills.iter().map(|bill| bill.line.cost).sum()
}

/// Usage of no stated capacity type runs on whatever is committed beyond the reserved pools, and on demand above it.
/// Its pools share that bill by their hours.
pub(super) fn bills(fleet: &GpuFleet) -> Result<Vec<Bill>, ReviewError> {
    let (common, common_price) = common_bill(fleet)?;
    let bill = |scaler: &str, team: &str, requests, line: SpendLine, price: f64| Bill {
        scaler: scaler.to_owned(),
        team: team.to_owned(),
        place: (fleet.gpu_model.clone(), fleet.region.clone()),
        requests,
        unused_cost: line.unused_reserved_gpu_hours * price,
        shared_cost: line.unused_reserved_gpu_hours * price,
        line,
    };
    let mut bills = Vec::new();
    for member in &fleet.members {
        let (mut line, price) = match member.id.capacity_type {
            None if common.gpu_hours > 0.0 => (part_of(&common, member.gpu_hours() / common.gpu_hours), common_price),
            None => (SpendLine::default(), 0.0),
            Some(capacity_type) => {
                let price = fleet.options.prices.stated(&fleet.gpu_model, capacity_type).or(member.own_price());
                let price = price.map_or_else(|| fleet.price(capacity_type), Ok)?;
                (billed(member, price), price)
            }
        };
        let held = line.reserved_gpu_hours - line.unused_reserved_gpu_hours;
        let busy = if held > 0.0 { member.totals.utilization.map(|share| share * held) } else { Some(0.0) };
        line.idle_reserved_gpu_hours = busy.map(|busy| line.reserved_gpu_hours - busy);
        (line.name, line.gpu_hours) = (pool_name(member), member.gpu_hours());
        let requests = member.usage.requests(member.totals.steps as f64 * fleet.grid.step_hours());
        bills.push(bill(&member.id.scaler, &member.usage.team, requests, line, price));
    }
    if common.gpu_hours <= 0.0 && common.reserved_gpu_hours > 0.0 {
        let line = SpendLine { idle_reserved_gpu_hours: Some(common.reserved_gpu_hours), ..common };
        bills.push(bill(UNASSIGNED, "", None, line, common_price));
    }
    share_unused_reserve(&mut bills);
    Ok(bills)
}

/// With the price of its reserved hours.
fn common_bill(fleet: &GpuFleet) -> Result<(SpendLine, f64), ReviewError> {
    let (nodes_at, in_pools) = (fleet.stated_nodes_at(), fleet.gpus_in_reserved_pools().0);
    let (size, hours) = (f64::from(fleet.gpus_per_node()), fleet.grid.step_hours());
    let mut line = SpendLine { name: UNASSIGNED.to_owned(), ..SpendLine::default() };
    let mut rented = 0.0;
    for (index, gpus) in fleet.simultaneous(|id| id.capacity_type.is_none()) {
        let shared = (f64::from(nodes_at(fleet.grid.time_at(index))) * size - in_pools).max(0.0);
        line.gpu_hours += gpus.0 * hours;
        line.reserved_gpu_hours += shared * hours;
        line.unused_reserved_gpu_hours += (shared - gpus.0).max(0.0) * hours;
        rented += (gpus.0 - shared).max(0.0) * hours;
    }
    let price_of = |hours: f64, capacity_type| if hours > 0.0 { fleet.price(capacity_type) } else { Ok(0.0) };
    let reserved_price = price_of(line.reserved_gpu_hours, Reserved)?;
    line.cost = line.reserved_gpu_hours * reserved_price + rented * price_of(rented, OnDemand)?;
    Ok((line, reserved_price))
}

fn share_unused_reserve(bills: &mut [Bill]) {
    let unused: f64 = bills.iter().map(|bill| bill.unused_cost).sum();
    let hours: f64 = bills.iter().map(|bill| bill.line.gpu_hours).sum();
    for bill in bills.iter_mut().filter(|_| hours > 0.0) {
        bill.shared_cost = unused * bill.line.gpu_hours / hours;
    }
}

fn part_of(whole: &SpendLine, share: f64) -> SpendLine {
    SpendLine {
        cost: whole.cost * share,
        reserved_gpu_hours: whole.reserved_gpu_hours * share,
        unused_reserved_gpu_hours: whole.unused_reserved_gpu_hours * share,
        ..SpendLine::default()
    }
}

fn billed(member: &Member, price: f64) -> SpendLine {
    let gpu_hours = member.totals.billed_replica_hours * member.totals.gpus_per_replica;
    SpendLine {
        cost: gpu_hours * price,
        reserved_gpu_hours: if member.id.capacity_type == Some(Reserved) { gpu_hours } else { 0.0 },
        unused_reserved_gpu_hours: gpu_hours - member.gpu_hours(),
        ..SpendLine::default()
    }
}

pub(super) fn pool_name(member: &Member) -> String {
    let id = member.id;
    let pool = if id.pool.is_empty() { id.capacity_type.map_or("", |it| it.label()) } else { &id.pool };
    let parts: Vec<&str> =
        [&id.scaler, &id.machine, pool, &id.region].into_iter().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { "(all)".to_owned() } else { parts.join("/") }
}

pub(super) fn summarise(bills: &[Bill]) -> Spend {
    let mut requests: BTreeMap<&str, f64> = BTreeMap::new();
    for bill in bills {
        if let Some(count) = bill.requests {
            *requests.entry(&bill.scaler).or_default() += count;
        }
    }
    let total = |name: &str, bills: &[&Bill]| {
        let sum = |value: fn(&SpendLine) -> f64| bills.iter().fold(0.0, |sum, bill| sum + value(&bill.line));
        let counted = bills.iter().filter(|bill| requests.contains_key(bill.scaler.as_str()));
        let (cost, served) =
            counted.fold((0.0, 0.0), |sums, it| (sums.0 + it.line.cost, sums.1 + it.requests.unwrap_or(0.0)));
        SpendLine {
            name: name.to_owned(),
            cost: sum(|line| line.cost),
            gpu_hours: sum(|line| line.gpu_hours),
            cost_per_thousand_requests: (served > 0.0).then(|| 1000.0 * cost / served),
            reserved_gpu_hours: sum(|line| line.reserved_gpu_hours),
            unused_reserved_gpu_hours: sum(|line| line.unused_reserved_gpu_hours),
            idle_reserved_gpu_hours: bills.iter().map(|bill| bill.line.idle_reserved_gpu_hours).sum(),
            by_gpu: by_gpu(bills),
        }
    };
    let grouped = |key: fn(&Bill) -> &str, unnamed: &str| {
        let mut groups: BTreeMap<&str, Vec<&Bill>> = BTreeMap::new();
        for bill in bills {
            groups.entry(key(bill)).or_default().push(bill);
        }
        dearest_first(groups.iter().map(|(name, bills)| total(if name.is_empty() { unnamed } else { name }, bills)))
    };
    let has_teams = bills.iter().any(|bill| !bill.team.is_empty());
    Spend {
        total: total("total", &bills.iter().collect::<Vec<_>>()),
        by_pool: dearest_first(bills.iter().map(|bill| SpendLine { by_gpu: by_gpu(&[bill]), ..bill.line.clone() })),
        by_scaler: grouped(|bill| &bill.scaler, "(all)"),
        by_team: if has_teams { grouped(|bill| &bill.team, "(no team)") } else { Vec::new() },
        charges: charges(bills, has_teams),
    }
}

fn by_gpu(bills: &[&Bill]) -> Vec<GpuSpend> {
    let mut places: BTreeMap<&(String, String), Vec<&SpendLine>> = BTreeMap::new();
    for bill in bills {
        places.entry(&bill.place).or_default().push(&bill.line);
    }
    let total = |((gpu_model, region), lines): (&(String, String), Vec<&SpendLine>)| {
        let sum = |value: fn(&SpendLine) -> f64| lines.iter().fold(0.0, |sum, line| sum + value(line));
        GpuSpend {
            gpu_model: gpu_model.clone(),
            region: region.clone(),
            cost: sum(|line| line.cost),
            gpu_hours: sum(|line| line.gpu_hours),
            reserved_gpu_hours: sum(|line| line.reserved_gpu_hours),
            unused_reserved_gpu_hours: sum(|line| line.unused_reserved_gpu_hours),
            idle_reserved_gpu_hours: lines.iter().map(|line| line.idle_reserved_gpu_hours).sum(),
        }
    };
    places.into_iter().map(total).collect()
}

fn charges(bills: &[Bill], has_teams: bool) -> Vec<Charge> {
    let mut sums: BTreeMap<&str, (f64, f64)> = BTreeMap::new();
    for bill in bills {
        let (name, unnamed) = if has_teams { (&bill.team, "(no team)") } else { (&bill.scaler, "(all)") };
        let sum = sums.entry(if name.is_empty() { unnamed } else { name }).or_default();
        *sum = (sum.0 + bill.line.cost - bill.unused_cost, sum.1 + bill.shared_cost);
    }
    let charge = |(name, (used, unused_reserve)): (&str, (f64, f64))| Charge {
        name: name.to_owned(),
        used,
        unused_reserve,
        total: used + unused_reserve,
    };
    let mut charges: Vec<Charge> = sums.into_iter().map(charge).filter(|it| it.total > 1e-9).collect();
    charges.sort_by(|a, b| b.total.total_cmp(&a.total));
    charges
}

fn dearest_first(lines: impl Iterator<Item = SpendLine>) -> Vec<SpendLine> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    lines
}
