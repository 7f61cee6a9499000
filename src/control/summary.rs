//! The status of a whole service, from those of its roles.

use jiff::Timestamp;

use super::{conditions::Finding, service::Service, status};
use crate::{
    cluster::status::{DecisionStatus, RoleStatus, Status, WholeStatus},
    spec::Bound,
    units::significant,
};

/// `findings` has those of each role.
pub(super) fn of(service: &Service, mut findings: Vec<Vec<Finding>>, now: Timestamp) -> WholeStatus {
    let (of_budget, budgets) = (service.budget_finding.clone(), service.shares.clone());
    if service.settings.roles.is_empty() {
        let findings = findings.remove(0).into_iter().chain(of_budget).collect();
        return WholeStatus {
            service: Status { budgets, ..status::of(&service.roles[0], findings, now) },
            roles: Vec::new(),
        };
    }
    let names: Vec<&str> = service.roles.iter().filter_map(|role| role.settings.role_name()).collect();
    let merged = worst_of_each_kind(&names, &findings).into_iter().chain(of_budget).collect();
    let roles: Vec<RoleStatus> = (service.roles.iter().zip(&names).zip(findings))
        .map(|((entry, name), findings)| RoleStatus {
            name: (*name).to_owned(),
            status: status::of(entry, findings, now),
        })
        .collect();
    let service = Status {
        observed_generation: Some(service.object.generation),
        conditions: status::dated(merged, &service.object.status.conditions, service.object.generation, now),
        desired_replicas: roles.iter().map(|role| role.status.desired_replicas).sum(),
        ready_replicas: roles.iter().map(|role| role.status.ready_replicas).sum(),
        decision: decision(&roles),
        forecast: roles[0].status.forecast.clone(),
        budgets,
        ..Status::default()
    };
    WholeStatus { service, roles }
}

fn worst_of_each_kind(names: &[&str], findings: &[Vec<Finding>]) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for (name, finding) in
        names.iter().zip(findings).flat_map(|(name, all)| all.iter().map(move |finding| (name, finding)))
    {
        let mut finding = finding.clone();
        if !finding.holds {
            finding.message = format!("role {name}: {}", finding.message);
        }
        match merged.iter_mut().find(|earlier| earlier.kind == finding.kind) {
            Some(earlier) if earlier.holds && !finding.holds => *earlier = finding,
            Some(_) => {}
            None => merged.push(finding),
        }
    }
    merged
}

/// `None` unless every role has one. The reason is the first role's.
fn decision(roles: &[RoleStatus]) -> Option<DecisionStatus> {
    let decisions: Vec<&DecisionStatus> =
        roles.iter().map(|role| role.status.decision.as_ref()).collect::<Option<_>>()?;
    let messages: Vec<String> =
        roles.iter().zip(&decisions).map(|(role, decision)| format!("{}: {}", role.name, decision.message)).collect();

    // A request may be kept waiting by any role, but streams from only one.
    let is_of_streams =
        |decision: &&DecisionStatus| decision.late_bound.as_deref() == Some(Bound::InterTokenLatency.name());
    let (of_streams, of_waits): (Vec<&DecisionStatus>, Vec<_>) = decisions.iter().copied().partition(is_of_streams);
    let late = |group: &[&DecisionStatus]| group.iter().map(|decision| decision.late_percent).sum::<Option<f64>>();
    let groups = [&of_streams, &of_waits].into_iter().filter(|group| !group.is_empty());
    let worst = groups.reduce(|streams, waits| if late(streams) > late(waits) { streams } else { waits })?;
    let late_percent = late(&decisions).and(late(worst)).map(|percent| significant(percent.min(100.0), 4));
    Some(DecisionStatus {
        reason: decisions[0].reason.clone(),
        message: messages.join(" "),
        forecast: None,
        queue: None,
        adjustments: Vec::new(),
        doubts: Vec::new(),
        late_percent,
        ..worst[0].clone()
    })
}
