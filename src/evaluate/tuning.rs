//! Tuning a peer with hindsight: the cheapest settings that meet the objective on the very window it is scored on.

use std::{cmp::Ordering, ops::RangeInclusive};

use super::Outcome;
use crate::simulate::PeerSettings;

const MOST_HALVINGS: usize = 9;
/// A search ends once it could save less than this share.
const WORTHWHILE: f64 = 0.005;

#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub settings: PeerSettings,
    pub outcome: Outcome,
}

/// Bisects the target of each variant, and returns every run, `first` included.
pub(super) fn search(
    first: Trial,
    variants: &[PeerSettings],
    targets: &RangeInclusive<f64>,
    allowed: f64,
    run: impl Fn(PeerSettings) -> Outcome,
) -> Vec<Trial> {
    let mut trials = vec![first];
    for variant in variants {
        let (mut safe, mut risky) = (*targets.start(), *targets.end());
        for halving in 0..MOST_HALVINGS {
            let leader = Some(best(&trials, allowed)).filter(|leader| leader.outcome.meets(allowed));
            let target = match leader {
                // The best target so far says more about a new variant than the middle of the range does.
                Some(leader) if halving == 0 => leader.settings.target,
                _ => (safe * risky).sqrt(),
            };
            let settings = PeerSettings { target, ..*variant };
            let outcome = run(settings);
            trials.push(Trial { settings, outcome });
            let to_beat = leader.map_or(f64::INFINITY, |leader| (1.0 - WORTHWHILE) * leader.outcome.replica_hours);
            if outcome.meets(allowed) {
                safe = target;
            } else if outcome.replica_hours > to_beat {
                break;
            } else {
                risky = target;
            }
        }
    }
    trials
}

/// The cheapest run that met the objective, or else the least late.
pub(super) fn best(trials: &[Trial], allowed: f64) -> Trial {
    *trials.iter().min_by(|a, b| order(a.outcome, b.outcome, allowed)).expect("a search starts from one run")
}

/// The better one is the lesser.
pub(super) fn order(a: Outcome, b: Outcome, allowed: f64) -> Ordering {
    let miss = |outcome: Outcome| outcome.late_share().unwrap_or(0.0).max(allowed);
    miss(a).total_cmp(&miss(b)).then(a.replica_hours.total_cmp(&b.replica_hours))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{simulate::Peer, spec::ByBound};

    #[test]
    fn it_finds_the_cheapest_setting_of_the_best_variant() {
        // A longer hold costs 10% more, and allows a target of 0.8 in place of 0.5.
        let run = |settings: PeerSettings| {
            let (overhead, limit) = if settings.hold_minutes == 30 { (1.1, 0.8) } else { (1.0, 0.5) };
            let missed = ByBound { queue_wait: Some(0.01 * (settings.target / limit).powi(8)), ..ByBound::default() };
            Outcome { requests: 100.0, replica_hours: overhead / settings.target, missed, unknown_bound: None }
        };
        let variants = [10, 30, 3].map(|hold_minutes| PeerSettings { hold_minutes, ..Peer::Hpa.defaults() });
        let first = Trial { settings: variants[0], outcome: run(variants[0]) };
        let trials = search(first, &variants, &(0.15..=1.5), 0.01, run);
        let found = best(&trials, 0.01).settings;
        assert!(found.hold_minutes == 30 && (0.79..=0.8).contains(&found.target), "{found:?}");
        let losing = trials.iter().filter(|trial| trial.settings.hold_minutes == 3);
        assert!(losing.count() <= 3, "a variant that cannot win is dropped early");
    }
}
