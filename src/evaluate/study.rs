//! Foresail and its peers on one scenario, from start to verdict.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    Acceptance, Drill, Judgement, Moment, Setup, Standing, Timeline, roles,
    tuning::{self, Trial},
};
use crate::{
    forecast::ModelFile,
    scaler::Decision,
    simulate::{
        Blueprint, Conditions, MinuteRecord, Peer, PeerSettings, Rule, Scenario, Service, Simulation, WARM_UP_MINUTES,
        keep_first_pool,
    },
    spec::{ByBound, Mode, Objective, Settings},
    units::MINUTE,
};

/// What to simulate, and what to set beside it.
#[derive(Clone, Debug)]
pub struct Study {
    pub settings: Settings,
    pub blueprint: Blueprint,
    /// In place of the default forecaster.
    pub model: Option<Arc<ModelFile>>,
    pub peers: Vec<Peer>,
    pub tune: bool,
}

impl Study {
    /// `progress` is called after each run, from any thread.
    pub fn compare(&self, scenario: &Scenario, progress: &(impl Fn() + Sync)) -> Acceptance {
        if !self.settings.roles.is_empty() {
            let service =
                Service::new(scenario.clone(), self.settings.clone(), self.blueprint.clone(), self.model.clone());
            return roles::compare(&service, &self.peers, self.tune, progress);
        }
        let (mut acceptance, (peers, rival)) =
            rayon::join(|| self.run_foresail(scenario), || self.run_peers(scenario, progress));
        acceptance.standings.extend(peers);
        Acceptance { rival, ..acceptance }
    }

    pub fn drill(&self, drill: &Drill, progress: &(impl Fn() + Sync)) -> Acceptance {
        // Tuned with hindsight, a rule would be ready for surprises that it was never meant to see.
        let acceptance = Self { tune: false, ..self.clone() }.compare(&drill.scenario, progress);
        let (judgement, phases) = drill.judge(&acceptance.timeline, &self.settings);
        Acceptance { judgement, phases, ..acceptance }
    }

    /// Their standings, and the first one's time line at its defaults.
    pub fn run_peers(&self, scenario: &Scenario, progress: &(impl Fn() + Sync)) -> (Vec<Standing>, Option<Timeline>) {
        let plain = self.on_one_workload();
        let runs = self.peers.par_iter().with_max_len(1).map(|peer| plain.run_peer(*peer, scenario, progress));
        let (standings, timelines): (Vec<_>, Vec<_>) = runs.unzip();
        (standings.concat(), timelines.into_iter().next())
    }

    /// For the peers, which can scale only one.
    pub(super) fn on_one_workload(&self) -> Self {
        let mut plain = self.clone();
        keep_first_pool(&mut plain.settings, &mut plain.blueprint);
        plain
    }

    fn run_foresail(&self, scenario: &Scenario) -> Acceptance {
        let settings = &Settings { mode: Mode::Active, ..self.settings.clone() };
        let conditions = Conditions { scenario, blueprint: &self.blueprint, settings };
        let mut simulation = conditions.simulation(conditions.foresail());
        simulation.rule.scaler_mut().set_pinned(self.model.clone());
        let timeline = self.record(scenario, &mut simulation);

        let last = simulation.rule.decision();
        let mut judgement = Judgement::of_window(&timeline);
        if let Some(futility) = last.and_then(|decision| decision.futility) {
            judgement.findings.push(format!("At the end Foresail reported {}: {futility}.", futility.name()));
        }
        let totals = simulation.fleet.totals();
        if totals.stored_expired > 0 {
            judgement.findings.push(format!("{} stored requests missed their deadline.", totals.stored_expired));
        }
        let standing = Standing::of("Foresail", Setup::Simulated, "the objective", &timeline);
        Acceptance {
            admissions: simulation.fleet.admissions(),
            with_stored_work: self.blueprint.stored_load.map(|_| totals),
            forecaster: Some(simulation.rule.scaler().forecast_health()),
            replica: last.map(|decision| decision.pools[0].replica),
            ..Acceptance::new(judgement, timeline, vec![standing])
        }
    }

    fn run_peer(&self, peer: Peer, scenario: &Scenario, progress: &impl Fn()) -> (Vec<Standing>, Timeline) {
        let conditions = Conditions { scenario, blueprint: &self.blueprint, settings: &self.settings };
        let run = |settings: PeerSettings| {
            let timeline = self.record(scenario, &mut conditions.simulation(peer.rule(conditions, settings)));
            progress();
            timeline
        };
        let (defaults, allowed) = (peer.defaults(), self.settings.objective.allowed_share());
        let timeline = run(defaults);
        let mut standings =
            vec![Standing::of(peer.title(), Setup::Default, &peer.describe(conditions, defaults), &timeline)];
        if self.tune {
            let first = Trial { settings: defaults, outcome: timeline.outcome() };
            let trials =
                tuning::search(first, &peer.variants(), &peer.targets(), allowed, |tried| run(tried).outcome());
            let best = tuning::best(&trials, allowed);
            standings.push(Standing {
                rule: peer.title(),
                setup: Setup::Tuned,
                settings: peer.describe(conditions, best.settings),
                outcome: best.outcome,
                trials: trials.iter().map(|trial| trial.outcome).collect(),
            });
        }
        (standings, timeline)
    }

    /// Runs the whole scenario, and returns the window's record.
    fn record<R: Rule>(&self, scenario: &Scenario, simulation: &mut Simulation<R>) -> Timeline {
        let run = |minute| moment(&simulation.run_minute(minute), simulation.rule.decision().as_slice());
        timeline(scenario, self.settings.objective, scenario.minutes.iter().map(run).collect())
    }
}

/// From a moment for each minute that was run. The warm-up and the trace's gaps are not scored.
pub(super) fn timeline(scenario: &Scenario, objective: Objective, moments: Vec<Moment>) -> Timeline {
    let scored = moments.into_iter().zip(&scenario.minutes).skip(WARM_UP_MINUTES);
    let moments = scored.map(|(moment, minute)| if minute.known { moment } else { Moment::default() }).collect();
    Timeline { start: scenario.window().start, step: MINUTE, objective, moments }
}

/// `decisions` has one for each role, from a rule that gives its reasons.
pub(super) fn moment(record: &MinuteRecord, decisions: &[&Decision]) -> Moment {
    let decision = decisions.first();
    let desired = decision.map(|_| decisions.iter().map(|decision| f64::from(decision.desired_replicas)).sum());
    let per_second = |count: u64| Some(count as f64 / 60.0);
    let forecast = decision.and_then(|decision| decision.forecast);
    Moment {
        arrivals: per_second(record.totals.arrived),
        misses: ByBound::from_fn(|bound| per_second(record.totals.misses[bound])),
        waiting: Some(record.waiting),
        expected: forecast.map(|term| term.expected_rate),
        planned: forecast.map(|term| term.planned_rate),
        desired: Some(desired.unwrap_or(record.ready + record.starting)),
        reason: decision.map(|decision| decision.reason.name().to_owned()),
        shortage: decisions.iter().any(|decision| decision.shortage.is_some()),
        ready: Some(record.ready),
        starting: Some(record.starting),
        billed: per_second(record.totals.replica_seconds),
    }
}
