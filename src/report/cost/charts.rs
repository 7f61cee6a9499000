//! A review's charts.

use jiff::Timestamp;

use super::wording::units;
use crate::{
    evaluate::review::{Basis, Commitment, CurvePoint, TradeOff},
    report::{Chart, Colour, at},
};

const MARKED_PERCENTILES: [usize; 2] = [80, 95];
const HEIGHT: u32 = 170;

pub(super) fn use_over_time(it: &Commitment, from: Timestamp) -> Chart {
    let (decision, projection) = (&it.decision, &it.decision.projection);
    let name = if projection.basis == Basis::Stated { "stated growth" } else { "expected" };
    let band = projection.path.iter().map(|it| (at(it.at), it.low, it.high));
    let mut chart = Chart::over_time("Use and commitment", from..decision.ends).unit("GPUs").height(HEIGHT);
    if projection.path.iter().any(|it| it.high > it.low) {
        chart = chart.band("95% range of the trend", Colour::Orange, band);
    }
    chart
        .line("each day's mean", Colour::Blue, projection.history.iter().map(|day| (at(day.at), day.gpus)))
        .line(name, Colour::Orange, projection.path.iter().map(|it| (at(it.at), it.gpus)))
        .steps("reserved", Colour::Green, reserved_over_time(it))
        .marker(at(decision.starts), "term starts")
}

fn reserved_over_time(it: &Commitment) -> Vec<(f64, f64)> {
    let decision = &it.decision;
    let ends = decision.existing.iter().filter_map(|held| held.ends).filter(|end| *end < decision.ends);
    let mut changes: Vec<Timestamp> = ends.chain([decision.starts, decision.ends]).collect();
    changes.sort_unstable();
    let gpus = |time: Timestamp| {
        let held = decision.existing.iter().filter(|held| held.ends.is_none_or(|end| end > time));
        f64::from(it.gpus_per_node) * f64::from(it.add_nodes + held.map(|held| held.nodes).sum::<u32>())
    };
    changes.into_iter().map(|time| (at(time), gpus(time))).collect()
}

pub(super) fn load_duration(it: &Commitment) -> Chart {
    let title = "Use so far, from the quietest hour to the busiest";
    let chart = by_percentile(it, title, "% of the time in which use was this or less", |point| point.nodes);
    chart.unit(&units(it, None)).level(f64::from(it.reserved_nodes()), "reserved, as advised")
}

pub(super) fn cost_by_percentile(it: &Commitment) -> Chart {
    let title = "What that use would have cost, by how much is reserved";
    by_percentile(it, title, "% of the time in which the reserve is enough", |point| point.cost_per_hour)
        .unit("an hour")
}

fn by_percentile(it: &Commitment, title: &str, axis: &str, value: fn(&CurvePoint) -> f64) -> Chart {
    let mut chart = Chart::xy(title, axis).x_range(0.0..100.0).height(HEIGHT);
    for (index, curve) in it.curves.iter().enumerate() {
        let name = if curve.days == "all" { "all days" } else { curve.days };
        chart = chart.line(name, Colour::nth(index), curve.points.iter().map(|it| (it.percentile.into(), value(it))));
    }
    MARKED_PERCENTILES.into_iter().fold(chart, |chart, mark| chart.marker(mark as f64, &format!("{mark}%")))
}

pub(super) fn trade_off(title: &str, axis: &str, choices: &[TradeOff]) -> Chart {
    let line = |value: fn(&TradeOff) -> f64| choices.iter().map(move |it| (100.0 * it.share, value(it)));
    let cheapest = choices.iter().filter(|it| it.is_cheapest).map(|it| (100.0 * it.share, it.total_per_month));
    let lowest = choices.first().map_or(0.0, |it| (100.0 * it.share).floor().min(99.0));
    (Chart::xy(title, axis).x_range(lowest..100.0).unit("a month").height(HEIGHT))
        .line("total", Colour::Blue, line(|it| it.total_per_month))
        .line("GPUs", Colour::Grey, line(|it| it.gpu_cost_per_month))
        .line("late requests", Colour::Red, line(|it| it.late_cost_per_month))
        .dots("cheapest", Colour::Green, cheapest)
}
