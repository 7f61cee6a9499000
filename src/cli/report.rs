use std::{ops::Range, process::ExitCode};

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{
    connect::{LiveScaler, PrometheusArgs, block_on},
    study::{PeerArgs, Presentation, describe, with_progress},
};
use crate::{
    evaluate::{Acceptance, PEERS_HISTORY, Study, TrackRecord, peers_scenario},
    files::table::parse_time,
    observe::read_track_record,
    report::acceptance::Caption,
    simulate::Blueprint,
    spec::{Mode, Settings},
    units::{MINUTE, Series, floor_minute, parse_duration},
};

const LONGEST_WINDOW: SignedDuration = SignedDuration::from_hours(24 * 90);

/// Judge a live scaler over a past window, from Prometheus
///
/// Prometheus must scrape `foresail serve`. Exits 0 for pass, 3 for retest and 4 for block.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail report llama -n serving --last 2d --html llama.html")]
pub struct Args {
    /// The PredictiveScaler
    name: String,
    /// Its namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The role to judge, of a scaler that has roles
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    /// The length of the window
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = parse_duration)]
    last: SignedDuration,
    /// The start of the window, in place of its length
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "last")]
    from: Option<Timestamp>,
    /// The end of the window [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Timestamp>,
    #[command(flatten)]
    peers: PeerArgs,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let window = self.window()?;
        let (scaler, record, history) = block_on(async {
            let prometheus = self.prometheus.connect()?;
            let scaler = LiveScaler::find(&self.name, self.namespace.as_deref(), self.role.as_deref()).await?;
            let (key, objective) = (&scaler.object.key, scaler.settings.objective);
            let role = scaler.object.role();
            ensure!(role == self.role.as_deref(), "{key} has roles, which are judged one at a time; give --role");
            let record =
                read_track_record(&prometheus, &key.namespace, &key.name, role, objective, window.clone()).await;
            let record = record.with_context(|| format!("cannot read the past of {key}"))?;
            let history = scaler.history(&prometheus, window.start - PEERS_HISTORY..window.start).await?;
            Ok((scaler, record, history.requests))
        })?;
        let settings = &*scaler.settings;
        let mode = record.prevailing_mode(settings.mode);
        let mut acceptance = record.judge(mode);

        let fleet = match self.simulate_peers(&mut acceptance, &record, &history, settings) {
            Ok(fleet) => format!("for the peers, {}", describe::fleet(&fleet)),
            Err(why) => format!("no peers were simulated: {why}"),
        };
        let nature = if mode == Mode::Shadow {
            "Shadow mode: the present autoscaler as measured, and Foresail on a simulated fleet."
        } else {
            "Foresail as measured by Prometheus; any other rule is simulated."
        };
        let listed = |names: &[String]| if names.is_empty() { "unknown".to_owned() } else { names.join(", ") };
        let caption = Caption {
            title: format!(
                "Report on {}{}",
                scaler.object.key,
                self.role.as_ref().map_or(String::new(), |role| format!(", role {role}"))
            ),
            nature: nature.to_owned(),
            objective: settings.objective,
            facts: vec![
                ("Traffic", "live".to_owned()),
                ("Policy", format!("{}, now at generation {}", scaler.object.key, scaler.object.generation)),
                ("Model", listed(&record.models)),
                ("Serve", listed(&record.versions)),
                ("Fleet", fleet),
            ],
        };
        self.presentation.show(&acceptance, &caption, true)
    }

    fn window(&self) -> anyhow::Result<Range<Timestamp>> {
        let end = floor_minute(self.to.unwrap_or(Timestamp::MAX).min(Timestamp::now()));
        let length = self.from.map_or(self.last, |from| end.duration_since(from));
        ensure!(
            (MINUTE..=LONGEST_WINDOW).contains(&length),
            "the window must lie in the past, and be from 1m to 90d long"
        );
        Ok(floor_minute(end - length)..end)
    }

    /// Runs them on the minutes that Foresail is judged on. An error is only a reason to do without.
    fn simulate_peers(
        &self,
        acceptance: &mut Acceptance,
        record: &TrackRecord,
        history: &Series,
        settings: &Settings,
    ) -> anyhow::Result<Blueprint> {
        let peers = self.peers.chosen();
        ensure!(!peers.is_empty(), "none was asked for");
        let blueprint = record.blueprint(settings).context("a replica's capacity is not known")?;
        let scenario = peers_scenario(&acceptance.timeline, history)?;
        let study = Study { settings: settings.clone(), blueprint, model: None, peers, tune: !self.peers.no_tuning };
        let (standings, _) = with_progress(|progress| study.run_peers(&scenario, &progress));
        acceptance.standings.extend(standings);
        Ok(study.blueprint)
    }
}
