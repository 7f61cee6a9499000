//! The time line, and cost against lateness.

use std::{collections::BTreeSet, ops::Range};

use crate::{
    report::{Chart, Colour, at},
    simulate::{Acceptance, Moment, Outcome, Phase, Setup, Standing, Timeline},
};

/// A log axis has no zero, so lateness below this percentage is drawn at it.
const LEAST_LATE_PERCENT: f64 = 0.01;

pub(super) fn time_line(acceptance: &Acceptance) -> Vec<Chart> {
    let own = &acceptance.timeline;
    let rival = acceptance.rival.as_ref().zip(acceptance.standings.get(1).map(Standing::label));
    let chart = |title: &str, unit: &str, height: u32, value: fn(&Moment) -> Option<f64>| {
        Chart::over_time(title, own.window()).unit(unit).height(height).missing(spans(own, |it| value(it).is_none()))
    };
    let with_rival = |chart: Chart, what: &str, value: fn(&Moment) -> Option<f64>| match &rival {
        Some((timeline, name)) => chart.line(&format!("{what}{name}"), Colour::Orange, points(timeline, value)),
        None => chart,
    };

    let mut traffic = chart("Traffic", "requests a second", 130, |it| it.arrivals)
        .area("arrivals", Colour::Teal, points(own, |it| it.arrivals))
        .line("forecast peak", Colour::Teal, points(own, |it| it.expected))
        .line("planned for", Colour::Purple, points(own, |it| it.planned));
    for result in acceptance.phases.iter().filter(|result| result.phase == Phase::Baseline) {
        traffic = traffic.marker(at(own.time_at(result.steps.start)), &format!("{}x", result.load));
    }
    let starting = points(own, |it| it.ready).zip(points(own, |it| it.starting));
    let replicas = chart("Replicas", "", 130, |it| it.ready)
        .shade("shortage", Colour::Red, spans(own, |it| it.shortage))
        .area("ready", Colour::Blue, points(own, |it| it.ready))
        .band("starting", Colour::Yellow, starting.map(|((x, ready), (_, starting))| (x, ready, ready + starting)));
    let replicas = with_rival(replicas, "ready under ", |it| it.ready).steps(
        "decision",
        Colour::Blue,
        points(own, |it| it.desired),
    );
    let queue = with_rival(chart("Queue", "requests waiting", 60, |it| it.waiting), "", |it| it.waiting);
    let late =
        with_rival(chart("Late requests", "% of arrivals", 60, |it| it.late).y_range(0.0..100.0), "", late_percent);
    vec![
        traffic,
        replicas,
        reasons(own),
        queue.line("Foresail", Colour::Blue, points(own, |it| it.waiting)),
        late.line("Foresail", Colour::Blue, points(own, late_percent)),
    ]
}

fn reasons(timeline: &Timeline) -> Chart {
    let names: BTreeSet<&str> = timeline.moments.iter().filter_map(|moment| moment.reason.as_deref()).collect();
    let chart = Chart::over_time("Reason for the decision", timeline.window()).height(14);
    names.into_iter().fold(chart.missing(spans(timeline, |it| it.reason.is_none())), |chart, name| {
        let colour = match name {
            "Forecast" => Colour::Blue,
            "Queue" => Colour::Pink,
            "ScaleDownDelay" => Colour::Teal,
            "MaxReplicas" | "MaxStartingReplicas" => Colour::Red,
            "MinReplicas" | "Schedule" => Colour::Green,
            "NoData" => Colour::Yellow,
            _ => Colour::Purple,
        };
        chart.strip(name, colour, spans(timeline, |it| it.reason.as_deref() == Some(name)))
    })
}

pub(super) fn cost_against_lateness(acceptance: &Acceptance, allowed: f64) -> Chart {
    let point = |outcome: Outcome| ((100.0 * outcome.late_share()).max(LEAST_LATE_PERCENT), outcome.replica_hours);
    let standings: Vec<_> = acceptance.standings.iter().filter(|standing| standing.outcome.requests > 0.0).collect();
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
fn late_percent(moment: &Moment) -> Option<f64> {
    let (late, arrivals) = (moment.late?, moment.arrivals?);
    Some(if late > 0.0 { 100.0 * late / arrivals.max(late) } else { 0.0 })
}

fn points(timeline: &Timeline, value: fn(&Moment) -> Option<f64>) -> impl Iterator<Item = (f64, f64)> {
    let steps = timeline.moments.iter().enumerate();
    steps.map(move |(step, moment)| (at(timeline.time_at(step) + timeline.step / 2), value(moment).unwrap_or(f64::NAN)))
}

fn spans(timeline: &Timeline, holds: impl Fn(&Moment) -> bool) -> impl Iterator<Item = Range<f64>> {
    let steps = (0..timeline.moments.len()).filter(move |step| holds(&timeline.moments[*step]));
    steps.map(|step| at(timeline.time_at(step))..at(timeline.time_at(step + 1)))
}
