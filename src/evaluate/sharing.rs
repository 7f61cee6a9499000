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

/// One way to share the GPUs, at the fewest with which every objective holds.
#[derive(Clone, Debug)]
pub struct Need {
    pub rule: &'static str,
    /// `None` if no number is enough. The outcomes are then those with no limit.
    pub gpus: Option<Gpus>,
    /// Of each service.
    pub outcomes: Vec<Outcome>,
}

struct Run {
    timelines: Vec<Timeline>,
    most_held: Gpus,
}

impl SharingStudy {
    /// Each service under Foresail, on the budget as it is stated.
    pub fn as_stated(&self) -> Vec<Timeline> {
        self.run(&self.under_foresail(), self.budget.gpus, false).timelines
    }

    /// Foresail's, then those of fixed shares and of a reactive share by priority, both tuned with hindsight.
    pub fn needs(&self, progress: &(impl Fn() + Sync)) -> [Need; 3] {
        let plain: Vec<Service> = self.members.iter().map(|(service, _)| service.on_first_pools()).collect();
        let tuned_alone = |peer: Peer| -> Vec<Tuned> {
            plain.par_iter().with_max_len(1).map(|service| tuned(service, peer, tolerated(service), progress)).collect()
        };
        let (foresail, (fixed, reactive)) = rayon::join(
            || self.fewest_gpus("Foresail", &self.under_foresail(), None, progress),
            || {
                let reactive = || self.reactive_share(&plain, &tuned_alone(Peer::TokenLoad), progress);
                rayon::join(|| self.fixed_shares(&plain, &tuned_alone(Peer::Fixed)), reactive)
            },
        );
        [foresail, fixed, reactive]
    }

    fn under_foresail(&self) -> Vec<Tenant<'_>> {
        self.members.iter().map(|(service, seats)| Tenant { service, policy: Policy::Foresail, seats }).collect()
    }

    fn fixed_shares(&self, services: &[Service], tuned: &[Tuned]) -> Need {
        let gpus_of = |(service, tuned): (&Service, &Tuned)| -> Gpus {
            let sizes = service
                .roles()
                .zip(&tuned.settings)
                .map(|(role, fixed)| role.replicas_for(role.peak_work(), fixed.target));
            sizes.enumerate().map(|(role, size)| service.gpus_per_replica(role, 0) * f64::from(size)).sum()
        };
        let outcomes: Vec<Outcome> = tuned.iter().map(|tuned| tuned.outcome).collect();
        let gpus = self.all_hold(&outcomes).then(|| services.iter().zip(tuned).map(gpus_of).sum());
        Need { rule: "Fixed shares", gpus, outcomes }
    }

    fn reactive_share(&self, services: &[Service], tuned: &[Tuned], progress: &impl Fn()) -> Need {
        let mut best: Option<Need> = None;
        for caution in CAUTIONS {
            let mut tenants = Vec::new();
            for ((service, tuned), (_, seats)) in services.iter().zip(tuned).zip(&self.members) {
                let cautious = tuned.settings.iter().map(|own| PeerSettings { target: caution * own.target, ..*own });
                tenants.push(Tenant { service, policy: Policy::Peer(Peer::TokenLoad, cautious.collect()), seats });
            }
            let to_beat = best.as_ref().and_then(|best| best.gpus);
            let need = self.fewest_gpus("Reactive share", &tenants, to_beat, progress);
            if to_beat.is_none() || need.gpus.is_some() {
                best = Some(need);
            }
        }
        best.expect("there are cautions to try")
    }

    /// Bisects. With `to_beat`, only smaller budgets count.
    fn fewest_gpus(&self, rule: &'static str, tenants: &[Tenant], to_beat: Option<Gpus>, progress: &impl Fn()) -> Need {
        let outcomes_of = |run: &Run| run.timelines.iter().map(Timeline::outcome).collect::<Vec<_>>();
        let most = to_beat.map_or(u32::MAX, |gpus| (gpus.0 as u32).saturating_sub(1));
        let first = self.run(tenants, most, to_beat.is_some());
        let mut outcomes = outcomes_of(&first);
        if !self.all_hold(&outcomes) {
            return Need { rule, gpus: None, outcomes };
        }
        let (mut too_few, mut enough) = (0, most.min(first.most_held.0.ceil() as u32));
        while too_few + 1 < enough {
            let gpus = too_few.midpoint(enough);
            let tried = outcomes_of(&self.run(tenants, gpus, true));
            progress();
            if self.all_hold(&tried) {
                (enough, outcomes) = (gpus, tried);
            } else {
                too_few = gpus;
            }
        }
        Need { rule, gpus: Some(Gpus(enough.into())), outcomes }
    }

    fn all_hold(&self, outcomes: &[Outcome]) -> bool {
        self.members.iter().zip(outcomes).all(|((service, _), outcome)| outcome.meets(tolerated(service)))
    }

    /// With `may_give_up`, it ends once a service has missed more than its whole window allows.
    fn run(&self, tenants: &[Tenant], gpus: u32, may_give_up: bool) -> Run {
        let budget = BudgetSpec { gpus, ..self.budget.clone() };
        let mut cluster = SimulatedCluster::new(tenants, Some(&budget));
        let (mut moments, mut most_held) = (vec![Vec::new(); tenants.len()], Gpus::ZERO);
        let mut scored = vec![Totals::default(); tenants.len()];
        let most_late: Vec<f64> =
            tenants.iter().map(|tenant| tolerated(tenant.service) * tenant.service.scenario.requests()).collect();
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
            if may_give_up && scored.iter().zip(&most_late).zip(tenants).any(has_failed) {
                break;
            }
        }
        let timeline_of = |(tenant, moments): (&Tenant, _)| {
            timeline(&tenant.service.scenario, tenant.service.settings.objective, moments)
        };
        Run { timelines: tenants.iter().zip(moments).map(timeline_of).collect(), most_held }
    }
}

fn tolerated(service: &Service) -> f64 {
    NOISE * service.settings.objective.allowed_share()
}
