//! The read-only status page. It loads no outside asset.

mod budgets;
mod detail;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Path, State},
    http::{StatusCode, Uri, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};

use crate::{
    cluster::{
        BudgetObject, Key, ScalerObject,
        status::{Condition, Status},
    },
    control::{Control, ScalerView, StatedLateness, is_fault},
    report::{Colour, Link, Page, Table, Tile, Tone},
    spec::Mode,
    units::{number, percent},
};

/// What the pages show: a live replica, or the demo.
pub trait PageSource: Send + Sync + 'static {
    fn scalers(&self) -> Vec<Listing>;
    fn budgets(&self) -> Vec<Arc<BudgetObject>> {
        Vec::new()
    }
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
    /// By name. They have the scaler's key.
    pub roles: Vec<(String, Listing)>,
}

impl Listing {
    fn in_shadow(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.settings.mode == Mode::Shadow)
    }

    fn unmet_conditions(&self) -> impl Iterator<Item = &Condition> {
        self.status.conditions.iter().filter(|condition| !condition.holds())
    }

    /// Why it needs attention, if it does.
    fn trouble(&self) -> Option<String> {
        if let Some(fault) = self.unmet_conditions().find(|condition| is_fault(condition)) {
            return Some(named(fault));
        }
        let (lateness, view) = (StatedLateness::of(&self.status)?, self.view.as_ref()?);
        (lateness.misses_objective(&view.settings) && !self.in_shadow()).then(|| "Objective missed".to_owned())
    }
}

impl PageSource for Control {
    fn scalers(&self) -> Vec<Listing> {
        let snapshot = self.snapshot();
        let alone = |scaler: &ScalerObject| Listing {
            view: snapshot.view(scaler).cloned(),
            key: scaler.key.clone(),
            status: scaler.status.clone(),
            roles: Vec::new(),
        };
        let listing = |scaler: Arc<ScalerObject>| {
            let roles = scaler.parts().iter().filter_map(|part| Some((part.role()?.to_owned(), alone(part)))).collect();
            Listing { roles, ..alone(&scaler) }
        };
        Control::scalers(self).into_iter().map(listing).collect()
    }

    fn budgets(&self) -> Vec<Arc<BudgetObject>> {
        Control::budgets(self)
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
    let scaler = "/scalers/{namespace}/{name}";
    let routes = Router::new().route("/", get(all)).route(scaler, get(one)).route(&format!("{scaler}/"), get(one));
    routes.fallback(nothing).with_state(source)
}

async fn all(State(source): State<Arc<dyn PageSource>>, uri: Uri) -> Response {
    respond(source, uri, |source, _| Some(overview(source))).await
}

async fn one(
    State(source): State<Arc<dyn PageSource>>,
    Path((namespace, name)): Path<(String, String)>,
    uri: Uri,
) -> Response {
    respond(source, uri, move |source, way_back| {
        let key = Key { namespace, name };
        let listing = source.scalers().into_iter().find(|listing| listing.key == key)?;
        let mut page = start(&key.to_string(), source);
        detail::fill(page.link(way_back), &listing);
        Some(page)
    })
    .await
}

async fn nothing(State(source): State<Arc<dyn PageSource>>, uri: Uri) -> Response {
    respond(source, uri, |_, _| None).await
}

/// Drawing happens off the threads that answer the HPA. `draw` gets a link to the list.
async fn respond(
    source: Arc<dyn PageSource>,
    uri: Uri,
    draw: impl FnOnce(&dyn PageSource, &Link) -> Option<Page> + Send + 'static,
) -> Response {
    let drawing = tokio::task::spawn_blocking(move || {
        // Relative, since a proxy may put the pages under a prefix.
        let depth = uri.path().matches('/').count().saturating_sub(1);
        let way_back = Link::new("All scalers", &format!("./{}", "../".repeat(depth)));
        let drawn = draw(&*source, &way_back);
        let status = if drawn.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
        let mut page = drawn.unwrap_or_else(|| not_found(&way_back));
        let headers = [
            (header::CONTENT_SECURITY_POLICY, Page::content_security_policy()),
            (header::CACHE_CONTROL, "no-store".to_owned()),
        ];
        (status, headers, Html(page.refresh_every(source.refresh_seconds()).finish())).into_response()
    });
    drawing.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn not_found(way_back: &Link) -> Page {
    let mut page = Page::new("Not found", "There is no such scaler or page.");
    page.link(way_back);
    page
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
    scalers.sort_by_key(|listing| listing.trouble().is_none());
    let active = || scalers.iter().filter(|listing| !listing.in_shadow());
    let total = |read: fn(&Status) -> Option<u32>| active().filter_map(|listing| read(&listing.status)).sum::<u32>();
    let troubled = scalers.iter().filter(|listing| listing.trouble().is_some()).count();
    page.tiles([
        Tile::new("Scalers", &scalers.len().to_string(), &format!("{} in Shadow", scalers.len() - active().count())),
        Tile::new(
            "Replicas planned",
            &total(|status| status.desired_replicas).to_string(),
            &format!("{} ready", total(|status| status.ready_replicas)),
        ),
        Tile::new("Need attention", &troubled.to_string(), "listed first"),
    ]);
    let mut table = Table::new(&["Scaler", "Requests/s", "Waiting", "Late", "Ready", "Planned", "Reason", "State"]);
    for listing in &scalers {
        add_row(&mut table, listing);
    }
    page.table(&table);
    for budget in source.budgets() {
        budgets::fill(&mut page, &budget);
    }
    page
}

fn add_row(table: &mut Table, listing: &Listing) {
    let (status, traffic) = (&listing.status, listing.view.as_ref().map(|view| &view.observation.traffic));
    let cells = [
        known(traffic.and_then(|traffic| traffic.arrivals_per_second)),
        known(waiting(listing)),
        StatedLateness::of(status).map_or("unknown".to_owned(), |lateness| percent(lateness.share)),
        known(status.ready_replicas),
        known(status.desired_replicas),
        status.decision.as_ref().map_or(String::new(), |decision| decision.reason.clone()),
    ];
    let (colour, state) = match (listing.trouble(), listing.unmet_conditions().next()) {
        (Some(trouble), _) => (Colour::Orange, trouble),
        (None, Some(passing)) => (Colour::Grey, named(passing)),
        (None, None) if listing.in_shadow() => (Colour::Grey, "Shadow".to_owned()),
        (None, None) => (Colour::Green, "OK".to_owned()),
    };
    let link = Link::new(&listing.key.to_string(), &format!("scalers/{}", listing.key));
    table.linked_row(&link, &cells, &state, colour);
}

fn waiting(listing: &Listing) -> Option<f64> {
    if listing.roles.is_empty() {
        return listing.view.as_ref()?.observation.traffic.waiting;
    }
    listing.roles.iter().map(|(_, role)| waiting(role)).sum()
}

fn named(condition: &Condition) -> String {
    format!("{}: {}", condition.kind, condition.reason)
}

fn known(value: Option<impl Into<f64>>) -> String {
    value.map_or("unknown".to_owned(), |value| number(value.into()))
}
