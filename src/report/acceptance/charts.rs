//! The time line, and cost against lateness.

use std::{collections::BTreeSet, ops::Range};

use crate::{
    evaluate::{Acceptance, Moment, Outcome, Phase, Setup, Timeline},
    report::{Chart, Colour, at},
    spec::Objective,
};

/// A log axis has no zero, so lateness below this percentage is drawn at it.
const LEAST_LATE_PERCENT: f64 = 0.01;

/// Reads one figure of a moment.
type Figure<'a> = &'a dyn Fn(&Moment) -> Option<f64>;

pub(super) fn time_line(acceptance: &Acceptance) -> Vec<Chart> {
    let own = &acceptance.timeline;
    let waiting: Figure = &|moment| moment.waiting;
    let late: Figure = &|moment| late_percent(moment, own.objective);
    let beside_rival = |chart: Chart, figure: Figure| {
        with_rival(chart, acceptance, "", figure).line("Foresail", Colour::Blue, points(own, figure))
    };
    vec![
        traffic(acceptance),
        replicas(acceptance),
        reasons(own),
        beside_rival(frame(own, "Queue", waiting).unit("requests waiting").height(60), waiting),
        beside_rival(frame(own, "Late requests", late).unit("% of arrivals").height(60).y_range(0.0..100.0), late),
    ]
}

/// Empty, and shaded where `figure` is unknown.
fn frame(timeline: &Timeline, title: &str, figure: Figure) -> Chart {
    Chart::over_time(title, timeline.window()).missing(spans(timeline, |moment| figure(moment).is_none()))
}

fn with_rival(chart: Chart, acceptance: &Acceptance, prefix: &str, figure: Figure) -> Chart {
    match acceptance.rival.as_ref().zip(acceptance.standings.get(1)) {
        Some((rival, standing)) => {
            chart.line(&format!("{prefix}{}", standing.label()), Colour::Orange, points(rival, figure))
        }
        None => chart,
    }
}

fn traffic(acceptance: &Acceptance) -> Chart {
    let own = &acceptance.timeline;
    let mut chart = frame(own, "Traffic", &|moment| moment.arrivals)
        .unit("requests a second")
        .height(130)
        .area("arrivals", Colour::Teal, points(own, |moment| moment.arrivals))
        .line("forecast peak", Colour::Teal, points(own, |moment| moment.expected))
        .line("planned for", Colour::Purple, points(own, |moment| moment.planned));
    for result in acceptance.phases.iter().filter(|result| result.phase == Phase::Baseline) {
        chart = chart.marker(at(own.time_at(result.steps.start)), &format!("{}x", result.load));
    }
    chart
}

fn replicas(acceptance: &Acceptance) -> Chart {
    let own = &acceptance.timeline;
    let ready: Figure = &|moment| moment.ready;
    let asked = points(own, |moment| Some(moment.ready? + moment.starting?));
    let starting = points(own, ready).zip(asked).map(|((time, ready), (_, asked))| (time, ready, asked));
    let chart = frame(own, "Replicas", ready)
        .height(130)
        .shade("shortage", Colour::Red, spans(own, |moment| moment.shortage))
        .area("ready", Colour::Blue, points(own, ready))
        .band("starting", Colour::Yellow, starting);
    with_rival(chart, acceptance, "ready under ", ready).steps(
        "decision",
        Colour::Blue,
        points(own, |moment| moment.desired),
    )
}

fn reasons(timeline: &Timeline) -> Chart {
    let names: BTreeSet<&str> = timeline.moments.iter().filter_map(|moment| moment.reason.as_deref()).collect();
    let chart = Chart::over_time("Reason for the decision", timeline.window()).height(14);
    names.into_iter().fold(chart.missing(spans(timeline, |moment| moment.reason.is_none())), |chart, name| {
        let colour = match name {
            "Forecast" => Colour::Blue,
            "Queue" => Colour::Pink,
            "ScaleDownDelay" => Colour::Teal,
            "MaxReplicas" | "MaxStartingReplicas" => Colour::Red,
            "MinReplicas" | "Schedule" => Colour::Green,
            "NoData" => Colour::Yellow,
            _ => Colour::Purple,
        };
        chart.strip(name, colour, spans(timeline, |moment| moment.reason.as_deref() == Some(name)))
    })
}

pub(super) fn cost_against_lateness(acceptance: &Acceptance, allowed: f64) -> Chart {
    let point = |outcome: Outcome| {
        ((100.0 * outcome.late_share().unwrap_or(0.0)).max(LEAST_LATE_PERCENT), outcome.replica_hours)
    };
    let standings: Vec<_> =
        acceptance.standings.iter().filter(|standing| standing.outcome.late_share().is_some()).collect();
    let costs = || standings.iter().map(|standing| standing.outcome.replica_hours);
    let shown = 0.8 * costs().fold(f64::MAX, f64::min).min(1e9)..1.08 * costs().fold(0.0, f64::max);
    let mut chart = Chart::xy("GPU-hours", "late requests, %: lower and further left is better")
        .log_x()
        .x_range(0.8 * LEAST_LATE_PERCENT..100.0)
        .y_range(shown.clone())
        .marker(100.0 * allowed, "objective");
    for (index, rule) in standings.chunk_by(|a, b| a.rule == b.rule).enumerate() {
        let colour = if index < 9 { Colour::nth(index) } else { Colour::Ink };
        let tried = frontier(rule.iter().flat_map(|standing| standing.trials.iter().copied().map(point)).collect());
        chart = chart.line("", colour, tried.into_iter().filter(|(_, cost)| shown.contains(cost)));
        chart = chart.dots(rule[0].rule, colour, rule.iter().map(|standing| point(standing.outcome)));
        if matches!(rule[0].setup, Setup::Simulated | Setup::Measured) {
            let (x, y) = point(rule[0].outcome);
            chart = chart.label(x, y, rule[0].rule);
        }
    }
    // Again, so that nothing covers Foresail.
    chart.dots("", Colour::nth(0), standings.first().map(|own| point(own.outcome)))
}

/// The points that no other beats on both counts, from the least late.
fn frontier(mut points: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    points.dedup_by(|later, kept| later.1 >= kept.1);
    points
}

/// A request is counted as late a little after it arrived, so one step's share may pass the whole.
pub(super) fn late_percent(moment: &Moment, objective: Objective) -> Option<f64> {
    let (late, arrivals) = (late_per_second(moment, objective)?, moment.arrivals?);
    Some(if late > 0.0 { 100.0 * late / arrivals.max(late) } else { 0.0 })
}

pub(super) fn late_per_second(moment: &Moment, objective: Objective) -> Option<f64> {
    objective.stated().filter_map(|(bound, _)| moment.misses[bound]).reduce(f64::max)
}

fn points(timeline: &Timeline, value: impl Fn(&Moment) -> Option<f64>) -> impl Iterator<Item = (f64, f64)> {
    let steps = timeline.moments.iter().enumerate();
    steps.map(move |(step, moment)| (at(timeline.time_at(step) + timeline.step / 2), value(moment).unwrap_or(f64::NAN)))
}

fn spans(timeline: &Timeline, holds: impl Fn(&Moment) -> bool) -> impl Iterator<Item = Range<f64>> {
    let steps = (0..timeline.moments.len()).filter(move |step| holds(&timeline.moments[*step]));
    steps.map(|step| at(timeline.time_at(step))..at(timeline.time_at(step + 1)))
}
