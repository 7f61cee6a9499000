//! `demo --serve`: the status page over a simulation that runs faster than the clock.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use arc_swap::ArcSwap;

use crate::{
    cli::connect::block_on,
    cluster::Key,
    control::{ChartPoint, ScalerView, describe},
    report::Tone,
    serve::{Listing, PageSource, page_routes, serve_http},
    simulate::{Blueprint, Conditions, Foresail, Minute, Rule, Scenario, SimulatedFleet, Simulation},
    spec::{Mode, Settings},
    units::minute,
};

/// The page opens in the morning's rise, with some hours to look back on.
const OPENING_MINUTE: usize = 9 * 60;
const SHADOWED_REPLICAS: u32 = 20;

struct Run {
    key: Key,
    settings: Arc<Settings>,
    simulation: Simulation<Foresail>,
    chart: Arc<Vec<ChartPoint>>,
}

impl Run {
    fn new(name: &str, settings: Settings, blueprint: &Blueprint, scenario: &Scenario) -> Self {
        let rule = Conditions { scenario, blueprint, settings: &settings }.foresail();
        let simulation =
            Simulation { fleet: SimulatedFleet::new(blueprint, scenario.start(), &[SHADOWED_REPLICAS]), rule };
        Self { key: Key::new("demo", name), settings: Arc::new(settings), simulation, chart: Arc::default() }
    }

    fn run_minute(&mut self, minute: &Minute) -> Option<Listing> {
        let observation = self.simulation.run_minute(minute).last_observation;
        let rule = &self.simulation.rule;
        let (settings, decision) = (Arc::clone(&self.settings), rule.decision()?.clone());
        let view = ScalerView::record(settings, rule.scaler(), observation, decision, &mut self.chart);
        Some(Listing { key: self.key.clone(), status: describe(&view), view: Some(Arc::new(view)), roles: Vec::new() })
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
pub fn serve(
    address: SocketAddr,
    settings: &Settings,
    blueprint: &Blueprint,
    scenario: &Scenario,
) -> anyhow::Result<()> {
    block_on(async {
        let listener =
            tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let (latest, url) = (Latest::default(), format!("http://{}/", listener.local_addr()?));
        let mut listener = Some(listener);
        loop {
            let shadow = Settings { mode: Mode::Shadow, ..settings.clone() };
            let mut runs = [
                Run::new("llama", settings.clone(), blueprint, scenario),
                Run::new("llama-shadow", shadow, blueprint, scenario),
            ];
            for (index, minute) in scenario.minutes.iter().enumerate() {
                let listings = runs.iter_mut().filter_map(|run| run.run_minute(minute)).collect();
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
