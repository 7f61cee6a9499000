//! Sharing a fixed number of GPUs among services.
//!
//! Each member's wants become a `ladder` of whole replicas. `ranking` says how far up its ladder each member is
//! entitled to be, and `handover` lets it climb only onto GPUs that are really free.

mod handover;
mod knapsack;
mod ladder;
mod ranking;

use ladder::Ladder;

use super::{Cut, Grant, PoolProposal, Proposal};
use crate::{spec::BudgetSpec, units::Gpus};

/// One service, or the pools of it that one entry of the budget covers.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    /// Unique. It settles ties, so that the order of the members means nothing.
    pub name: String,
    pub priority: i32,
    pub guarantee: Option<Guarantee>,
    /// A proposal for each of the service's roles. Empty for a member whose size the budget cannot change.
    pub roles: &'a [Proposal],
    pub workloads: Vec<Workload>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guarantee {
    /// Members with the same entry share the GPUs.
    pub entry: usize,
    pub gpus: Gpus,
}

/// A pool that draws on the budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Workload {
    pub role: usize,
    pub pool: usize,
    pub gpus_per_replica: Gpus,
    /// The replicas that it was last told it may have.
    pub granted: u32,
    /// Those of its pods, Pending and terminating ones too, and of any that it may yet create.
    pub held: Gpus,
    /// The part of that which a rollout has added.
    pub surge: Gpus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arbitration {
    /// In the order of the members.
    pub shares: Vec<Share>,
    /// Neither held now, nor wanted within the forecasts' horizon.
    pub idle: Gpus,
    /// Held beyond the budget.
    pub excess: Gpus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    /// For each of the member's workloads.
    pub replicas: Vec<u32>,
    pub wanted: Gpus,
    pub wanted_in_horizon: Gpus,
    /// What it is to have once others have drained. It may include GPUs that are set aside for its coming rise.
    pub entitled: Gpus,
    pub granted: Gpus,
    pub held: Gpus,
}

/// GPUs are counted in these parts of one, so that MIG's sevenths and the usual time slices add up exactly.
const PARTS_PER_GPU: f64 = 840.0;
type Parts = u64;

fn parts(gpus: Gpus) -> Parts {
    (gpus.0 * PARTS_PER_GPU - 1e-6).ceil() as Parts
}

fn gpus(parts: Parts) -> Gpus {
    Gpus(parts as f64 / PARTS_PER_GPU)
}

pub fn arbitrate(budget: Gpus, members: &[Member]) -> Arbitration {
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_unstable_by_key(|&index| (std::cmp::Reverse(members[index].priority), &members[index].name));
    let ranked: Vec<&Member> = order.iter().map(|&index| &members[index]).collect();

    let budget = parts(budget);
    let ladders: Vec<Ladder> = ranked.iter().map(|member| Ladder::of(member, budget)).collect();
    let to_share = budget.saturating_sub(ranked.iter().map(|member| member.beyond_reach()).sum());
    let entitled = ranking::entitlements(to_share, &ranked, &ladders);
    let held: Parts = ranked.iter().map(|member| member.held()).sum();
    let granted = handover::grants(budget.saturating_sub(held), &ranked, &ladders, &entitled);

    let mut shares = vec![Share::default(); members.len()];
    for (place, replicas) in granted.into_iter().enumerate() {
        shares[order[place]] = ranked[place].share(replicas, ladders[place].parts_up_to(entitled[place]));
    }
    let in_use = |share: &Share| parts(share.held.max(share.wanted_in_horizon));
    Arbitration {
        idle: gpus(budget.saturating_sub(shares.iter().map(in_use).sum())),
        excess: gpus(held.saturating_sub(budget)),
        shares,
    }
}

impl<'a> Member<'a> {
    /// Under one entry of `budget`. A workload that needs no GPUs has no part in it.
    pub fn new(
        name: String,
        budget: &BudgetSpec,
        entry: usize,
        roles: &'a [Proposal],
        mut workloads: Vec<Workload>,
    ) -> Self {
        let fields = &budget.members[entry];
        let guarantee =
            (fields.guaranteed_gpus > 0).then(|| Guarantee { entry, gpus: Gpus(fields.guaranteed_gpus.into()) });
        workloads.retain(|workload| parts(workload.gpus_per_replica) > 0);
        Self { name, priority: fields.priority, guarantee, roles, workloads }
    }

    /// Adds what `share` allows to the grants of the member's roles.
    pub fn limit(&self, share: &Share, grants: &mut [Grant]) {
        for (workload, most) in self.workloads.iter().zip(&share.replicas).filter(|_| self.is_steered()) {
            grants[workload.role].limit(&self.roles[workload.role], workload.pool, *most, Cut::Budget);
        }
    }

    fn is_steered(&self) -> bool {
        !self.roles.is_empty()
    }

    fn proposal(&self, workload: &Workload) -> &PoolProposal {
        &self.roles[workload.role].pools[workload.pool]
    }

    fn held(&self) -> Parts {
        self.workloads.iter().map(|workload| parts(workload.held)).sum()
    }

    /// What no grant can take back, and so the others must make room for.
    fn beyond_reach(&self) -> Parts {
        if self.is_steered() { self.workloads.iter().map(|workload| parts(workload.surge)).sum() } else { self.held() }
    }

    fn gpus_of(&self, replicas: impl Iterator<Item = u32>) -> Gpus {
        let each = self.workloads.iter().zip(replicas);
        gpus(each.map(|(workload, count)| parts(workload.gpus_per_replica) * Parts::from(count)).sum())
    }

    fn share(&self, replicas: Vec<u32>, entitled: Parts) -> Share {
        let held = gpus(self.held());
        if !self.is_steered() {
            return Share { replicas, wanted: held, wanted_in_horizon: held, entitled: held, granted: held, held };
        }
        let proposals = || self.workloads.iter().map(|workload| self.proposal(workload));
        Share {
            wanted: self.gpus_of(proposals().map(|pool| pool.wanted)),
            wanted_in_horizon: self.gpus_of(proposals().map(|pool| pool.wanted_in_horizon)),
            entitled: gpus(entitled),
            granted: self.gpus_of(replicas.iter().copied()),
            held,
            replicas,
        }
    }
}
