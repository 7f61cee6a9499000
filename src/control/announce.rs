//! What is worth an Event.

use super::{READY, is_fault};
use crate::{
    cluster::status::{Condition, Status},
    scaler::CapacityChange,
    units::{Replicas, number},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Announcement {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
}

/// The changes of condition, and of the plan.
pub(super) fn changes(before: &Status, after: &Status) -> Vec<Announcement> {
    let mut announcements = of_conditions(&before.conditions, &after.conditions);
    announcements.extend(plan_change(before, after));
    announcements.extend(workloads_left(before, after));
    announcements.extend(model_change(before, after));
    announcements
}

pub(super) fn of_conditions(before: &[Condition], after: &[Condition]) -> Vec<Announcement> {
    let is_change = |condition: &&Condition| match before.iter().find(|before| before.kind == condition.kind) {
        Some(before) => before.reason != condition.reason,
        // At first, only readiness and faults are news.
        None => is_fault(condition) || condition.kind == READY,
    };
    let announcement = |condition: &Condition| Announcement {
        is_warning: is_fault(condition),
        reason: condition.reason.clone(),
        note: condition.message.clone(),
    };
    after.iter().filter(is_change).map(announcement).collect()
}

/// A workload that the scaler no longer names is not Foresail's to shrink, and goes on costing.
pub(super) fn workloads_left(before: &Status, after: &Status) -> impl Iterator<Item = Announcement> {
    before.pools.iter().filter(|pool| pool.desired_replicas > 0).filter_map(|pool| {
        let target = pool.target.as_ref()?;
        let has_left = |status: &Status| status.former_targets.iter().any(|former| former.target == *target);
        let (kind, name, size) = (&target.kind, &target.name, Replicas(pool.desired_replicas).in_words());
        (has_left(after) && !has_left(before)).then(|| Announcement {
            is_warning: true,
            reason: "WorkloadLeft".to_owned(),
            note: format!("{kind} {name} is no longer scaled, and keeps {size}. Scale it down once the rest is ready."),
        })
    })
}

fn model_change(before: &Status, after: &Status) -> Option<Announcement> {
    let (from, to) = (before.forecast.as_ref().map(|it| &it.model), &after.forecast.as_ref()?.model);
    let reason = match (from, to.contains("(pinned")) {
        (Some(from), _) if from == to => return None,
        (_, true) => "ModelPinned",
        (Some(_), false) => "ModelUnpinned",
        (None, false) => return None,
    };
    let instead = from.map(|from| format!(", in place of {from}")).unwrap_or_default();
    Some(Announcement {
        is_warning: false,
        reason: reason.to_owned(),
        note: format!("The model is now {to}{instead}."),
    })
}

fn plan_change(before: &Status, after: &Status) -> Option<Announcement> {
    let (from, to) = (before.desired_replicas?, after.desired_replicas?);
    let why = &after.decision.as_ref()?.message;
    (from != to).then(|| Announcement {
        is_warning: false,
        reason: if to > from { "PlanRaised" } else { "PlanLowered" }.to_owned(),
        note: format!("From {from} to {}. {why}", Replicas(to).in_words()),
    })
}

/// `pool` is `None` for a plain target.
pub(super) fn capacity_change(role: Option<&str>, pool: Option<&str>, change: CapacityChange) -> Announcement {
    let of = |what: &str, name: Option<&str>| name.map_or(String::new(), |name| format!(" of {what} {name}"));
    let replica = format!("A replica{}{}", of("pool", pool), of("role", role));
    let (from, to) = (number(change.from.0), number(change.to.0));
    Announcement {
        is_warning: false,
        reason: "CapacityChanged".to_owned(),
        note: format!("{replica} now serves {to} requests a second, where it served {from}."),
    }
}
