//! A review's tables.

use super::wording::{gpu_name, money, rate, share, term, units};
use crate::{
    evaluate::review::{Commitment, Efficiency, GpuSpend, Monthly, Review, SpendLine, Survival, TradeOff},
    units::number,
};

/// A table whose first header names it.
pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Those of sums, or the chosen one.
    pub marked_rows: Vec<usize>,
}

impl Sheet {
    fn new(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let header = header.iter().map(|name| (*name).to_owned()).collect();
        Self { header, rows: rows.into_iter().collect(), marked_rows: Vec::new() }
    }

    fn marking(self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { marked_rows: rows.into_iter().collect(), ..self }
    }
}

/// For the terminal, which has no headings to say whose each is.
pub fn all_sheets(review: &Review) -> Vec<Sheet> {
    let mut sheets = vec![bridge(review)];
    for it in &review.commitments {
        let mut own = [efficiency(it), cases(it), terms(it), survival(it), by_reserve(it)];
        for sheet in own.iter_mut().filter(|_| review.commitments.len() > 1) {
            sheet.header[0] = format!("{}: {}", gpu_name(&it.gpu_model, &it.region), sheet.header[0]);
        }
        sheets.extend(own);
    }
    sheets.extend([by_attainment(review), charges(review)].into_iter().chain(spend(review)));
    sheets.retain(|sheet| !sheet.rows.is_empty());
    sheets
}

pub(super) fn bridge(review: &Review) -> Sheet {
    let (steps, monthly) = (review.decision.from_spend, review.decision.monthly);
    let level = |name: &str, amount| Some(vec![name.to_owned(), money(amount)]);
    let step = |name: &str, amount: f64| {
        let sign = if amount > 0.0 { "+" } else { "" };
        (amount != 0.0).then(|| vec![name.to_owned(), format!("{sign}{}", money(amount))])
    };
    let to_baseline = [
        level("Really spent, in an average month so far", steps.spent_per_month),
        step("In whole nodes that all share, at these prices", steps.repricing),
        step("Expected change in use", steps.change_in_use),
        step("Commitments that end", steps.commitments_ending),
        level("Baseline: the expected use, bought as today", monthly.baseline),
    ];
    let to_new_cost = [
        step("Another share on spot", steps.change_in_spot),
        step("The new commitment", steps.new_commitment),
        level("New cost", monthly.new_cost),
    ];
    let baseline = to_baseline.iter().flatten().count() - 1;
    let sheet =
        Sheet::new(&["From spend to new cost", "A month"], to_baseline.into_iter().chain(to_new_cost).flatten());
    let last = sheet.rows.len() - 1;
    sheet.marking([baseline, last])
}

pub(super) fn efficiency(it: &Commitment) -> Sheet {
    let row = |(name, it): (&str, Efficiency)| {
        let (coverage, utilization) = (it.coverage.map(share), it.utilization.map(share));
        let figures = [coverage, utilization, it.effective_rate.map(rate)];
        [name.to_owned()].into_iter().chain(figures.map(|figure| figure.unwrap_or("-".to_owned()))).collect()
    };
    let both = [("Bought as today", it.decision.as_today), ("As advised", it.decision.as_advised)];
    Sheet::new(&["Over the term", "Coverage", "Utilisation", "Effective rate"], both.map(row))
}

fn monthly(it: Monthly) -> [String; 3] {
    [it.baseline, it.saving, it.new_cost].map(money)
}

pub(super) fn cases(it: &Commitment) -> Sheet {
    let others = it.decision.cases.iter().map(|case| (case.name.as_str(), case.monthly));
    let all = [("demand is as expected", it.decision.monthly)].into_iter().chain(others);
    let row = |(name, figures): (&str, Monthly)| [name.to_owned()].into_iter().chain(monthly(figures)).collect();
    Sheet::new(&["A month, if", "Baseline", "Saving", "New cost"], all.map(row)).marking([0])
}

pub(super) fn terms(it: &Commitment) -> Sheet {
    let terms = &it.decision.terms;
    let rows = terms.iter().map(|case| {
        let history = if case.has_enough_history { "yes" } else { "no" }.to_owned();
        let saving = money(case.monthly.saving);
        vec![case.name.clone(), term(case.term_months), case.add_nodes.to_string(), money(case.owed), saving, history]
    });
    let chosen = terms.iter().position(|case| Some(&case.name) == it.term.as_ref());
    Sheet::new(&["On offer", "Term", "Best to add", "Owed", "Saving a month", "Enough history"], rows).marking(chosen)
}

