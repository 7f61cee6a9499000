//! A review as CSV with one figure a row, ready for a pivot table. Measures have their names in the JSON.

use serde::Serialize;
use serde_json::Value;

use crate::evaluate::review::Review;

pub fn csv(review: &Review) -> String {
    let mut lines = vec!["section,gpu,name,measure,value".to_owned()];
    let mut add = |section: &str, gpu: &str, name: &str, figures: Value| {
        for (measure, value) in figures.as_object().into_iter().flatten().filter(|(_, value)| value.is_number()) {
            lines.push(format!("{section},{},{},{measure},{value}", text(gpu), text(name)));
        }
    };
    add("period", "", "", serde_json::json!({"daysObserved": review.days_observed}));
    add("recommended", "", "", figures(&review.recommended));
    for it in &review.commitments {
        let gpu = if it.region.is_empty() { it.gpu_model.clone() } else { format!("{}@{}", it.gpu_model, it.region) };
        add("commitment", &gpu, it.term.as_deref().unwrap_or_default(), figures(it));
        add("pricePerGpuHour", &gpu, "", figures(&it.price_per_gpu_hour));
        for (section, cases) in [("scenario", &it.scenarios), ("term", &it.terms)] {
            for case in cases {
                add(section, &gpu, &case.name, figures(case));
            }
        }
        for curve in &it.curves {
            for point in curve.points.iter().step_by(5) {
                add("curve", &gpu, &format!("{} P{}", curve.days, point.percentile), figures(point));
            }
        }
    }
    let spend = &review.spend;
    add("spend", "", "", figures(&spend.total));
    for (section, group) in [("team", &spend.by_team), ("scaler", &spend.by_scaler), ("pool", &spend.by_pool)] {
        for line in group {
            add(section, "", &line.name, figures(line));
        }
    }
    lines.join("\n")
}

fn figures(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("findings are plain data")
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

fn text(name: &str) -> String {
    let name = guard_formula(name);
    if name.contains([',', ';', '"', '\n', '\r', '\t']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name }
}
