//! Notices when a pool's replica comes to serve more or less, and tells that from a revised guess.

use super::{CapacityChange, appraisal::Appraisal, demand::Pricing};
use crate::{
    measure::{Profile, ReplicaModel, Source},
    tuning,
    units::{Rate, Work},
};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CapacityWatch {
    last: Option<Profile>,
    /// The capacity that changes are measured from, and whether it rested on enough readings.
    baseline: Option<(Work, bool)>,
    /// The limit on the batch that was last known, while one is only assumed.
    former_limit: Option<f64>,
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
        let Appraisal { lengths, reference, pricing, .. } = *appraisal;
        let rate = |model, lengths| Pricing { model, ..pricing }.rate(lengths);
        let limited_to = |most_requests| ReplicaModel { most_requests, ..profile.model };
        let (baseline, was_firm) = self.baseline.get_or_insert((capacity, has_evidence));
        if let Some(last) = self.last.replace(profile).filter(|last| is_revised_guess(last, &profile)) {
            let former = limited_to(last.model.most_requests);
            // Work is counted at the reference lengths, and utilisation at today's.
            *baseline = *baseline * (rate(profile.model, reference) / rate(former, reference));
            moves.assumed = Some(profile.model.full_rate(lengths) / former.full_rate(lengths));
            if last.assumed_beyond.is_none() {
                self.former_limit = Some(former.most_requests);
            }
        }

        let seen = limited_to(profile.assumed_beyond.unwrap_or(profile.model.most_requests));
        let is_lifted =
            |limit: &mut f64| (rate(seen, lengths) / rate(limited_to(*limit), lengths)).ln() > tuning::CHANGE;
        if let Some(lifted) = self.former_limit.take_if(is_lifted) {
            let [from, to] = [limited_to(lifted), profile.model].map(|model| Rate(rate(model, lengths)));
            moves.announcement = Some(CapacityChange { from, to });
        }
        self.former_limit = self.former_limit.filter(|_| profile.assumed_beyond.is_some());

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

/// Whether the limit on the batch has moved only in what is assumed of it, and nothing that was seen speaks against it.
fn is_revised_guess(last: &Profile, now: &Profile) -> bool {
    let (former, present) = (last.model.most_requests, now.model.most_requests);
    let agrees = match (last.assumed_beyond, now.assumed_beyond) {
        (Some(seen), _) => (present / seen).ln() > -tuning::CHANGE,
        // A limit is doubted again after a rollout, or when a batch is a little over it.
        (None, Some(seen)) => last.capacity != Source::Spec && (seen / former).ln().abs() < tuning::CHANGE,
        (None, None) => false,
    };
    agrees && (present - former).abs() > 1e-9
}
