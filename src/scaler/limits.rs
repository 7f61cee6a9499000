//! What may overrule the plan. The pin comes first, then the pause, maxReplicas and the floors.

use super::Reason;
use crate::{
    plan::{Basis, Plan, Situation, Timetable},
    spec::{Schedule, Settings},
};

/// `spare` replicas stand in for broken ones, on top of what the plan and the floors ask for.
pub(super) fn apply(
    plan: &Plan,
    now: &Situation,
    spare: u32,
    settings: &Settings,
    timetable: &mut Timetable,
) -> (u32, Reason) {
    let (controls, asked) = (settings.controls, now.size + spare);
    if let Some(pinned) = controls.pinned_replicas {
        return (pinned, Reason::Pinned);
    }
    if controls.paused {
        return (asked.max(1), Reason::Paused);
    }
    let reason = match plan.basis {
        Basis::Forecast => Reason::Forecast,
        Basis::Queue => Reason::Queue,
        Basis::Delay => Reason::ScaleDownDelay,
        Basis::NoData => Reason::NoData,
    };
    let mut count = (plan.replicas.saturating_add(spare), reason);

    let lead = |schedule: &Schedule| {
        let lacking = schedule.min_replicas.saturating_sub(plan.needed());
        let batches = settings.max_starting_replicas.map_or(1, |most| lacking.div_ceil(most).max(1));
        now.reach.ready_after() * batches as i32
    };
    if let Some(schedule) = timetable.floor(&settings.schedules, now.at, lead)
        && schedule.min_replicas + spare >= count.0
    {
        count = (schedule.min_replicas + spare, Reason::Schedule(schedule.name.clone()));
    }
    if controls.no_scale_down && count.0 < asked {
        count = (asked, Reason::NoScaleDown);
    }
    if let Some(most) = settings.max_starting_replicas.map(|most| asked.max(now.ready + spare + most))
        && count.0 > most
    {
        count = (most, Reason::MaxStartingReplicas);
    }
    if count.0 < settings.min_replicas {
        count = (settings.min_replicas, Reason::MinReplicas);
    }
    if count.0 > settings.max_replicas {
        count = (settings.max_replicas, Reason::MaxReplicas);
    }
    count
}
