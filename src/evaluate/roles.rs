//! Foresail and its peers on a service of several roles. A peer sizes each role by itself.

use std::cell::RefCell;

use rayon::prelude::*;

use super::{
    Acceptance, Judgement, Outcome, Setup, Standing, Timeline,
    study::{moment, timeline},
    tuning::{self, Trial},
};
use crate::simulate::{Peer, PeerSettings, Policy, Service, SimulatedCluster};

pub(super) fn compare(service: &Service, peers: &[Peer], tune: bool, progress: &(impl Fn() + Sync)) -> Acceptance {
    let plain = service.on_first_pools();
    let run_peers = || peers.par_iter().with_max_len(1).map(|peer| run_peer(&plain, *peer, tune, progress)).unzip();
    let ((own, findings), (standings, rivals)): (_, (Vec<_>, Vec<_>)) =
        rayon::join(|| run_foresail(service), run_peers);

    let mut judgement = Judgement::of_window(&own);
    judgement.findings.extend(findings);
    let first = Standing::of("Foresail", Setup::Simulated, "the objective", &own);
    let standings = std::iter::once(first).chain(standings.into_iter().flatten()).collect();
    Acceptance { rival: rivals.into_iter().next(), ..Acceptance::new(judgement, own, standings) }
}

/// Also says how large each role was.
fn run_foresail(service: &Service) -> (Timeline, Vec<String>) {
    let mut cluster = SimulatedCluster::alone(service, Policy::Foresail);
    let timeline = record(service, &mut cluster);
    let futilities: Vec<_> = cluster.decisions(0).iter().map(|decision| decision.futility).collect();
    let roles = service.settings.roles.iter().zip(cluster.fleets_mut(0)).zip(futilities);
    let findings = roles.map(|((role, fleet), futility)| {
        let mean = fleet.totals().replica_seconds as f64 / f64::from(fleet.second());
        let futility = futility.map_or(String::new(), |futility| format!("; at the end, {futility}"));
        format!("Role {} had {mean:.1} replicas on average{futility}.", role.role_name().unwrap_or_default())
    });
    (timeline, findings.collect())
}

fn record(service: &Service, cluster: &mut SimulatedCluster) -> Timeline {
    let moments = service.scenario.minutes.iter().map(|_| moment(&cluster.run_minute()[0], &cluster.decisions(0)));
    timeline(&service.scenario, service.settings.objective, moments.collect())
}

fn run(service: &Service, peer: Peer, settings: &[PeerSettings]) -> Timeline {
    record(service, &mut SimulatedCluster::alone(service, Policy::Peer(peer, settings.to_vec())))
}

fn run_peer(service: &Service, peer: Peer, tune: bool, progress: &impl Fn()) -> (Vec<Standing>, Timeline) {
    let defaults = vec![peer.defaults(); service.roles().len()];
    let timeline = run(service, peer, &defaults);
    let mut standings =
        vec![Standing::of(peer.title(), Setup::Default, &describe(service, peer, &defaults), &timeline)];
    if tune {
        let Tuned { settings, outcome, trials } =
            tuned(service, peer, service.settings.objective.allowed_share(), progress);
        let settings = describe(service, peer, &settings);
        standings.push(Standing { rule: peer.title(), setup: Setup::Tuned, settings, outcome, trials });
    }
    (standings, timeline)
}

fn describe(service: &Service, peer: Peer, settings: &[PeerSettings]) -> String {
    let roles: Vec<String> =
        service.roles().zip(settings).map(|(role, settings)| peer.describe(role, *settings)).collect();
    roles.join("; ")
}

pub(super) struct Tuned {
    /// For each role.
    pub settings: Vec<PeerSettings>,
    pub outcome: Outcome,
    pub trials: Vec<Outcome>,
}

/// Tunes one role after another, with those still to come at their safest. It does so twice: once each role may spend
/// all that is left of `allowed`, which suits roles that miss different bounds, and once only its equal part.
pub(super) fn tuned(service: &Service, peer: Peer, allowed: f64, progress: &impl Fn()) -> Tuned {
    let roles = service.roles().len();
    let tried = RefCell::new(Vec::<(Vec<PeerSettings>, Outcome)>::new());
    let outcome_of = |settings: Vec<PeerSettings>| {
        let known = tried.borrow().iter().find(|(known, _)| *known == settings).map(|(_, outcome)| *outcome);
        known.unwrap_or_else(|| {
            let outcome = run(service, peer, &settings).outcome();
            tried.borrow_mut().push((settings, outcome));
            progress();
            outcome
        })
    };
    for in_equal_parts in [false, true] {
        let mut chosen = vec![PeerSettings { target: *peer.targets().start(), ..peer.variants()[0] }; roles];
        for role in 0..roles {
            let allowed = if in_equal_parts { allowed * ((role + 1) as f64 / roles as f64) } else { allowed };
            let with = |own: PeerSettings| outcome_of([&chosen[..role], &[own], &chosen[role + 1..]].concat());
            let first = Trial { settings: peer.defaults(), outcome: with(peer.defaults()) };
            let trials = tuning::search(first, &peer.variants(), &peer.targets(), allowed, with);
            chosen[role] = tuning::best(&trials, allowed).settings;
        }
    }
    let tried = tried.into_inner();
    let best = tried.iter().min_by(|a, b| tuning::order(a.1, b.1, allowed)).expect("a search makes a run");
    Tuned { settings: best.0.clone(), outcome: best.1, trials: tried.iter().map(|(_, outcome)| *outcome).collect() }
}
