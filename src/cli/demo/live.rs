//! `demo --serve`: the status page over a simulation that runs faster than the clock.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwap;

use crate::{
    cli::connect::block_on,
    cluster::Key,
    control::{ChartPoint, ScalerView, describe},
    report::{Tone, minute},
    scaler::Scaler,
    serve::{Listing, PageSource, page_routes, serve_http},
    simulate::{FleetModel, Foresail, Rule, Simulation, TICK_SECONDS, Workload},
    spec::{Mode, Settings},
};

/// The page opens in the morning's rise, with some hours to look back on.
const OPENING_MINUTE: usize = 9 * 60;
const SHADOWED_REPLICAS: u32 = 20;

struct Run {
    key: Key,
    settings: Arc<Settings>,
    simulation: Simulation<Shadowable>,
    chart: Arc<Vec<ChartPoint>>,
}

/// In Shadow the core decides, and the fleet stays as it is.
struct Shadowable(Foresail);

impl Rule for Shadowable {
    fn act(&mut self, scraped: &crate::measure::Observation, fleet: &crate::simulate::Fleet) -> Option<u32> {
        self.0.act(scraped, fleet).filter(|_| self.0.scaler().settings().mode == Mode::Active)
    }
}

impl Run {
    fn new(name: &str, settings: Settings, fleet: &FleetModel, workload: &Workload) -> Self {
        let mut scaler = Scaler::new(settings.clone());
        scaler.merge_history(&workload.history.clone().into());
        let simulation =
            Simulation::new(fleet, Shadowable(Foresail::new(scaler, fleet)), workload.start(), SHADOWED_REPLICAS);
        Self { key: Key::new("demo", name), settings: Arc::new(settings), simulation, chart: Arc::default() }
    }

    fn run_minute(&mut self, rate: f64) -> Option<Listing> {
        let observation =
            (0..60 / TICK_SECONDS).map(|_| self.simulation.tick(rate).observation).fold(None, |_, last| Some(last))?;
        let rule = &self.simulation.rule.0;
        let (settings, decision) = (Arc::clone(&self.settings), rule.decision()?.clone());
        let view = ScalerView::record(settings, rule.scaler(), observation, decision, &mut self.chart);
        Some(Listing { key: self.key.clone(), status: describe(&view), view: Some(Arc::new(view)) })
    }
}

#[derive(Clone, Default)]
struct Latest(Arc<ArcSwap<Vec<Listing>>>);

impl PageSource for Latest {
    fn scalers(&self) -> Vec<Listing> {
        self.0.load().to_vec()
    }

    fn origin(&self) -> (Tone, String) {
        let now = self.0.load().first().and_then(|listing| Some(minute(listing.view.as_ref()?.observation.at)));
        let now = now.unwrap_or_default();
        (Tone::Plain, format!("A simulation on synthetic traffic, at a minute a second. There it is {now}."))
    }

    fn refresh_seconds(&self) -> u32 {
        2
    }
}

/// Runs until it is interrupted, starting the day again when it ends.
pub fn serve(address: SocketAddr, settings: &Settings, fleet: &FleetModel, workload: &Workload) -> anyhow::Result<()> {
    block_on(async {
        let listener =
            tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let (latest, url) = (Latest::default(), format!("http://{}/", listener.local_addr()?));
        let mut listener = Some(listener);
        loop {
            let shadow = Settings { mode: Mode::Shadow, ..settings.clone() };
            let mut runs = [
                Run::new("llama", settings.clone(), fleet, workload),
                Run::new("llama-shadow", shadow, fleet, workload),
            ];
            for (index, minute) in workload.minutes.iter().enumerate() {
                let listings = runs.iter_mut().filter_map(|run| run.run_minute(minute.rate)).collect();
                if index < OPENING_MINUTE {
                    continue;
                }
                latest.0.store(Arc::new(listings));
                if let Some(listener) = listener.take() {
                    tokio::spawn(serve_http(listener, page_routes(latest.clone())));
                    eprintln!("The status page is at {url} (Ctrl-C ends it)");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    })
}
