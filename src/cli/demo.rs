mod live;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use super::{
    output::Format,
    study::{Presentation, describe, six_line_scaler, with_progress},
};
use crate::{
    evaluate::Study,
    report::acceptance::Caption,
    simulate::{Blueprint, Peer, synthetic},
};

const MAX_REPLICAS: u32 = 64;

/// See Foresail beside a reactive HPA, on synthetic traffic and a simulated fleet
///
/// Needs no cluster, Prometheus, GPU or network. For your own traffic, use `foresail simulate`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail demo --html demo.html")]
pub struct Args {
    /// Where to write the page
    #[arg(long, value_name = "PATH", default_value = "foresail-demo.html")]
    html: PathBuf,
    /// Show the status page live at this address, in place of the comparison
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8081", conflicts_with_all = ["html", "output"])]
    serve: Option<SocketAddr>,
    /// Draws another week of traffic
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The format of the results
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let scenario = synthetic::demo_day(self.seed);
        let (settings, policy) = six_line_scaler(MAX_REPLICAS)?;
        let blueprint = Blueprint { seed: self.seed, ..Blueprint::described_by(&settings) };
        if let Some(address) = self.serve {
            return live::serve(address, &settings, &blueprint, &scenario).map(|()| ExitCode::SUCCESS);
        }
        let study = Study { settings, blueprint, model: None, peers: vec![Peer::Hpa], tune: true };

        let acceptance = with_progress(|progress| study.compare(&scenario, &progress));
        let traffic = "synthetic: a daily wave, office hours, a nightly batch job and one surprise a day".to_owned();
        let caption = Caption {
            title: "Foresail demo".to_owned(),
            nature: "The real scaler, with a week of synthetic traffic to learn from and a simulated fleet.".to_owned(),
            objective: study.settings.objective,
            facts: describe::simulation(traffic, policy, &study, &acceptance),
        };
        Presentation { html: Some(self.html), output: self.output }.show(&acceptance, &caption, false)
    }
}
