//! When requests were late.

use super::{
    Rows,
    charts::{late_per_second, late_percent},
};
use crate::{
    evaluate::Timeline,
    units::{format_duration, minute, number, percent},
};

const MOST_SHOWN: usize = 10;

struct Spell {
    first_step: usize,
    steps: usize,
    late_requests: f64,
    worst_percent: f64,
}

/// The largest stretches in which each step had more requests late than the objective allows, in order of time.
pub(super) fn spell_rows(timeline: &Timeline) -> Option<Rows> {
    let mut spells = find_spells(timeline);
    spells.sort_by(|a, b| b.late_requests.total_cmp(&a.late_requests));
    spells.truncate(MOST_SHOWN);
    spells.sort_by_key(|spell| spell.first_step);
    let row = |spell: &Spell| {
        vec![
            minute(timeline.time_at(spell.first_step)),
            format_duration(timeline.step * spell.steps as i32),
            number(spell.late_requests.ceil()),
            percent(spell.worst_percent / 100.0),
        ]
    };
    let header = &["From", "Lasted", "Late requests", "At worst"];
    (!spells.is_empty()).then(|| Rows { header, cells: spells.iter().map(row).collect() })
}

fn find_spells(timeline: &Timeline) -> Vec<Spell> {
    let (objective, mut spells) = (timeline.objective, Vec::<Spell>::new());
    for (step, moment) in timeline.moments.iter().enumerate() {
        let is_too_late = |percent: &f64| *percent > 100.0 * objective.allowed_share();
        let Some(worst_percent) = late_percent(moment, objective).filter(is_too_late) else { continue };
        let late_requests = late_per_second(moment, objective).unwrap_or(0.0) * timeline.step.as_secs_f64();
        match spells.last_mut().filter(|spell| spell.first_step + spell.steps == step) {
            Some(spell) => {
                spell.steps += 1;
                spell.late_requests += late_requests;
                spell.worst_percent = spell.worst_percent.max(worst_percent);
            }
            None => spells.push(Spell { first_step: step, steps: 1, late_requests, worst_percent }),
        }
    }
    spells
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::{
        evaluate::Moment,
        spec::{ByBound, Settings},
        units::MINUTE,
    };

    #[test]
    fn minutes_in_a_row_are_one_spell_and_lateness_within_the_objective_is_none() {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 9});
        let moment =
            |late| Moment { arrivals: Some(100.0), misses: ByBound::from_fn(|_| Some(late)), ..Moment::default() };
        let (objective, moments) =
            (Settings::from_json(&spec).unwrap().objective, [0.5, 10.0, 30.0, 0.5].map(moment).to_vec());
        let rows = spell_rows(&Timeline { start: Timestamp::UNIX_EPOCH, step: MINUTE, objective, moments }).unwrap();
        assert_eq!(rows.cells, [["1970-01-01 00:01 UTC", "2m", "2,400", "30.00%"]]);
    }
}
