//! From an arbitration to the status of a budget, and to what its members are told.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;

use super::{
    READY,
    conditions::{BUDGET_GRANTED, Finding, WAITING_FOR_GPUS, bad, good},
    service::Service,
    status::dated,
};
use crate::{
    allocate::budget::Share,
    cluster::{
        BudgetObject, BudgetStatus, Key, MemberStatus,
        status::{BudgetShare, MemberGpus},
    },
    spec::{Mode, SpecError, TargetRef},
    units::{Gpus, number},
};

const SUFFICIENT: &str = "Sufficient";
/// How many of those who have the GPUs are named to one that lacks them.
const HOLDERS_NAMED: usize = 3;

/// One budget in one tick.
pub(super) struct Outcome {
    pub budget: Arc<BudgetObject>,
    pub rows: Vec<Row>,
    pub idle: Gpus,
    pub excess: Gpus,
}

pub(super) struct Row {
    pub key: Key,
    pub pool: Option<String>,
    pub priority: i32,
    pub share: Share,
}

/// Why a member cannot be weighed against the others.
#[derive(Clone)]
pub(super) enum Hindrance {
    TwoBudgets(String, String),
    UnknownGpus(TargetRef),
    InvalidBudget(String, SpecError),
}

impl Outcome {
    pub fn status(&self, now: Timestamp) -> BudgetStatus {
        let budget = &self.budget;
        let ready = match &budget.problem {
            None => good(READY, "Arbitrating", "its members grow only by its grants"),
            Some(problem) => bad(READY, "InvalidSpec", format!("{problem}. No member grows until this is mended.")),
        };
        let mut rows: Vec<&Row> = self.rows.iter().collect();
        rows.sort_by_key(|row| (Reverse(row.priority), &row.key, &row.pool));
        let member = |row: &Row| MemberStatus {
            namespace: row.key.namespace.clone(),
            scaler: row.key.name.clone(),
            priority: row.priority,
            gpus: row.gpus(),
        };
        BudgetStatus {
            observed_generation: Some(budget.generation),
            conditions: dated(vec![ready, self.sufficiency()], &budget.status.conditions, budget.generation, now),
            wanted_gpus: self.total(|share| share.wanted),
            granted_gpus: self.total(|share| share.granted),
            idle_gpus: shown(self.idle),
            excess_gpus: shown(self.excess),
            members: rows.into_iter().map(member).collect(),
        }
    }

    fn total(&self, read: fn(&Share) -> Gpus) -> f64 {
        shown(self.rows.iter().map(|row| read(&row.share)).sum())
    }

    fn sufficiency(&self) -> Finding {
        let gpus = f64::from(self.budget.spec.gpus);
        let (wanted, coming) = (self.total(|share| share.wanted), self.total(|share| share.wanted_in_horizon));
        if self.excess > Gpus::ZERO {
            let excess = number(self.excess.0);
            bad(
                SUFFICIENT,
                "OverBudget",
                format!("pods hold {excess} GPUs beyond its {gpus}; no member grows until they have drained"),
            )
        } else if wanted > gpus {
            bad(SUFFICIENT, "Short", format!("the members want {} GPUs, and it has {gpus}", number(wanted)))
        } else if coming > gpus {
            let message = format!("the members' forecasts call for {} GPUs, and it has {gpus}", number(coming));
            bad(SUFFICIENT, "ShortageForecast", message)
        } else {
            good(SUFFICIENT, "Enough", "every member can have what it wants, as far as the forecasts reach")
        }
    }

    /// `holders` are the rows that have the most, the largest first.
    fn finding(&self, row: &Row, holders: &[&Row]) -> Finding {
        let (name, Share { wanted, granted, entitled, .. }) = (&self.budget.name, &row.share);
        if granted >= wanted {
            return good(BUDGET_GRANTED, "Granted", format!("it has all that it wants of GpuBudget {name}"));
        }
        let has = format!("it wants {} GPUs of GpuBudget {name} and has {}", number(wanted.0), number(granted.0));
        let others = holders.iter().filter(|holder| holder.key != row.key).take(HOLDERS_NAMED);
        let others: Vec<String> =
            others.map(|holder| format!("{} has {}", holder.key, number(holder.has().0))).collect();
        let rest = if others.is_empty() { "no other member has any".to_owned() } else { others.join(", ") };
        if entitled >= wanted {
            bad(BUDGET_GRANTED, WAITING_FOR_GPUS, format!("{has} until pods have drained; {rest}"))
        } else {
            bad(BUDGET_GRANTED, "BudgetExhausted", format!("{has}; {rest}"))
        }
    }
}

impl Row {
    /// Those that are set aside for it included.
    fn has(&self) -> Gpus {
        self.share.held.max(self.share.entitled)
    }

    fn gpus(&self) -> MemberGpus {
        let [wanted_gpus, granted_gpus, held_gpus] =
            [self.share.wanted, self.share.granted, self.share.held].map(shown);
        MemberGpus { pool: self.pool.clone(), wanted_gpus, granted_gpus, held_gpus }
    }
}

impl Hindrance {
    fn finding(&self) -> Finding {
        let (reason, problem) = match self {
            Self::TwoBudgets(first, second) => {
                ("InTwoBudgets", format!("spec.members of both GpuBudget {first} and GpuBudget {second} match it"))
            }
            Self::UnknownGpus(TargetRef { kind, name, .. }) => (
                "UnknownGpus",
                format!("spec.replica.gpus: no pod of {kind} {name} says how many GPUs it holds, so state that"),
            ),
            Self::InvalidBudget(name, problem) => ("InvalidBudget", format!("GpuBudget {name} is invalid: {problem}")),
        };
        bad(BUDGET_GRANTED, reason, format!("{problem}. It will not grow until this is mended."))
    }
}

/// `members` has the index in `services` of each of the first rows.
pub(super) fn tell_members(
    outcome: &Outcome,
    members: impl Iterator<Item = usize>,
    services: &mut [&mut Service],
    hindrances: &[Option<Hindrance>],
) {
    let mut holders: Vec<&Row> = outcome.rows.iter().filter(|row| row.has() > Gpus::ZERO).collect();
    holders.sort_by(|a, b| b.has().0.total_cmp(&a.has().0).then(a.key.cmp(&b.key)));
    for (index, row) in members.zip(&outcome.rows) {
        let (service, name) = (&mut *services[index], &outcome.budget.name);
        service.shares.push(BudgetShare { name: name.clone(), gpus: row.gpus() });
        let finding = match &hindrances[index] {
            Some(hindrance) => hindrance.finding(),
            None if service.settings.mode == Mode::Shadow => good(
                BUDGET_GRANTED,
                "Counted",
                format!("its pods count against GpuBudget {name}, which does not limit its plan"),
            ),
            None => outcome.finding(row, &holders),
        };
        if service.budget_finding.as_ref().is_none_or(|earlier| earlier.holds) {
            service.budget_finding = Some(finding);
        }
    }
}

/// To a thousandth. Adding 0 makes an empty sum, which is -0, read as 0.
fn shown(gpus: Gpus) -> f64 {
    (gpus.0 * 1e3).round() / 1e3 + 0.0
}
