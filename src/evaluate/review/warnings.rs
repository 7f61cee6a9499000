//! What a reader must know before they rely on a review.

use super::{Basis, Commitment, DAYS_TO_TRUST, ReviewOptions, fleet::GpuFleet, some_of, spend};
use crate::units::number;

pub(super) fn about_usage(fleets: &[GpuFleet], steps: usize, days: f64) -> Vec<String> {
    let mut warnings = Vec::new();
    if days < DAYS_TO_TRUST - 1e-6 {
        let days = ((days * 10.0).round() / 10.0).min(DAYS_TO_TRUST - 0.1);
        warnings.push(format!("Only {days:.1} days were seen. Review at least {DAYS_TO_TRUST} before you commit."));
    }
    let members = fleets.iter().flat_map(|fleet| &fleet.members);
    let patchy: Vec<String> = members.filter(|it| it.totals.steps * 100 < steps * 95).map(spend::pool_name).collect();
    if !patchy.is_empty() {
        warnings.push(format!("Missing from over 5% of the steps, and counted as unused there: {}.", some_of(patchy)));
    }
    warnings.extend(fleets.iter().flat_map(GpuFleet::doubts));
    warnings
}

pub(super) fn about_advice(fleets: &[&GpuFleet], commitments: &[Commitment], options: &ReviewOptions) -> Vec<String> {
    let mut warnings = Vec::new();
    for (fleet, it) in fleets.iter().zip(commitments) {
        let gpus = if fleet.gpu_model.is_empty() && fleet.region.is_empty() { "GPUs".to_owned() } else { fleet.name() };
        let (decision, projection) = (&it.decision, &it.decision.projection);
        if projection.basis == Basis::Falling {
            let scope = if fleets.len() > 1 { format!("{gpus}=") } else { String::new() };
            warnings.push(format!(
                "The use of {gpus} is falling, so less is advised than would have paid so far. If you know that the fall \
                 will stop, give --growth {scope}0."
            ));
        }
        // With the shortest terms, four weeks are enough.
        if it.add_nodes > 0 && !decision.has_enough_history && decision.term_months > 12.5 {
            let months = number(decision.term_months);
            warnings.push(format!("The term of {months} months for {gpus} is over four times as long as the history."));
        }
        if options.late_cost.is_some() && it.outage.by_reserve.is_empty() {
            warnings.push(format!("The usage of {gpus} has no requests, so --late-cost cannot be set against it."));
        }
    }
    if commitments.iter().any(|it| it.max_spot_percent > 0.0) && options.interruptions.is_none() {
        warnings.push(
            "Spot is taken at its price alone. Give --spot-interruptions to add the spare and the start-ups that it needs."
                .to_owned(),
        );
    }
    warnings
}
