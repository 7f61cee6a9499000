mod past;

use std::{ops::Range, process::ExitCode};

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};

use self::past::Past;
use super::{
    connect::{LiveScaler, PrometheusArgs, block_on},
    study::{PeerArgs, Presentation, describe, with_progress},
};
use crate::{
    evaluate::{Acceptance, Judgement, Setup, Standing, Study},
    files::table::parse_time,
    report::acceptance::Caption,
    simulate::{Blueprint, Scenario},
    spec::{Mode, Settings},
    units::{MINUTE, Series, floor_minute, parse_duration},
};

const LONGEST_WINDOW: SignedDuration = SignedDuration::from_hours(24 * 90);
/// The peers' predictors learn from this much, whatever the scaler keeps.
const PEERS_HISTORY: SignedDuration = SignedDuration::from_hours(24 * 7);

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
        let (scaler, past, history) = block_on(async {
            let prometheus = self.prometheus.connect()?;
            let scaler = LiveScaler::find(&self.name, self.namespace.as_deref()).await?;
            let key = &scaler.object.key;
            let past = Past::read(&prometheus, key, window.clone(), scaler.settings.objective).await;
            let past = past.with_context(|| format!("cannot read the past of {key}"))?;
            let history = scaler.history(&prometheus, window.start - PEERS_HISTORY..window.start).await?;
            Ok((scaler, past, history.requests))
        })?;
        let settings = &*scaler.settings;
        let in_shadow = past.shadow.missing_share() < past.active.missing_share()
            || (settings.mode == Mode::Shadow && past.active.missing_share() >= 1.0);
        let mut acceptance = judge(&past, in_shadow);

        let fleet = match self.simulate_peers(&mut acceptance, past.replica(settings), &history, settings) {
            Ok(fleet) => format!("for the peers, {}", describe::fleet(&fleet)),
            Err(why) => format!("no peers were simulated: {why}"),
        };
        let nature = if in_shadow {
            "Shadow mode: the present autoscaler as measured, and Foresail on a simulated fleet."
        } else {
            "Foresail as measured by Prometheus; any other rule is simulated."
        };
        let listed = |names: &[String]| if names.is_empty() { "unknown".to_owned() } else { names.join(", ") };
        let caption = Caption {
            title: format!("Report on {}", scaler.object.key),
            nature: nature.to_owned(),
            objective: settings.objective,
            facts: vec![
                ("Traffic", "live".to_owned()),
                ("Policy", format!("{}, now at generation {}", scaler.object.key, scaler.object.generation)),
                ("Model", listed(&past.models)),
                ("Serve", listed(&past.versions)),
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
        fleet: Option<Blueprint>,
        history: &Series,
        settings: &Settings,
    ) -> anyhow::Result<Blueprint> {
        let peers = self.peers.chosen();
        ensure!(!peers.is_empty(), "none was asked for");
        let fleet = fleet.context("a replica's capacity is not known")?;
        let window = acceptance.timeline.window();
        let before = (1..=PEERS_HISTORY.as_mins() as i32).rev().map(|minutes| window.start - MINUTE * minutes);
        let before = before.map(|time| history.rate(history.index_of(time)?));
        let within = acceptance.timeline.moments.iter().map(|moment| moment.arrivals.filter(|_| moment.is_known()));
        let trace = Series::new(window.start - PEERS_HISTORY, MINUTE, before.chain(within));
        let workload = Scenario::from_trace(&trace.into(), Some(window.start), None)?;
        workload.check_size()?;
        let study =
            Study { settings: settings.clone(), blueprint: fleet, model: None, peers, tune: !self.peers.no_tuning };
        acceptance.standings.extend(with_progress(|progress| study.run_peers(&workload, &progress)).0);
        Ok(study.blueprint)
    }
}

fn judge(past: &Past, in_shadow: bool) -> Acceptance {
    let (timeline, setup, note) = if in_shadow {
        (&past.shadow, Setup::Simulated, "in Shadow mode")
    } else {
        (&past.active, Setup::Measured, "the objective")
    };
    let mut judgement = Judgement::of_window(timeline);
    if past.models.is_empty() {
        judgement.findings.push("Prometheus holds no decision of this scaler then. Does it scrape serve?".to_owned());
    }
    let mut acceptance =
        Acceptance::new(judgement, timeline.clone(), vec![Standing::of("Foresail", setup, note, timeline)]);
    if in_shadow {
        acceptance.standings.push(Standing::of("Present autoscaler", Setup::Measured, "as it is", &past.present));
        acceptance.rival = Some(past.present.clone());
    }
    acceptance
}
