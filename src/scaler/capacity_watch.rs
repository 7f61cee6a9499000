//! Notices when a pool's replica comes to serve more or less, and tells that from a revised guess.

use super::{CapacityChange, appraisal::Appraisal, demand::Pricing};
use crate::{
    measure::{Profile, ReplicaModel},
    tuning,
    units::{Rate, Work},
};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CapacityWatch {
    last: Option<Profile>,
    /// The capacity that changes are measured from, and whether it rested on enough readings.
    baseline: Option<(Work, bool)>,
}

/// Factors by which the capacity has moved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Moves {
    /// Only the assumed limit on the batch has, and the replica is as it was.
    pub assumed: Option<f64>,
    pub changed: Option<f64>,
    pub announcement: Option<CapacityChange>,
}

impl CapacityWatch {
    pub fn follow(&mut self, profile: Profile, capacity: Work, appraisal: &Appraisal, has_evidence: bool) -> Moves {
        let mut moves = Moves::default();
        let (baseline, was_firm) = self.baseline.get_or_insert((capacity, has_evidence));
        if let Some(former) = self.last.replace(profile).and_then(|last| under_former_assumption(&last, &profile)) {
            let (model, lengths) = (profile.model, appraisal.lengths);
            let within_objective = |model| Pricing { model, ..appraisal.pricing }.rate(lengths);
            *baseline = *baseline * (within_objective(model) / within_objective(former));
            moves.assumed = Some(model.full_rate(lengths) / former.full_rate(lengths));
        }

        if (capacity / *baseline).ln().abs() > tuning::CHANGE {
            moves.changed = Some(capacity / *baseline);
            let [from, to] = [*baseline, capacity].map(|work| Rate(work / appraisal.request));
            moves.announcement = was_firm.then_some(CapacityChange { from, to });
            *baseline = capacity;
        } else if has_evidence && !*was_firm {
            *baseline = capacity;
        }
        *was_firm = has_evidence;
        moves
    }
}

/// The present model with the limit that was assumed before, if the limit has moved to where nothing had been seen.
fn under_former_assumption(last: &Profile, now: &Profile) -> Option<ReplicaModel> {
    let (former, present) = (last.model.most_requests, now.model.most_requests);
    let is_new_ground = (present / last.assumed_beyond?).ln() > -tuning::CHANGE;
    (is_new_ground && (present - former).abs() > 1e-9).then_some(ReplicaModel { most_requests: former, ..now.model })
}
