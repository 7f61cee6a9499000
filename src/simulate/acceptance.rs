//! One comparison from start to verdict.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Admissions, Drill, FleetModel, Foresail, Judgement, Outcome, Peer, PhaseResult, Rule, Timeline, Workload,
    rules::{Dials, Ground},
    tuning,
};
use crate::{
    admission::ByClass,
    forecast::{Health, ModelFile},
    scaler::{ReplicaEstimate, Scaler},
    spec::{Mode, Settings},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// Foresail, in its one run.
    Simulated,
    /// What really happened.
    Measured,
    Default,
    Tuned,
}

impl Setup {
    pub fn name(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Measured => "measured",
            Self::Default => "default",
            Self::Tuned => "tuned",
        }
    }
}

/// One row of the comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub rule: &'static str,
    pub setup: Setup,
    pub settings: String,
    pub outcome: Outcome,
    /// Every run that tuning made.
    pub trials: Vec<Outcome>,
}

impl Standing {
    pub fn of(rule: &'static str, setup: Setup, settings: &str, timeline: &Timeline) -> Self {
        Self { rule, setup, settings: settings.to_owned(), outcome: timeline.outcome(), trials: Vec::new() }
    }

    /// A tuned rule that met the objective, and that needs no knowledge of the future to run.
    pub fn is_contender(&self, allowed: f64) -> bool {
        self.setup == Setup::Tuned && self.rule != Peer::Foresight.title() && self.outcome.late_share() <= allowed
    }

    pub fn label(&self) -> String {
        if self.setup == Setup::Simulated {
            self.rule.to_owned()
        } else {
            format!("{}, {}", self.rule, self.setup.name())
        }
    }
}

/// All that the acceptance page shows.
#[derive(Clone, Debug)]
pub struct Acceptance {
    pub judgement: Judgement,
    /// Foresail's.
    pub timeline: Timeline,
    /// That of the second standing, to draw beside it.
    pub rival: Option<Timeline>,
    /// Foresail first.
    pub standings: Vec<Standing>,
    /// Empty but for a drill.
    pub phases: Vec<PhaseResult>,
    pub admissions: Option<ByClass<Admissions>>,
    /// As the simulated core had them at the end.
    pub forecaster: Option<Health>,
    pub replica: Option<ReplicaEstimate>,
}

impl Acceptance {
    pub fn new(judgement: Judgement, timeline: Timeline, standings: Vec<Standing>) -> Self {
        let (rival, admissions, forecaster, replica) = (None, None, None, None);
        Self { judgement, timeline, rival, standings, phases: Vec::new(), admissions, forecaster, replica }
    }
}

/// What to simulate, and what to set beside it.
#[derive(Clone, Debug)]
pub struct Study {
    pub settings: Settings,
    pub fleet: FleetModel,
    /// In place of the default forecaster.
    pub model: Option<Arc<ModelFile>>,
    pub peers: Vec<Peer>,
    pub tune: bool,
}

impl Study {
    /// `progress` is called after each run, from any thread.
    pub fn compare(&self, workload: &Workload, progress: &(impl Fn() + Sync)) -> Acceptance {
        let (mut acceptance, (peers, rival)) =
            rayon::join(|| self.run_foresail(workload), || self.run_peers(workload, progress));
        acceptance.standings.extend(peers);
        Acceptance { rival, ..acceptance }
    }

    pub fn drill(&self, drill: &Drill, progress: &(impl Fn() + Sync)) -> Acceptance {
        // Tuned with hindsight, a rule would be ready for surprises that it was never meant to see.
        let acceptance = Self { tune: false, ..self.clone() }.compare(&drill.workload, progress);
        let (judgement, phases) = drill.judge(&acceptance.timeline, &self.settings);
        Acceptance { judgement, phases, ..acceptance }
    }

    /// Their standings, and the first one's time line at its defaults.
    pub fn run_peers(&self, workload: &Workload, progress: &(impl Fn() + Sync)) -> (Vec<Standing>, Option<Timeline>) {
        let runs = self.peers.par_iter().with_max_len(1).map(|peer| self.run_peer(*peer, workload, progress));
        let (standings, timelines): (Vec<_>, Vec<_>) = runs.unzip();
        (standings.concat(), timelines.into_iter().next())
    }

    fn ground<'a>(&'a self, workload: &'a Workload) -> Ground<'a> {
        Ground { workload, model: &self.fleet, settings: &self.settings }
    }

    fn run_foresail(&self, workload: &Workload) -> Acceptance {
        let mut scaler = Scaler::new(Settings { mode: Mode::Active, ..self.settings.clone() });
        scaler.set_pinned(self.model.clone());
        scaler.merge_history(&workload.history.clone().into());
        let (timeline, ended) = Timeline::record(self.ground(workload), Foresail::new(scaler, &self.fleet));
        let standing = Standing::of("Foresail", Setup::Simulated, "the objective", &timeline);
        Acceptance {
            admissions: ended.fleet.admissions(),
            forecaster: Some(ended.rule.scaler().forecast_health()),
            replica: ended.rule.decision().and_then(|last| Some(last.pools.first()?.replica)),
            ..Acceptance::new(Judgement::of_window(&timeline, self.settings.objective), timeline, vec![standing])
        }
    }

    fn run_peer(&self, peer: Peer, workload: &Workload, progress: &impl Fn()) -> (Vec<Standing>, Timeline) {
        let ground = self.ground(workload);
        let run = |dials: Dials| {
            let (timeline, _) = Timeline::record(ground, peer.rule(ground, dials));
            progress();
            timeline
        };
        let (defaults, allowed) = (peer.defaults(), 1.0 - self.settings.objective.attainment);
        let timeline = run(defaults);
        let mut standings =
            vec![Standing::of(peer.title(), Setup::Default, &peer.describe(ground, defaults), &timeline)];
        if self.tune {
            let first = (defaults, timeline.outcome());
            let trials =
                tuning::search(first, &peer.variants(), &peer.targets(), allowed, |dials| run(dials).outcome());
            let (dials, outcome) = tuning::best(&trials, allowed);
            standings.push(Standing {
                rule: peer.title(),
                setup: Setup::Tuned,
                settings: peer.describe(ground, dials),
                outcome,
                trials: trials.into_iter().map(|(_, outcome)| outcome).collect(),
            });
        }
        (standings, timeline)
    }
}
