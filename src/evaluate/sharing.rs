//! Several services on one budget: how each fares, and how many GPUs they need together.

use rayon::prelude::*;

use super::{
    Outcome, Timeline,
    roles::{Tuned, tuned},
    study::{moment, timeline},
};
use crate::{
    simulate::{Peer, PeerSettings, Policy, Service, SimulatedCluster, Tenant, Totals, WARM_UP_MINUTES},
    spec::{BudgetSpec, Seat},
    units::Gpus,
};

/// Lateness comes in spells, so over a few days a service that keeps its objective may read this many times as late.
pub const NOISE: f64 = 1.3;
/// The reactive share is tried with its targets at these parts of what suits each service alone.
const CAUTIONS: [f64; 4] = [0.85, 1.0, 0.7, 0.55];

pub struct SharingStudy {
    pub budget: BudgetSpec,
    /// Their windows are equally long.
    pub members: Vec<(Service, Vec<Seat>)>,
}

/// How many GPUs the services need together.
#[derive(Clone, Debug)]
pub struct Needs {
    /// The share of late requests that each service is held to, under every rule. It is more than the objective and its
    /// noise allow only where Foresail is later than that with no limit on GPUs.
    pub tolerated: Vec<f64>,
    /// Foresail's, then those of fixed shares and of a reactive share by priority, both tuned with hindsight.
    pub by_rule: [Need; 3],
}

/// One way to share the GPUs, at the fewest with which no service is later than is tolerated.
#[derive(Clone, Debug)]
pub struct Need {
    pub rule: &'static str,
    /// `None` if no number is enough. The outcomes are then those with no limit.
    pub gpus: Option<Gpus>,
    /// Of each service.
    pub outcomes: Vec<Outcome>,
}

struct Search<'a, P> {
    study: &'a SharingStudy,
    tolerated: &'a [f64],
    progress: &'a P,
}

struct Run {
    timelines: Vec<Timeline>,
    most_held: Gpus,
}

impl Run {
    fn outcomes(&self) -> Vec<Outcome> {
        self.timelines.iter().map(Timeline::outcome).collect()
    }
}

impl SharingStudy {
    /// Each service under Foresail, on the budget as it is stated.
    pub fn as_stated(&self) -> Vec<Timeline> {
        self.run(&self.under_foresail(), self.budget.gpus, &[]).timelines
    }

    pub fn needs(&self, progress: &(impl Fn() + Sync)) -> Needs {
        let tenants = self.under_foresail();
        let unlimited = self.run(&tenants, u32::MAX, &[]);
        let tolerated: Vec<f64> = unlimited.timelines.iter().map(tolerated).collect();
        let search = Search { study: self, tolerated: &tolerated, progress };
        let plain: Vec<Service> = self.members.iter().map(|(service, _)| service.on_first_pools()).collect();
        let (foresail, (fixed, reactive)) = rayon::join(
            || search.fewest_gpus("Foresail", &tenants, &unlimited, u32::MAX),
            || rayon::join(|| search.fixed_shares(&plain), || search.reactive_share(&plain)),
        );
        Needs { tolerated, by_rule: [foresail, fixed, reactive] }
    }

    fn under_foresail(&self) -> Vec<Tenant<'_>> {
        self.members.iter().map(|(service, seats)| Tenant { service, policy: Policy::Foresail, seats }).collect()
    }

    /// With `tolerated`, it ends once a service has missed more than that share of its whole window.
    fn run(&self, tenants: &[Tenant], gpus: u32, tolerated: &[f64]) -> Run {
        let budget = BudgetSpec { gpus, ..self.budget.clone() };
        let mut cluster = SimulatedCluster::new(tenants, Some(&budget));
        let (mut moments, mut most_held) = (vec![Vec::new(); tenants.len()], Gpus::ZERO);
        let mut scored = vec![Totals::default(); tenants.len()];
        let most_late: Vec<f64> =
            tenants.iter().zip(tolerated).map(|(tenant, share)| share * tenant.service.scenario.requests()).collect();
        let has_failed = |((totals, most), tenant): ((&Totals, &f64), &Tenant)| {
            tenant.service.settings.objective.stated().any(|(bound, _)| totals.misses[bound] as f64 > *most)
        };
        for minute in 0..tenants[0].service.scenario.minutes.len() {
            for (index, record) in cluster.run_minute().iter().enumerate() {
                moments[index].push(moment(record, &cluster.decisions(index)));
                if minute >= WARM_UP_MINUTES && tenants[index].service.scenario.minutes[minute].known {
                    scored[index] = scored[index] + record.totals;
                }
            }
            most_held = most_held.max(cluster.held);
            if scored.iter().zip(&most_late).zip(tenants).any(has_failed) {
                break;
            }
        }
        let timeline_of = |(tenant, moments): (&Tenant, _)| {
            timeline(&tenant.service.scenario, tenant.service.settings.objective, moments)
        };
        Run { timelines: tenants.iter().zip(moments).map(timeline_of).collect(), most_held }
    }
}