pub(super) fn survival(it: &Commitment) -> Sheet {
    let row = |lost: String, survival: &Survival| {
        let place = match survival.region.as_deref() {
            None => " in a second region".to_owned(),
            Some(region) if region != it.region => format!(" in {region}"),
            Some(_) => String::new(),
        };
        vec![lost, units(it, Some(survival.extra_nodes)) + &place, money(survival.cost_per_month)]
    };
    let zone = it.outage.lost_zone.as_ref().map(|zone| row(format!("one of {} zones", it.outage.zones), zone));
    let region = row("the region".to_owned(), &it.outage.lost_region);
    Sheet::new(&["To survive the loss of", "Reserve as well", "Extra a month"], zone.into_iter().chain([region]))
}

pub(super) fn by_reserve(it: &Commitment) -> Sheet {
    trade_offs("Coverage", &it.outage.by_reserve, share)
}

pub(super) fn by_attainment(review: &Review) -> Sheet {
    trade_offs("Requests promised in time", &review.by_attainment, |share| format!("{}%", number(100.0 * share)))
}

fn trade_offs(name: &str, choices: &[TradeOff], named: fn(f64) -> String) -> Sheet {
    let row = |it: &TradeOff| {
        let name = named(it.share) + if it.is_cheapest { " (cheapest)" } else { "" };
        let figures = [it.late_requests_per_month, it.late_cost_per_month, it.gpu_cost_per_month, it.total_per_month];
        [name, it.reserved_gpus.to_string()].into_iter().chain(figures.map(money)).collect()
    };
    let header = [name, "GPUs reserved", "Late requests a month", "Their cost", "GPUs' cost", "Total"];
    Sheet::new(&header, choices.iter().map(row)).marking(choices.iter().position(|it| it.is_cheapest))
}

pub(super) fn charges(review: &Review) -> Sheet {
    let charges = &review.spend.charges;
    let row = |name: &str, used: f64, charge: f64| {
        vec![name.to_owned(), money(used), money(charge.round() - used.round()), money(charge)]
    };
    let total = row("total", charges.iter().map(|it| it.used).sum(), review.spend.total.cost);
    let rows = charges.iter().map(|it| row(&it.name, it.used, it.total)).chain([total]);
    let who = if review.spend.by_team.is_empty() { "Service" } else { "Team" };
    let header = [who, "What it used", "Its share of unused reserve", "Charge"];
    Sheet::new(&header, rows.filter(|_| charges.len() > 1)).marking([charges.len()])
}

/// A row for each type of GPU, since their hours do not add. Pools are left out where they would repeat the services.
pub(super) fn spend(review: &Review) -> Vec<Sheet> {
    let spend = &review.spend;
    let known = |value: Option<f64>| value.map_or("-".to_owned(), number);
    let rows = |line: &SpendLine| -> Vec<Vec<String>> {
        let is_mixed = line.by_gpu.len() > 1;
        let own = |it: &GpuSpend| {
            let gpu = gpu_name(&it.gpu_model, &it.region);
            let name = if is_mixed { format!("{}: {gpu}", line.name) } else { line.name.clone() };
            let per_request = known(line.cost_per_thousand_requests.filter(|_| !is_mixed));
            let hours = [it.gpu_hours, it.reserved_gpu_hours, it.unused_reserved_gpu_hours].map(number);
            [&[name, number(it.cost), per_request][..], &hours, &[known(it.idle_reserved_gpu_hours)]].concat()
        };
        let sum = [line.name.clone(), number(line.cost), known(line.cost_per_thousand_requests)];
        let sum = sum.into_iter().chain(std::iter::repeat_n("-".to_owned(), 4));
        line.by_gpu.iter().map(own).chain(is_mixed.then(|| sum.collect())).collect()
    };
    let sheet = |(first, lines): (&str, &[SpendLine])| {
        let header = [first, "Spend", "Per 1,000 requests", "GPU-hours", "Reserved hours", "Unused", "Idle"];
        Sheet::new(&header, lines.iter().chain((lines.len() > 1).then_some(&spend.total)).flat_map(rows))
    };
    let by_pool = if spend.by_pool.len() > spend.by_scaler.len() { &spend.by_pool[..] } else { &[] };
    [("Service", &spend.by_scaler[..]), ("Pool", by_pool)]
        .into_iter()
        .filter(|it| !it.1.is_empty())
        .map(sheet)
        .collect()
}
