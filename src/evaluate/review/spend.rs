//! What the usage cost, by pool, scaler and team.

use std::collections::BTreeMap;

use super::{
    ReviewError, Spend, SpendLine,
    fleet::{GpuFleet, Member},
};
use crate::spec::CapacityType::{OnDemand, Reserved};

const UNASSIGNED: &str = "(commitment in no pool)";

pub(super) struct Bill {
    scaler: String,
    team: String,
    requests: Option<f64>,
    line: SpendLine,
}

/// Usage of no stated capacity type runs on whatever is committed beyond the reserved pools, and on demand above it.
/// Its pools share that bill by their hours.
pub(super) fn bills(fleet: &GpuFleet, hours: f64) -> Result<Vec<Bill>, ReviewError> {
    let committed = f64::from(fleet.stated_nodes().unwrap_or(0)) * f64::from(fleet.gpus_per_node());
    let shared = (committed - fleet.gpus_in_reserved_pools().0).max(0.0);
    let untyped = fleet.simultaneous(|id| id.capacity_type.is_none());
    let sum =
        |each: &dyn Fn(f64) -> f64| untyped.iter().map(|(_, gpus)| each(gpus.0)).sum::<f64>() * fleet.grid.step_hours();
    let (used, above) = (sum(&|gpus| gpus), sum(&|gpus| (gpus - shared).max(0.0)));
    let reserved_price = if shared > 0.0 { fleet.price(Reserved)? } else { 0.0 };
    let common = SpendLine {
        name: UNASSIGNED.to_owned(),
        cost: shared * hours * reserved_price + above * fleet.price(OnDemand)?,
        reserved_gpu_hours: shared * hours,
        unused_reserved_gpu_hours: sum(&|gpus| (shared - gpus).max(0.0)),
        ..SpendLine::default()
    };

    let mut bills = Vec::new();
    for member in &fleet.members {
        let mut line = match member.id.capacity_type {
            None => part_of(&common, if used > 0.0 { member.gpu_hours() / used } else { 0.0 }),
            Some(capacity_type) => {
                let price = fleet.options.prices.stated(&fleet.gpu_model, capacity_type).or(member.own_price());
                billed(member, price.map_or_else(|| fleet.price(capacity_type), Ok)?)
            }
        };
        let held = line.reserved_gpu_hours - line.unused_reserved_gpu_hours;
        let busy = if held > 0.0 { member.totals.utilization.map(|share| share * held) } else { Some(0.0) };
        line.idle_reserved_gpu_hours = busy.map(|busy| line.reserved_gpu_hours - busy);
        (line.name, line.gpu_hours) = (pool_name(member), member.gpu_hours());
        let requests = member.usage.requests(member.totals.steps as f64 * fleet.grid.step_hours());
        bills.push(Bill { scaler: member.id.scaler.clone(), team: member.usage.team.clone(), requests, line });
    }
    if used <= 0.0 && shared > 0.0 {
        let line = SpendLine { idle_reserved_gpu_hours: Some(common.reserved_gpu_hours), ..common };
        bills.push(Bill { scaler: UNASSIGNED.to_owned(), team: String::new(), requests: None, line });
    }
    Ok(bills)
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
    let parts: Vec<&str> = [&id.scaler, pool, &id.region].into_iter().filter(|part| !part.is_empty()).collect();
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
        by_pool: dearest_first(bills.iter().map(|bill| bill.line.clone())),
        by_scaler: grouped(|bill| &bill.scaler, "(all)"),
        by_team: if has_teams { grouped(|bill| &bill.team, "(no team)") } else { Vec::new() },
    }
}

fn dearest_first(lines: impl Iterator<Item = SpendLine>) -> Vec<SpendLine> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    lines
}