fn tolerated(unlimited: &Timeline) -> f64 {
    let (allowed, late) = (unlimited.objective.allowed_share(), unlimited.outcome().late_share().unwrap_or(0.0));
    if late <= NOISE * allowed { NOISE * allowed } else { late + (NOISE - 1.0) * allowed }
}

impl<P: Fn() + Sync> Search<'_, P> {
    fn tuned_alone(&self, services: &[Service], peer: Peer) -> Vec<Tuned> {
        let each = services.par_iter().zip(self.tolerated).with_max_len(1);
        each.map(|(service, tolerated)| tuned(service, peer, *tolerated, self.progress)).collect()
    }

    fn fixed_shares(&self, services: &[Service]) -> Need {
        let tuned = self.tuned_alone(services, Peer::Fixed);
        let gpus_of = |(service, tuned): (&Service, &Tuned)| -> Gpus {
            let sizes = service
                .roles()
                .zip(&tuned.settings)
                .map(|(role, fixed)| role.replicas_for(role.peak_work(), fixed.target));
            sizes.enumerate().map(|(role, size)| service.gpus_per_replica(role, 0) * f64::from(size)).sum()
        };
        let outcomes: Vec<Outcome> = tuned.iter().map(|tuned| tuned.outcome).collect();
        let gpus = self.all_hold(&outcomes).then(|| services.iter().zip(&tuned).map(gpus_of).sum());
        Need { rule: "Fixed shares", gpus, outcomes }
    }

    fn reactive_share(&self, services: &[Service]) -> Need {
        let tuned = self.tuned_alone(services, Peer::TokenLoad);
        let mut best: Option<Need> = None;
        for caution in CAUTIONS {
            let mut tenants = Vec::new();
            for ((service, tuned), (_, seats)) in services.iter().zip(&tuned).zip(&self.study.members) {
                let cautious = tuned.settings.iter().map(|own| PeerSettings { target: caution * own.target, ..*own });
                tenants.push(Tenant { service, policy: Policy::Peer(Peer::TokenLoad, cautious.collect()), seats });
            }
            let to_beat = best.as_ref().and_then(|best| best.gpus);
            let (most, tolerated) =
                to_beat.map_or((u32::MAX, &[][..]), |gpus| ((gpus.0 as u32).saturating_sub(1), self.tolerated));
            let need = self.fewest_gpus("Reactive share", &tenants, &self.study.run(&tenants, most, tolerated), most);
            if to_beat.is_none() || need.gpus.is_some() {
                best = Some(need);
            }
        }
        best.expect("there are cautions to try")
    }

    /// Bisects below `first`, which was run on `most` GPUs.
    fn fewest_gpus(&self, rule: &'static str, tenants: &[Tenant], first: &Run, most: u32) -> Need {
        let mut outcomes = first.outcomes();
        if !self.all_hold(&outcomes) {
            return Need { rule, gpus: None, outcomes };
        }
        let (mut too_few, mut enough) = (0, most.min(first.most_held.0.ceil() as u32));
        while too_few + 1 < enough {
            let gpus = too_few.midpoint(enough);
            let tried = self.study.run(tenants, gpus, self.tolerated).outcomes();
            (self.progress)();
            if self.all_hold(&tried) {
                (enough, outcomes) = (gpus, tried);
            } else {
                too_few = gpus;
            }
        }
        Need { rule, gpus: Some(Gpus(enough.into())), outcomes }
    }

    fn all_hold(&self, outcomes: &[Outcome]) -> bool {
        outcomes.iter().zip(self.tolerated).all(|(outcome, tolerated)| outcome.meets(*tolerated))
    }
}
