//! What the roles of one service tell each other: the demand that enters it, and their parts of its objective.

use super::Scaler;
use crate::{
    measure::{Inflow, Observation, Upstream, sound},
    spec::{Bound, Objective, RoleKind},
    tuning,
    units::{FadingRatio, smoothing},
};

/// What a role keeps about its place among the others.
#[derive(Clone, Debug, Default)]
pub(super) struct Link {
    pub inflow: Inflow,
    passed_on: Option<Upstream>,
    /// The GPUs that it runs beyond its load.
    margin_gpus: FadingRatio,
    /// How long it works on a request before the service's first token.
    seconds: FadingRatio,
}

impl Scaler {
    /// For the observation of the next role.
    pub fn passed_on(&self) -> Upstream {
        self.link.passed_on.unwrap_or(Upstream::UNKNOWN)
    }

    /// To follow the plan for `observation`.
    pub(super) fn follow_link(&mut self, observation: &Observation) {
        let (Some(tick), Some(kind)) = (&self.tick, self.settings.kind()) else { return };
        let (believed, appraisal) = (&tick.sensed.believed, &tick.sensed.appraisal);
        let (traffic, supply) = (believed.traffic, self.role.supply(appraisal, self.settings.objective));
        let ready = appraisal.units(self.role.pools.iter().map(|pool| pool.ready)).unwrap_or(0.0);

        let completed = observation.replicas().filter_map(|replica| replica.completed_per_second).reduce(|a, b| a + b);
        let keeps_up = observation.traffic.arrivals_per_second.is_some_and(|arrivals| {
            completed.is_none_or(|completed| completed >= tuning::KEEPING_UP * arrivals)
                && traffic.misses(Bound::QueueWait).is_none_or(|lost| lost <= (1.0 - tuning::KEEPING_UP) * arrivals)
        });
        let has_backlog =
            supply.map_or(traffic.waiting >= Some(1.0), |supply| supply.is_backlog(traffic.waiting, ready));
        let own = Upstream {
            entering_per_second: traffic.arrivals_per_second,
            is_holding_back: !keeps_up || has_backlog || ready == 0.0 || believed.has_frozen_gauges(),
        };
        self.link.passed_on = Some(observation.upstream.map_or(own, |before| Upstream {
            is_holding_back: before.is_holding_back || own.is_holding_back,
            ..before
        }));

        let Some((supply, load)) = supply.zip(tick.plan.load) else { return };
        let forgotten = smoothing(believed.elapsed, tuning::ROLE_SHARE_MEMORY);
        let gpus_per_unit = self.gpus_per_replica * supply.replicas_per_unit;
        // Replicas that its minimum calls for would stay however late it was allowed to be.
        let unavoidable = (load / supply.unit).max(f64::from(self.settings.min_replicas) / supply.replicas_per_unit);
        let margin = (f64::from(tick.plan.needed) - unavoidable).max(0.0);
        self.link.margin_gpus.add(margin * gpus_per_unit, 1.0, forgotten);
        let forgotten_for_each = forgotten / observation.replicas().count() as f64;
        for replica in observation.replicas() {
            let seconds = if kind == RoleKind::Decode { replica.first_token_seconds } else { replica.service_seconds };
            if let Some(seconds) = sound(seconds) {
                self.link.seconds.add(seconds, 1.0, forgotten_for_each);
            }
        }
    }

    /// Whether the time between tokens is what sizes it, so that it seldom makes a request wait.
    fn is_sized_by_streams(&self) -> bool {
        let objective = self.settings.objective;
        let stated = objective.bounds.inter_token_latency.is_some();
        self.planner.budget.lateness(objective).map_or(stated, |late| late.bound == Bound::InterTokenLatency)
    }

    fn late_before_first_token(&self) -> f64 {
        let shares = [Bound::QueueWait, Bound::TimeToFirstToken].map(|bound| self.planner.budget.missed_share(bound));
        shares.into_iter().flatten().fold(0.0, f64::max)
    }
}

/// Gives each role its part of `whole`. Lateness falls about exponentially with a role's margin, so the fewest GPUs
/// are needed when each role's part of the late requests is its part of all the margins.
pub fn share_objective(whole: Objective, roles: &mut [&mut Scaler]) {
    let (count, allowed) = (roles.len(), whole.allowed_share());
    let weight = |role: &Scaler| role.link.margin_gpus.value().unwrap_or(0.0).max(tuning::LEAST_MARGIN_GPUS);
    let sharing = || roles.iter().filter(|role| !role.is_sized_by_streams());
    let all_weights: f64 = sharing().map(|role| weight(role)).sum();
    let by_streams = roles.iter().filter(|role| role.is_sized_by_streams());
    let to_share = (allowed - by_streams.map(|role| role.late_before_first_token()).sum::<f64>()).max(allowed / 2.0);

    // The last stage's own time is within its part of the bound on the first token.
    let is_deducted = |place: usize| place + 1 < count || roles[place].settings.kind() == Some(RoleKind::Decode);
    let seconds = |place: usize| roles[place].link.seconds.value().unwrap_or(0.0);
    let part = |place: usize| {
        let role = &*roles[place];
        let others = (0..count).filter(|other| is_deducted(*other));
        let is_stage = role.settings.kind() == Some(RoleKind::Stage);
        let in_others = others.filter(|other| is_stage || *other != place).map(seconds).sum();
        let share = if role.is_sized_by_streams() { allowed } else { to_share * weight(role) / all_weights };
        Objective {
            attainment: 1.0 - share,
            ..whole.for_role(role.settings.kind(), place + 1 == count, count, in_others)
        }
    };
    let parts: Vec<Objective> = (0..count).map(part).collect();
    for (role, part) in roles.iter_mut().zip(parts) {
        if has_moved(role.settings.objective, part) {
            role.settings.objective = part;
        }
    }
}

/// Misses are counted against the bounds, and the price of lateness is found for the share, so neither should flutter.
fn has_moved(from: Objective, to: Objective) -> bool {
    let limits = from.stated().zip(to.stated()).map(|((_, from), (_, to))| to.div_duration_f64(from));
    limits.chain([to.allowed_share() / from.allowed_share()]).any(|ratio| ratio.ln().abs() > tuning::CHANGE / 2.0)
}
