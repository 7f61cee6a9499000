//! One scaler's page.

use jiff::SignedDuration;

use super::{Listing, known};
use crate::{
    cluster::status::{PoolStatus, Sourced, Status},
    control::{ChartPoint, ScalerView, StatedLateness, is_fault},
    report::{Chart, Colour, Page, Table, Tile, Tone, at, forecast},
    units::{MINUTE, format_duration, minute, number, percent},
};

/// A scaler that has just started still gets this much past on its axis.
const LEAST_PAST: SignedDuration = SignedDuration::from_mins(30);

pub(super) fn fill(page: &mut Page, listing: &Listing) {
    let status = &listing.status;
    for condition in listing.unmet_conditions() {
        let tone = if is_fault(condition) { Tone::Warning } else { Tone::Plain };
        page.banner(tone, &condition.reason, &[&condition.message]);
    }
    for share in &status.budgets {
        page.paragraph(&format!("{}.", share.describe()));
    }
    if listing.roles.is_empty() {
        fill_decision(page, listing);
    }
    for (name, role) in &listing.roles {
        fill_decision(page.heading(&format!("Role {name}")), role);
    }
}

fn fill_decision(page: &mut Page, listing: &Listing) {
    let status = &listing.status;
    let Some(decision) = &status.decision else { return };
    let shadow = listing.in_shadow();
    let lines = [
        Some(decision.message.as_str()),
        shadow.then_some("In Shadow mode: this is what it would do, and nothing is scaled."),
    ];
    page.banner(Tone::Plain, &decision.reason, &lines.into_iter().flatten().collect::<Vec<_>>());
    for doubt in &decision.doubts {
        page.banner(Tone::Warning, "Doubted", &[format!("At {}, {}.", minute(doubt.time), doubt.message)]);
    }
    if let Some(view) = &listing.view {
        page.tiles([
            Tile::new(
                if shadow { "Would have planned" } else { "Replicas planned" },
                &known(status.desired_replicas),
                &format!("{} ready", known(status.ready_replicas)),
            ),
            Tile::new(
                "Requests a second",
                &known(view.observation.traffic.arrivals_per_second),
                &format!("peak of {} expected", known(view.decision.forecast.map(|term| term.expected_rate))),
            ),
            Tile::new(
                "Waiting",
                &known(view.observation.traffic.waiting),
                &format!("{} running", known(view.observation.traffic.running)),
            ),
            late_tile(status, view, shadow),
        ]);
        page.charts(&charts(view, shadow));
    }
    page.heading("Pools").table(&pools(&status.pools));
    page.heading("Forecaster").facts(&forecaster(status));
    if let Some((forecast, explanation)) =
        listing.view.as_ref().and_then(|it| it.forecast.as_ref().zip(it.explanation.as_ref()))
    {
        forecast::add_explanation(page, forecast, explanation, "requests a second");
    }
}

fn late_tile(status: &Status, view: &ScalerView, shadow: bool) -> Tile {
    let label = if shadow { "Late, simulated" } else { "Late requests" };
    match StatedLateness::of(status) {
        Some(lateness) => {
            Tile::new(label, &percent(lateness.share), &lateness.basis(&view.settings, view.observation.at))
        }
        None => Tile::new(label, "unknown", &format!("{} may be", percent(view.settings.objective.allowed_share()))),
    }
}

fn charts(view: &ScalerView, shadow: bool) -> [Chart; 3] {
    let (now, past) = (view.observation.at, &view.chart);
    let start = past.first().map_or(now, |first| first.at).min(now - LEAST_PAST);
    let ahead = view.forecast.iter().flat_map(|forecast| {
        forecast.steps.iter().zip(1..).map(|(step, index)| (forecast.start + forecast.step * index, step))
    });
    let ahead = ahead.filter(|(end, _)| *end > now);
    let end = ahead.clone().map(|(end, _)| end).max().unwrap_or(now + view.settings.forecast.horizon);
    let chart = |title| Chart::over_time(title, start..end);
    let series = |read: fn(&ChartPoint) -> f32| past.iter().map(move |point| (at(point.at), f64::from(read(point))));
    // A forecast of the next minute would hide the misses that there was no time to make up for.
    let foretold = past.iter().map(|point| (point.at + MINUTE * i32::from(point.minutes_ahead), point));
    let foretold = foretold.filter(|(time, point)| point.p50.is_finite() && *time <= now);
    let foretold = foretold.map(|(time, point)| (at(time), f64::from(point.p50), f64::from(point.p90)));
    let minutes_ahead = past.iter().map(|point| i32::from(point.minutes_ahead)).rfind(|minutes| *minutes > 0);
    let before = format_duration(minutes_ahead.map_or(view.settings.forecast.horizon, |minutes| MINUTE * minutes));
    [
        (chart("Demand").unit("requests a second; forecasts from P50 to P90"))
            .band(&format!("forecast {before} before"), Colour::Purple, foretold)
            .band("forecast now", Colour::Blue, ahead.map(|(time, step)| (at(time), step.p50, step.p90)))
            .line("actual", Colour::Ink, series(|point| point.arrivals_per_second))
            .marker(at(now), "now"),
        (chart("Replicas").area("ready", Colour::Green, series(|point| point.ready))).steps(
            if shadow { "would have planned" } else { "planned" },
            Colour::Blue,
            series(|point| point.desired),
        ),
        chart("Queue").unit("requests waiting").height(110).area(
            "waiting",
            Colour::Orange,
            series(|point| point.waiting),
        ),
    ]
}

fn pools(pools: &[PoolStatus]) -> Table {
    fn sourced<T: ToString>(figure: Option<&Sourced<T>>) -> String {
        figure.map_or("unknown".to_owned(), |figure| format!("{} ({})", figure.value.to_string(), figure.source))
    }
    let weighed = pools.iter().any(|pool| pool.weight.is_some());
    let header = [
        "Pool",
        "Planned",
        "Ready",
        "Starting",
        "Requests/s a replica",
        "Start-up",
        "Cost per 1,000",
        "Health",
        "State",
    ];
    let mut table = Table::new(&header[..if weighed { 9 } else { 6 }]);
    for pool in pools {
        let replica = pool.replica.clone().unwrap_or_default();
        let mut cells = vec![
            pool.name.clone(),
            pool.desired_replicas.to_string(),
            known(pool.ready_replicas),
            known(pool.starting_replicas),
            sourced(replica.max_requests_per_second.as_ref()),
            sourced(replica.startup_time.as_ref()),
        ];
        if let Some(weight) = &pool.weight {
            cells.extend([
                number(weight.cost_per_thousand_requests),
                number(weight.health),
                weight.availability.clone(),
            ]);
        }
        table.row(&cells);
    }
    table
}

fn forecaster(status: &Status) -> Vec<(&'static str, String)> {
    let Some(forecast) = &status.forecast else { return Vec::new() };
    let mut facts = vec![("Model", forecast.model.clone()), ("History", forecast.history.clone())];
    facts.extend(forecast.trained_time.map(|time| ("Trained", minute(time))));
    for (name, score) in [
        ("Live score", &forecast.live),
        ("Candidate's score", &forecast.candidate),
        ("External score", &forecast.external),
    ] {
        facts.extend(score.as_ref().map(|score| {
            let (loss, within) = (number(score.loss), percent(score.p90_coverage));
            (name, format!("loss {loss}, {within} of minutes within P90, over {} forecasts", score.forecasts))
        }));
    }
    facts
}
