//! One scaler's page.

use jiff::SignedDuration;

use super::{Listing, known};
use crate::{
    cluster::status::{PoolStatus, Sourced, Status},
    control::{Moment, ScalerView},
    report::{Chart, Colour, Page, Table, Tile, Tone, at, minute, number, percent},
};

/// A scaler that has just started still gets this much past on its axis.
const LEAST_PAST: SignedDuration = SignedDuration::from_mins(30);

pub(super) fn fill(page: &mut Page, listing: &Listing) {
    let status = &listing.status;
    for fault in listing.faults() {
        page.banner(Tone::Warning, &fault.reason, &[&fault.message]);
    }
    let Some(decision) = &status.decision else { return };
    let shadow = listing.in_shadow();
    let lines = [
        Some(decision.message.as_str()),
        shadow.then_some("In Shadow mode: this is what it would do, and nothing is scaled."),
    ];
    page.banner(Tone::Plain, &decision.reason, &lines.into_iter().flatten().collect::<Vec<_>>());
    if let Some(view) = &listing.view {
        let late = view.decision.lateness.map(|lateness| lateness.share).map_or("unknown".to_owned(), percent);
        let allowed = percent(1.0 - view.settings.objective.attainment);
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
            Tile::new(if shadow { "Late, simulated" } else { "Late requests" }, &late, &format!("{allowed} allowed")),
        ]);
        page.charts(&charts(view, shadow));
    }
    page.heading("Pools").table(&pools(&status.pools));
    page.heading("Forecaster").facts(&forecaster(status));
}

fn charts(view: &ScalerView, shadow: bool) -> [Chart; 3] {
    let (now, past) = (view.observation.at, &view.timeline);
    let start = past.first().map_or(now, |first| first.at).min(now - LEAST_PAST);
    let ahead = view.forecast.iter().flat_map(|forecast| {
        forecast.steps.iter().zip(1..).map(|(step, index)| (forecast.start + forecast.step * index, step))
    });
    let ahead = ahead.filter(|(end, _)| *end > now);
    let end = ahead.clone().map(|(end, _)| end).max().unwrap_or(now + view.settings.forecast.horizon);
    let chart = |title| Chart::over_time(title, start..end);
    let series = |read: fn(&Moment) -> f32| past.iter().map(move |moment| (at(moment.at), f64::from(read(moment))));
    let band = past.iter().map(|it| (at(it.at), f64::from(it.p50), f64::from(it.p90)));
    let band = band.chain(ahead.map(|(time, step)| (at(time), step.p50, step.p90)));
    [
        (chart("Demand").unit("requests a second").band("forecast, P50 to P90", Colour::Blue, band))
            .line("actual", Colour::Ink, series(|it| it.arrivals_per_second))
            .marker(at(now), "now"),
        (chart("Replicas").area("ready", Colour::Green, series(|it| it.ready))).steps(
            if shadow { "would have planned" } else { "planned" },
            Colour::Blue,
            series(|it| it.desired),
        ),
        chart("Queue").unit("requests waiting").height(110).area("waiting", Colour::Orange, series(|it| it.waiting)),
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
    for (name, score) in [("Live score", &forecast.live), ("Candidate's score", &forecast.candidate)] {
        facts.extend(score.as_ref().map(|score| {
            let (loss, within) = (number(score.loss), percent(score.p90_coverage));
            (name, format!("loss {loss}, {within} of minutes within P90, over {} forecasts", score.forecasts))
        }));
    }
    facts
}
