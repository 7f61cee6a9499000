//! A review as CSV with one figure a row, ready for a pivot table. Measures have their names in the JSON.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::evaluate::review::{Commitment, GpuSpend, Review, SpendLine};

const HEADER: [&str; 9] = ["section", "gpu", "name", "measure", "value", "region", "currency", "from", "to"];

pub fn csv(review: &Review) -> String {
    let mut rows = Rows { review, lines: Vec::new() };
    rows.write(HEADER.map(str::to_owned));
    let whole = Scope { gpu: "", region: "", dates: [review.from, review.to] };
    rows.add("period", whole, "", &serde_json::json!({"daysObserved": review.days_observed}));
    for warning in &review.warnings {
        rows.add_text("warning", whole, "", "text", warning);
    }
    let term_end = review.commitments.iter().map(|it| it.decision.ends).max().unwrap_or(review.to);
    let coming = Scope { dates: [review.to, term_end], ..whole };
    rows.add("decision", coming, "total", &review.decision);
    rows.add("fromSpend", coming, "total", &review.decision.from_spend);
    if review.commitments.iter().all(|it| it.gpu_model == review.commitments[0].gpu_model) {
        rows.add("recommended", whole, "", &review.recommended);
    } else {
        rows.add("recommended", whole, "", &review.recommended.outcome);
    }
    for it in &review.commitments {
        let scope = Scope { gpu: &it.gpu_model, region: &it.region, ..whole };
        rows.add_decision(it, scope);
        rows.add_commitment(it, scope);
    }
    for choice in &review.by_attainment {
        rows.add("byAttainment", coming, &choice.share.to_string(), choice);
    }
    let spend = &review.spend;
    rows.add_spend("spend", whole, "", &spend.total);
    for (section, group) in [("team", &spend.by_team), ("scaler", &spend.by_scaler), ("pool", &spend.by_pool)] {
        for line in group {
            rows.add_spend(section, whole, &line.name, line);
        }
    }
    for charge in &spend.charges {
        rows.add("charge", whole, &charge.name, charge);
    }
    rows.lines.join("\n")
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    gpu: &'a str,
    region: &'a str,
    dates: [Timestamp; 2],
}

struct Rows<'a> {
    review: &'a Review,
    lines: Vec<String>,
}

impl Rows<'_> {
    fn add_decision(&mut self, it: &Commitment, observed: Scope) {
        let decision = &it.decision;
        let scope = Scope { dates: [decision.starts, decision.ends], ..observed };
        self.add("decision", scope, "", decision);
        self.add_text("decision", scope, "", "lookAgain", &decision.look_again.to_string());
        self.add("fromSpend", scope, "", &decision.from_spend);
        self.add("projection", scope, "", &decision.projection);
        self.add("asToday", scope, "", &decision.as_today);
        self.add("asAdvised", scope, "", &decision.as_advised);
        for step in &decision.later_steps {
            self.add("laterStep", Scope { dates: [step.at, decision.ends], ..scope }, "", step);
        }
        decision.cases.iter().for_each(|case| self.add("case", scope, &case.name, case));
        decision.terms.iter().for_each(|case| self.add("onOffer", scope, &case.name, case));
        self.add("outage", scope, "zone", &it.outage.lost_zone);
        self.add("outage", scope, "region", &it.outage.lost_region);
        it.outage.by_reserve.iter().for_each(|it| self.add("byReserve", scope, &it.reserved_gpus.to_string(), it));
    }

    fn add_commitment(&mut self, it: &Commitment, scope: Scope) {
        self.add("commitment", scope, it.term.as_deref().unwrap_or_default(), it);
        self.add("pricePerGpuHour", scope, "", &it.price_per_gpu_hour);
        self.add("pricePerGpuHour", scope, "spot", &it.price_per_gpu_hour.spot_overhead);
        for (section, cases) in [("scenario", &it.scenarios), ("term", &it.terms)] {
            for case in cases {
                self.add(section, scope, &case.name, case);
            }
        }
        for curve in &it.curves {
            for point in curve.points.iter().step_by(5) {
                self.add("curve", scope, &format!("{} P{}", curve.days, point.percentile), point);
            }
        }
    }

    /// Money adds up over types of GPU, and hours do not.
    fn add_spend(&mut self, section: &str, whole: Scope, name: &str, line: &SpendLine) {
        if let [only] = &line.by_gpu[..] {
            return self.add(section, Scope { gpu: &only.gpu_model, region: &only.region, ..whole }, name, line);
        }
        let money = serde_json::json!({"cost": line.cost, "costPerThousandRequests": line.cost_per_thousand_requests});
        self.add(section, whole, name, &money);
        for part @ GpuSpend { gpu_model, region, .. } in &line.by_gpu {
            self.add(&format!("{section}ByGpu"), Scope { gpu: gpu_model, region, ..whole }, name, part);
        }
    }

    /// Every number that `figures` has at its top.
    fn add(&mut self, section: &str, scope: Scope, name: &str, figures: &impl Serialize) {
        let figures: Value = serde_json::to_value(figures).expect("findings are plain data");
        for (measure, value) in figures.as_object().into_iter().flatten().filter(|(_, value)| value.is_number()) {
            self.add_row(section, scope, name, measure, value.to_string());
        }
    }

    fn add_text(&mut self, section: &str, scope: Scope, name: &str, measure: &str, text: &str) {
        self.add_row(section, scope, name, measure, guard_formula(text));
    }

    fn add_row(&mut self, section: &str, scope: Scope, name: &str, measure: &str, value: String) {
        let currency = self.review.currency.as_deref().unwrap_or_default();
        let [section, gpu, name, measure, region, currency] =
            [section, scope.gpu, name, measure, scope.region, currency].map(guard_formula);
        let [from, to] = scope.dates.map(|time| time.to_string());
        self.write([section, gpu, name, measure, value, region, currency, from, to]);
    }

    fn write(&mut self, cells: [String; HEADER.len()]) {
        // A spreadsheet that splits at semicolons or tabs would find cells of its own in an unquoted name.
        let quoted = |cell: String| {
            if cell.contains([',', ';', '"', '\n', '\r', '\t']) {
                format!("\"{}\"", cell.replace('"', "\"\""))
            } else {
                cell
            }
        };
        self.lines.push(cells.map(quoted).join(","));
    }
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first.
pub fn guard_formula(name: &str) -> String {
    if is_like_a_formula(name) { format!("'{name}") } else { name.to_owned() }
}

/// The inverse of [`guard_formula`].
pub fn unguard_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| is_like_a_formula(name)).unwrap_or(cell)
}

/// One that is guarded already counts, so that it too comes back as it was.
fn is_like_a_formula(name: &str) -> bool {
    name.trim_start_matches('\'').trim_start().starts_with(['=', '+', '-', '@'])
}
