//! A review in words and tables.

use crate::{
    evaluate::review::{Alternative, Commitment, Outcome, Review, SpendLine},
    units::{minute, number},
};

/// A table whose first header names it.
pub struct Sheet {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

pub fn period(review: &Review) -> String {
    let (days, from, to) = (number(review.days_observed), minute(review.from), minute(review.to));
    format!("{days} days observed, {from} to {to}. Amounts are for those days, in the currency of the prices.")
}

pub fn gpu_name(commitment: &Commitment) -> String {
    let model = if commitment.gpu_model.is_empty() { "GPU" } else { &commitment.gpu_model };
    format!("{} {model}", commitment.region).trim().to_owned()
}

/// What to do, then why.
pub fn advice(it: &Commitment) -> (String, Vec<String>) {
    let (busy, break_even) = (share(it.expected_utilization), share(it.break_even_utilization));
    let existing = match it.existing_nodes {
        0 => String::new(),
        count => format!(" beyond the {count} committed"),
    };
    let existing = if it.region.is_empty() { existing } else { format!(" in {}{existing}", it.region) };
    let price = &it.price_per_gpu_hour;
    let spot = price.spot.map_or("no spot".to_owned(), |spot| {
        format!("spot {} for up to {}% of usage", number(spot), number(it.max_spot_percent))
    });
    let listing = it.listing.as_ref().map(|listing| format!(" ({listing})")).unwrap_or_default();
    let (reserved, on_demand, paid) = (number(price.reserved), number(price.on_demand), number(price.existing));
    let paid = if it.existing_nodes > 0 && paid != reserved { format!(" (existing {paid})") } else { String::new() };
    let prices = format!("Per GPU-hour{listing}: reserved {reserved}{paid}, on-demand {on_demand}, {spot}.");
    if it.add_nodes == 0 {
        let why = if it.break_even_utilization > 1.0 {
            "A reservation costs more than the capacity that it would replace, even if always busy.".to_owned()
        } else {
            format!("One more would be busy {busy} of the time, and breaks even at {break_even}.")
        };
        return (format!("Reserve no {}{existing}", units(it, None)), vec![why, prices]);
    }
    let term = it.term.as_ref().map(|term| format!(" ({term})")).unwrap_or_default();
    let Outcome { cost_today, cost_all_on_demand, saving_against_today, saving_against_on_demand, .. } = it.outcome;
    let lines = vec![
        format!(
            "That saves {} against today's commitment and {} against all on-demand.",
            saving(saving_against_today, cost_today),
            saving(saving_against_on_demand, cost_all_on_demand)
        ),
        format!("What is added would be busy {busy} of the time, and breaks even at {break_even}."),
        format!("The whole commitment covers all usage {} of the time.", share(it.quantile_reserved)),
        prices,
    ];
    (format!("Reserve {}{existing}{term}", units(it, Some(it.add_nodes))), lines)
}

/// As in `3 nodes of 8 H100` or `1 GPU`.
pub(super) fn units(it: &Commitment, count: Option<u32>) -> String {
    let plural = if count == Some(1) { "" } else { "s" };
    let units = match it.gpus_per_node {
        1 => format!("{} GPU{plural}", it.gpu_model),
        size if it.gpu_model.is_empty() => format!("node{plural} of {size} GPUs"),
        size => format!("node{plural} of {size} {}", it.gpu_model),
    };
    format!("{} {}", count.map(|count| count.to_string()).unwrap_or_default(), units.trim()).trim().to_owned()
}

pub fn commitment_sheets(it: &Commitment) -> Vec<Sheet> {
    let as_seen = Alternative { name: "nothing changes".to_owned(), best_add_nodes: it.add_nodes, outcome: it.outcome };
    let row = |case: &Alternative| {
        let outcome = case.outcome;
        vec![
            case.name.clone(),
            number(outcome.cost),
            number(outcome.cost_today),
            saving(outcome.saving_against_today, outcome.cost_today),
            saving(outcome.saving_against_on_demand, outcome.cost_all_on_demand),
            case.best_add_nodes.to_string(),
        ]
    };
    let header = |first| vec![first, "Cost", "With today's", "Saved on today's", "Saved on on-demand", "Best to add"];
    let cases = Sheet { header: header("If"), rows: [as_seen].iter().chain(&it.scenarios).map(row).collect() };
    let terms = Sheet { header: header("Term"), rows: it.terms.iter().map(row).collect() };
    [cases, terms].into_iter().filter(|sheet| !sheet.rows.is_empty()).collect()
}

/// Groupings that would only repeat the one after them are left out.
pub fn spend_sheets(review: &Review) -> Vec<Sheet> {
    let spend = &review.spend;
    let known = |value: Option<f64>| value.map_or("-".to_owned(), number);
    let row = |line: &SpendLine| {
        vec![
            line.name.clone(),
            number(line.cost),
            number(line.gpu_hours),
            known(line.cost_per_thousand_requests),
            number(line.reserved_gpu_hours),
            number(line.unused_reserved_gpu_hours),
            known(line.idle_reserved_gpu_hours),
        ]
    };
    let sheet = |(first, lines): (&'static str, &[SpendLine])| Sheet {
        header: vec![first, "Spend", "GPU-hours", "Per 1,000 requests", "Reserved hours", "Unused", "Idle"],
        rows: lines.iter().chain((lines.len() > 1).then_some(&spend.total)).map(row).collect(),
    };
    let by_pool = if spend.by_pool.len() > spend.by_scaler.len() { &spend.by_pool[..] } else { &[] };
    let groups = [("Team", &spend.by_team[..]), ("Scaler", &spend.by_scaler), ("Pool", by_pool)];
    groups.into_iter().filter(|(_, lines)| !lines.is_empty()).map(sheet).collect()
}

pub(super) fn share(value: f64) -> String {
    if value.is_finite() { format!("{:.0}%", value * 100.0) } else { "n/a".to_owned() }
}

fn saving(amount: f64, of: f64) -> String {
    if of > 0.0 { format!("{} ({})", number(amount), share(amount / of)) } else { number(amount) }
}
