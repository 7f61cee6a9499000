//! The read-only status page. It needs no script and no outside asset.

mod detail;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};

use crate::{
    cluster::{Key, status::Status},
    control::{Control, ScalerView},
    report::{Page, Tile, Tone, escape, number},
    spec::Mode,
};

/// What the pages show: a live replica, or the demo.
pub trait PageSource: Send + Sync + 'static {
    fn scalers(&self) -> Vec<Listing>;
    /// One line on where the figures come from, and whether they can be trusted.
    fn origin(&self) -> (Tone, String);
    fn refresh_seconds(&self) -> u32;
}

#[derive(Clone)]
pub struct Listing {
    pub key: Key,
    /// The decision in force.
    pub status: Status,
    pub view: Option<Arc<ScalerView>>,
}

impl Listing {
    fn in_shadow(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.settings.mode == Mode::Shadow)
    }

    fn faults(&self) -> impl Iterator<Item = &crate::cluster::status::Condition> {
        self.status.conditions.iter().filter(|condition| !condition.holds())
    }
}

impl PageSource for Control {
    fn scalers(&self) -> Vec<Listing> {
        let snapshot = self.snapshot();
        let listing = |scaler: Arc<crate::cluster::ScalerObject>| Listing {
            view: snapshot.scalers.get(&scaler.key).cloned(),
            key: scaler.key.clone(),
            status: scaler.status.clone(),
        };
        Control::scalers(self).into_iter().map(listing).collect()
    }

    fn origin(&self) -> (Tone, String) {
        let leadership = self.leadership();
        match leadership.holder.as_ref().filter(|_| leadership.is_fresh()) {
            Some(holder) => (Tone::Plain, format!("Decisions are made by {holder}.")),
            None => (Tone::Bad, "No replica is deciding, so every HPA is holding its size.".to_owned()),
        }
    }

    fn refresh_seconds(&self) -> u32 {
        15
    }
}

pub fn page_routes(source: impl PageSource) -> Router {
    let source: Arc<dyn PageSource> = Arc::new(source);
    Router::new().route("/", get(all)).route("/scalers/{namespace}/{name}", get(one)).with_state(source)
}

async fn all(State(source): State<Arc<dyn PageSource>>) -> Response {
    respond(source, |source| Some(overview(source))).await
}

async fn one(State(source): State<Arc<dyn PageSource>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    respond(source, move |source| {
        let key = Key { namespace, name };
        let listing = source.scalers().into_iter().find(|listing| listing.key == key)?;
        let mut page = start(&key.to_string(), source);
        detail::fill(page.html("<p><a href=\"../../\">All scalers</a></p>".to_owned()), &listing);
        Some(page)
    })
    .await
}

/// Drawing happens off the threads that answer the HPA.
async fn respond(
    source: Arc<dyn PageSource>,
    draw: impl FnOnce(&dyn PageSource) -> Option<Page> + Send + 'static,
) -> Response {
    let headers = [
        (header::REFRESH, source.refresh_seconds().to_string()),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'".to_owned()),
        (header::CACHE_CONTROL, "no-store".to_owned()),
    ];
    match tokio::task::spawn_blocking(move || draw(&*source).map(|page| page.finish())).await {
        Ok(Some(page)) => (headers, Html(page)).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "there is no such scaler\n").into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn start(title: &str, source: &dyn PageSource) -> Page {
    match source.origin() {
        (Tone::Plain, origin) => Page::new(title, &origin),
        (tone, origin) => {
            let mut page = Page::new(title, "");
            page.banner(tone, "Stale", &[origin]);
            page
        }
    }
}

fn overview(source: &dyn PageSource) -> Page {
    let (mut page, mut scalers) = (start("Foresail", source), source.scalers());
    if scalers.is_empty() {
        page.paragraph("There are no PredictiveScalers yet.");
        return page;
    }
    scalers.sort_by_key(|listing| listing.faults().next().is_none());
    let active = || scalers.iter().filter(|listing| !listing.in_shadow());
    let total = |read: fn(&Status) -> Option<u32>| active().filter_map(|listing| read(&listing.status)).sum::<u32>();
    let troubled = scalers.iter().filter(|listing| listing.faults().next().is_some()).count();
    page.tiles([
        Tile::new("Scalers", &scalers.len().to_string(), &format!("{} in Shadow", scalers.len() - active().count())),
        Tile::new(
            "Replicas planned",
            &total(|it| it.desired_replicas).to_string(),
            &format!("{} ready", total(|it| it.ready_replicas)),
        ),
        Tile::new("Need attention", &troubled.to_string(), "listed first"),
    ]);
    let header = ["Scaler", "Requests/s", "Waiting", "Ready", "Planned", "Reason", "State"]
        .map(|name| format!("<th>{name}</th>"));
    let rows: String = scalers.iter().map(row).collect();
    page.html(format!("<div class=\"card\"><table><tr>{}</tr>{rows}</table></div>", header.concat()));
    page
}

fn row(listing: &Listing) -> String {
    let (status, observed) = (&listing.status, listing.view.as_ref().map(|view| &view.observation));
    let cells = [
        known(observed.and_then(|it| it.traffic.arrivals_per_second)),
        known(observed.and_then(|it| it.traffic.waiting)),
        known(status.ready_replicas),
        known(status.desired_replicas),
        status.decision.as_ref().map_or(String::new(), |decision| decision.reason.clone()),
    ];
    let cells = cells.map(|cell| format!("<td>{}</td>", escape(&cell))).concat();
    let (colour, state) = match listing.faults().map(|fault| format!("{}: {}", fault.kind, fault.reason)).next() {
        Some(fault) => ("orange", fault),
        None if listing.in_shadow() => ("grey", "Shadow".to_owned()),
        None => ("green", "OK".to_owned()),
    };
    let (key, state) = (escape(&listing.key.to_string()), escape(&state));
    format!("<tr><td><a href=\"scalers/{key}\">{key}</a></td>{cells}<td class=\"{colour}\">{state}</td></tr>")
}

fn known(value: Option<impl Into<f64>>) -> String {
    value.map_or("unknown".to_owned(), |value| number(value.into()))
}
