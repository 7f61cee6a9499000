//! The gauges of GpuBudgets. They come from the status, so they are the same on every replica.

use std::{fmt, sync::Arc};

use prometheus_client::encoding::DescriptorEncoder;

use super::own_metrics::{Labels, escaped, gauge};
use crate::cluster::{BudgetObject, MemberStatus};

type Gauge<T> = (&'static str, &'static str, fn(&T) -> f64);

const PER_BUDGET: [Gauge<BudgetObject>; 3] = [
    ("budget_gpus", "The budget's GPUs", |budget| budget.spec.gpus.into()),
    ("budget_idle_gpus", "Those that no member holds, or is forecast to want within its horizon", |budget| {
        budget.status.idle_gpus
    }),
    ("budget_excess_gpus", "What pods hold beyond the budget", |budget| budget.status.excess_gpus),
];

const PER_MEMBER: [Gauge<MemberStatus>; 3] = [
    ("budget_wanted_gpus", "What a member would have with no budget", |member| member.gpus.wanted_gpus),
    ("budget_granted_gpus", "What it may have", |member| member.gpus.granted_gpus),
    ("budget_held_gpus", "What its pods hold, Pending and terminating ones too", |member| member.gpus.held_gpus),
];

pub(super) fn encode(encoder: &mut DescriptorEncoder, budgets: &[Arc<BudgetObject>]) -> fmt::Result {
    let arbitrated = || budgets.iter().filter(|budget| budget.status.observed_generation.is_some());
    for (name, help, read) in PER_BUDGET {
        gauge(encoder, name, help, arbitrated().map(|budget| (labels(budget, &[]), read(budget))))?;
    }
    for (name, help, read) in PER_MEMBER {
        let members = arbitrated().flat_map(|budget| budget.status.members.iter().map(move |member| (budget, member)));
        let rows = members.map(|(budget, member)| {
            let mut labels = labels(budget, &[("scaler_namespace", &member.namespace), ("scaler", &member.scaler)]);
            labels.extend(member.gpus.pool.as_ref().map(|pool| ("pool", escaped(pool))));
            (labels, read(member))
        });
        gauge(encoder, name, help, rows)?;
    }
    let conditions = arbitrated().flat_map(|budget| {
        budget.status.conditions.iter().map(|condition| {
            (
                labels(budget, &[("condition", &condition.kind), ("reason", &condition.reason)]),
                f64::from(condition.holds()),
            )
        })
    });
    gauge(encoder, "budget_condition", "Whether each condition of a budget's status is True", conditions)
}

fn labels(budget: &BudgetObject, more: &[(&'static str, &str)]) -> Labels {
    [("budget", budget.name.as_str())].iter().chain(more).map(|(name, value)| (*name, escaped(value))).collect()
}
