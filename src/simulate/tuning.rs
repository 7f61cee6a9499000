//! Tuning a peer with hindsight: the cheapest settings that meet the objective on the very window it is scored on.

use std::ops::RangeInclusive;

use super::{Outcome, rules::Dials};

const MOST_HALVINGS: usize = 9;
/// A search ends once it could save less than this share.
const WORTHWHILE: f64 = 0.005;

/// Bisects the target of each variant, and returns every run, `first` included.
pub(super) fn search(
    first: (Dials, Outcome),
    variants: &[Dials],
    targets: &RangeInclusive<f64>,
    allowed: f64,
    run: impl Fn(Dials) -> Outcome,
) -> Vec<(Dials, Outcome)> {
    let mut trials = vec![first];
    for variant in variants {
        let (mut safe, mut risky) = (*targets.start(), *targets.end());
        for halving in 0..MOST_HALVINGS {
            let (leader, standard) = best(&trials, allowed);
            let has_standard = standard.late_share() <= allowed;
            // The best target so far says more about a new variant than the middle of the range does.
            let target = if halving == 0 && has_standard { leader.target } else { (safe * risky).sqrt() };
            let dials = Dials { target, ..*variant };
            let outcome = run(dials);
            trials.push((dials, outcome));
            if outcome.late_share() <= allowed {
                safe = target;
            } else if has_standard && outcome.replica_hours > (1.0 - WORTHWHILE) * standard.replica_hours {
                break;
            } else {
                risky = target;
            }
        }
    }
    trials
}

/// The cheapest run that met the objective, or else the least late.
pub(super) fn best(trials: &[(Dials, Outcome)], allowed: f64) -> (Dials, Outcome) {
    let order = |(_, a): &&(Dials, Outcome), (_, b): &&(Dials, Outcome)| {
        let miss = |outcome: &Outcome| outcome.late_share().max(allowed);
        miss(a).total_cmp(&miss(b)).then(a.replica_hours.total_cmp(&b.replica_hours))
    };
    *trials.iter().min_by(order).expect("a search starts from one run")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_cheapest_setting_of_the_best_variant() {
        // A longer hold costs 10% more, and allows a target of 0.8 in place of 0.5.
        let run = |dials: Dials| {
            let (overhead, limit) = if dials.hold_minutes == 30 { (1.1, 0.8) } else { (1.0, 0.5) };
            Outcome { requests: 100.0, late: (dials.target / limit).powi(8), replica_hours: overhead / dials.target }
        };
        let variants =
            [10, 30, 3].map(|hold_minutes| Dials { target: 0.7, hold_minutes, damped: false, smoothing: 0.0 });
        let trials = search((variants[0], run(variants[0])), &variants, &(0.15..=1.5), 0.01, run);
        let (dials, _) = best(&trials, 0.01);
        assert!(dials.hold_minutes == 30 && (0.79..=0.8).contains(&dials.target), "{dials:?}");
        let losing = trials.iter().filter(|(dials, _)| dials.hold_minutes == 3);
        assert!(losing.count() <= 3, "a variant that cannot win is dropped early");
    }
}
