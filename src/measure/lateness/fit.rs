//! The curve that best explains the misses seen, given the prior.

use super::{Cell, Curve, Prior, Queueing};
use crate::tuning;

/// The first step of the search in each figure, and how often it is halved.
const STEPS: [f64; 4] = [0.02, 0.2, 0.2, 0.4];
const HALVINGS: usize = 3;
/// The fit runs every minute from where the last one ended, so it need not get all the way.
const MOST_MOVES: usize = 12;

/// One request in a hundred is this many times as long as the mean, if lengths are exponential.
const LONG_REQUEST: f64 = 4.6;

pub(super) fn is_possible(curve: Curve) -> bool {
    (0.2..=2.0).contains(&curve.knee)
        && (0.01..=100.0).contains(&curve.sharpness)
        && (0.0..=1.0).contains(&curve.pooling)
        && (0.0..=1.0).contains(&curve.floor)
}

pub(super) fn most_probable(start: Curve, cells: &[Cell], queueing: Queueing, prior: Prior) -> Curve {
    let cost = |curve: &Curve| surprise(curve, cells, queueing, prior);
    let (plain, plain_cost) = descend(Curve { floor: 0.0, ..start }, cost);

    let floor = if start.floor > 0.0 { start.floor } else { share_at_light_load(cells) };
    if floor <= 0.0 {
        return plain;
    }
    let from = if start.floor > 0.0 { start } else { Curve { floor, pooling: prior.pooling, ..Curve::default() } };
    let (floored, floored_cost) = descend(from, cost);
    if floored_cost + evidence_for_a_floor(cells, prior) < plain_cost { floored } else { plain }
}

/// A floor stops the fleet from growing, so it must explain far more than any shift of the curve can. Less will do
/// where an average request misses on an idle replica. It will also do where long ones well might, once a much lighter
/// load has been tried.
fn evidence_for_a_floor(cells: &[Cell], prior: Prior) -> f64 {
    let solid = || cells.iter().filter(|cell| cell.trials >= 2.0).map(|cell| cell.utilisation);
    let has_tried_lighter = solid()
        .next()
        .zip(solid().next_back())
        .is_some_and(|(light, heavy)| f64::from(light / heavy) < tuning::LIGHTER_THAN_SEEN.sqrt());
    let is_plausible = prior.idle_share_of_bound >= if has_tried_lighter { LONG_REQUEST.recip() } else { 1.0 };
    if is_plausible { tuning::FLOOR_EVIDENCE / 10.0 } else { tuning::FLOOR_EVIDENCE }
}

/// The share of misses in the lightest quarter of the trials.
fn share_at_light_load(cells: &[Cell]) -> f64 {
    let quarter = cells.iter().map(|cell| cell.trials).sum::<f32>() / 4.0;
    let (mut trials, mut missed) = (0.0, 0.0);
    for cell in cells {
        trials += cell.trials;
        missed += cell.trials * cell.missed_share;
        if trials >= quarter {
            break;
        }
    }
    f64::from(missed / trials.max(f32::MIN_POSITIVE)).min(1.0)
}

/// The negative logarithm of the posterior.
fn surprise(curve: &Curve, cells: &[Cell], queueing: Queueing, prior: Prior) -> f64 {
    let usual = Curve::default();
    let departures = [
        (curve.knee / usual.knee).ln() / tuning::PRIOR_KNEE_SPREAD,
        (curve.sharpness / usual.sharpness).ln() / tuning::PRIOR_SHARPNESS_SPREAD,
        (curve.pooling - prior.pooling) / tuning::PRIOR_POOLING_SPREAD,
    ];
    let of_cell = |cell: &Cell| {
        // No single cell may rule out a curve: monitoring has its glitches too.
        let expected = curve.share(queueing, cell.replicas.into(), cell.utilisation.into()).clamp(1e-6, 1.0 - 1e-3);
        let missed = f64::from(cell.missed_share).min(1.0);
        -f64::from(cell.trials) * (missed * expected.ln() + (1.0 - missed) * (1.0 - expected).ln())
    };
    departures.iter().map(|departure| departure * departure / 2.0).sum::<f64>() + cells.iter().map(of_cell).sum::<f64>()
}

/// Moves one figure at a time, for as long as that lowers the cost.
fn descend(start: Curve, cost: impl Fn(&Curve) -> f64) -> (Curve, f64) {
    let (mut best, mut least) = (start, cost(&start));
    let mut moves = 0;
    for halving in 0..HALVINGS {
        for (figure, step) in STEPS.into_iter().enumerate() {
            for step in [step, -step].map(|step| step / f64::from(1 << halving)) {
                while moves < MOST_MOVES * (halving + 1) {
                    let next = moved(best, figure, step);
                    let next_cost = if next != best && is_possible(next) { cost(&next) } else { f64::INFINITY };
                    if next_cost >= least {
                        break;
                    }
                    (best, least) = (next, next_cost);
                    moves += 1;
                }
            }
        }
    }
    (best, least)
}

fn moved(curve: Curve, figure: usize, step: f64) -> Curve {
    match figure {
        0 => Curve { knee: curve.knee * step.exp(), ..curve },
        1 => Curve { sharpness: curve.sharpness * step.exp(), ..curve },
        2 => Curve { pooling: (curve.pooling + step).clamp(0.0, 1.0), ..curve },
        _ => Curve { floor: (curve.floor * step.exp()).min(1.0), ..curve },
    }
}
