//! A service to simulate: its traffic, and each of its roles as a rule meets it.

use std::sync::Arc;

use super::{Blueprint, Conditions, Pipeline, Scenario, Stretch};
use crate::{
    forecast::ModelFile,
    spec::{CapacityType, Mode, Pool, Settings},
    units::Gpus,
};

#[derive(Clone, Debug)]
pub struct Service {
    pub scenario: Scenario,
    pub settings: Settings,
    pub model: Option<Arc<ModelFile>>,
    blueprint: Blueprint,
    roles: Vec<Role>,
}

#[derive(Clone, Debug)]
struct Role {
    scenario: Scenario,
    settings: Settings,
    blueprint: Blueprint,
}

impl Service {
    pub fn new(scenario: Scenario, settings: Settings, blueprint: Blueprint, model: Option<Arc<ModelFile>>) -> Self {
        let mut first_pool = 0;
        let role = |own: &Settings| {
            let blueprint = if own.role.is_some() { blueprint.of_role(own, first_pool) } else { blueprint.clone() };
            first_pool += own.pools.len();
            let scenario = scenario.clone().stretched(Stretch::seen_by(own.kind()));
            Role { scenario, settings: Settings { mode: Mode::Active, ..own.clone() }, blueprint }
        };
        let roles = settings.of_each_role().map(role).collect();
        Self { scenario, settings, model, blueprint, roles }
    }

    /// For the peers, which can scale only one workload for each role.
    pub fn on_first_pools(&self) -> Self {
        let mut plain = self.clone();
        for role in &mut plain.roles {
            keep_first_pool(&mut role.settings, &mut role.blueprint);
        }
        plain
    }

    pub fn roles(&self) -> impl ExactSizeIterator<Item = Conditions<'_>> {
        self.roles.iter().map(|role| Conditions {
            scenario: &role.scenario,
            blueprint: &role.blueprint,
            settings: &role.settings,
        })
    }

    /// A replica has one GPU unless its scaler says otherwise.
    pub fn gpus_per_replica(&self, role: usize, pool: usize) -> Gpus {
        Gpus(self.roles[role].settings.pools[pool].replica.gpus.unwrap_or(1.0))
    }

    pub(super) fn pipeline(&self) -> Pipeline {
        Pipeline::new(&self.blueprint, self.roles().map(Conditions::fleet).collect())
    }
}

/// Leaves the first pool's replicas, on demand and at any size.
pub fn keep_first_pool(settings: &mut Settings, blueprint: &mut Blueprint) {
    let first = settings.pools[0].clone();
    let (name, max_replicas) = (String::new(), settings.max_replicas);
    settings.pools = vec![Pool { name, capacity_type: CapacityType::OnDemand, max_replicas, ..first }];
    blueprint.pools.truncate(1);
}
