//! Services that share a budget of GPUs, and services made of several roles.

mod arbitration;
mod commands;
mod properties;
mod services;

use foresail::internal::{
    allocate::{
        LateShares, PoolProposal, Proposal,
        budget::{Arbitration, Guarantee, Member, Workload, arbitrate},
    },
    units::{Gpus, Rate},
};

/// A member with one workload for each of its roles.
#[derive(Clone, Debug)]
struct Claim {
    name: String,
    priority: i32,
    guaranteed: u32,
    roles: Vec<Proposal>,
    workloads: Vec<Workload>,
}

impl Claim {
    /// Each replica has one GPU, and halves the late requests.
    fn new(name: &str, priority: i32, wanted: u32) -> Self {
        let empty = Self { name: name.into(), priority, guaranteed: 0, roles: Vec::new(), workloads: Vec::new() };
        empty.with_role(wanted, 0.0)
    }

    /// Replicas that only carry its `load` are all late.
    fn with_role(mut self, wanted: u32, load: f64) -> Self {
        self.workloads.push(Workload { role: self.roles.len(), gpus_per_replica: Gpus(1.0), ..Workload::default() });
        self.roles.push(Proposal {
            pools: vec![PoolProposal::steady(wanted)],
            floor: 1,
            load,
            requests: Rate(10.0),
            late_shares: LateShares::sample(64, |units| 0.5_f64.powf(f64::from(units) - load)),
            ..Proposal::default()
        });
        self
    }

    fn holding(mut self, replicas: u32) -> Self {
        let workload = &mut self.workloads[0];
        (workload.granted, workload.held) = (replicas, workload.gpus_per_replica * f64::from(replicas));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn pool(&mut self) -> &mut PoolProposal {
        &mut self.roles[0].pools[0]
    }

    fn member(&self) -> Member<'_> {
        let entry = self.name.bytes().fold(0, |number, byte| number << 8 | usize::from(byte));
        Member {
            name: self.name.clone(),
            priority: self.priority,
            guarantee: (self.guaranteed > 0).then(|| Guarantee { entry, gpus: Gpus(self.guaranteed.into()) }),
            roles: &self.roles,
            workloads: self.workloads.clone(),
        }
    }
}

fn share(gpus: u32, claims: &[Claim]) -> Arbitration {
    arbitrate(Gpus(gpus.into()), &claims.iter().map(Claim::member).collect::<Vec<_>>())
}

/// Of every workload in turn.
fn granted(gpus: u32, claims: &[Claim]) -> Vec<u32> {
    share(gpus, claims).shares.into_iter().flat_map(|share| share.replicas).collect()
}
