//! Whether a status is worth writing. Most figures move at every tick, and a write for each scaler at each tick would
//! weigh on the API server, so only a change that would mislead a reader counts.

use jiff::SignedDuration;

use super::{READY, is_fault};
use crate::cluster::status::{Condition, DecisionStatus, PoolStatus, Status};

/// How old the figures and the checkpoint of an unchanged decision may grow.
pub(super) const REFRESH: SignedDuration = SignedDuration::from_mins(5);
/// How old the numbers in a fault's message may grow.
const FAULT_REFRESH: SignedDuration = SignedDuration::from_mins(1);
/// A figure has moved when it changes by this share of itself.
const MATERIAL_SHARE: f64 = 0.2;
/// Rates are means over about this long.
const RATE_SECONDS: f64 = 60.0;

/// `allowed_share` is the objective's, against which a change of lateness is large or small.
pub(super) fn is_news(before: &Status, after: &Status, allowed_share: f64) -> bool {
    if essence(before) != essence(after) {
        return true;
    }
    let (Some(old), Some(new)) = (&before.decision, &after.decision) else { return false };
    let age = new.time.duration_since(old.time).abs();
    let mut conditions = before.conditions.iter().zip(&after.conditions);
    let mut pools = before.pools.iter().zip(&after.pools);
    age >= REFRESH
        || conditions.any(|(old, new)| has_new_message(old, new, age))
        || pools.any(|(old, new)| capacity_moved(old, new))
        || load_moved(old, new)
        || lateness_moved(old, new, allowed_share)
        || has_new_doubt(old, new)
}

/// Whether two messages differ in nothing but their numbers.
pub(super) fn same_wording(one: &str, other: &str) -> bool {
    fn words(message: &str) -> impl Iterator<Item = &str> {
        message.split_whitespace().filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
    }
    words(one).eq(words(other))
}

/// What is written at once, whatever the size of the change.
fn essence(status: &Status) -> impl PartialEq {
    let conditions = status.conditions.iter().map(|condition| {
        let message = (condition.kind == READY).then_some(&condition.message);
        (&condition.kind, &condition.reason, message)
    });
    let pools = status.pools.iter().map(|pool| {
        (&pool.name, pool.desired_replicas, pool.published_replicas, pool.ready_replicas, pool.gpus_per_replica)
    });
    let reasons = status.decision.as_ref().map(|decision| {
        let rules: Vec<_> = decision.adjustments.iter().map(|adjustment| &adjustment.reason).collect();
        (&decision.reason, rules)
    });
    let models =
        status.forecast.as_ref().map(|forecast| (&forecast.model, forecast.trained_time, forecast.candidate.is_some()));
    let (conditions, pools): (Vec<_>, Vec<_>) = (conditions.collect(), pools.collect());
    (status.observed_generation, conditions, pools, reasons, models, &status.budgets)
}

fn has_new_message(old: &Condition, new: &Condition, age: SignedDuration) -> bool {
    is_fault(new) && old.message != new.message && (age >= FAULT_REFRESH || !same_wording(&old.message, &new.message))
}

fn has_new_doubt(old: &DecisionStatus, new: &DecisionStatus) -> bool {
    let is_known = |message: &str| old.doubts.iter().any(|doubt| same_wording(&doubt.message, message));
    new.doubts.iter().any(|doubt| !is_known(&doubt.message))
}

fn capacity_moved(old: &PoolStatus, new: &PoolStatus) -> bool {
    let capacity = |pool: &PoolStatus| Some(pool.replica.as_ref()?.max_requests_per_second.as_ref()?.value);
    moved(capacity(old), capacity(new), |_| 0.0)
}

fn load_moved(old: &DecisionStatus, new: &DecisionStatus) -> bool {
    let arrived = |decision: &DecisionStatus| Some(decision.queue.as_ref()?.arrivals_per_second? * RATE_SECONDS);
    let waiting = |decision: &DecisionStatus| decision.queue.as_ref()?.waiting;
    // Three standard deviations of a count of independent requests.
    let chance = |count: f64| 3.0 * count.sqrt();
    moved(arrived(old), arrived(new), chance) || moved(waiting(old), waiting(new), chance)
}

fn lateness_moved(old: &DecisionStatus, new: &DecisionStatus, allowed_share: f64) -> bool {
    let allowed_percent = 100.0 * allowed_share;
    let is_missed = |decision: &DecisionStatus| decision.late_percent.is_some_and(|late| late > allowed_percent);
    // Lateness is the figure that people act on, so it is kept four times as close as the others.
    let moved = match (old.late_percent, new.late_percent) {
        (Some(old), Some(new)) => (new - old).abs() > MATERIAL_SHARE / 4.0 * old.max(new).max(allowed_percent),
        (old, new) => old.is_some() != new.is_some(),
    };
    moved || is_missed(old) != is_missed(new)
}

/// Whether a figure became known or unknown, or changed materially and by more than `chance` at its size.
fn moved(old: Option<f64>, new: Option<f64>, chance: impl Fn(f64) -> f64) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return old.is_some() != new.is_some() };
    let larger = old.max(new);
    (new - old).abs() > (MATERIAL_SHARE * larger).max(chance(larger))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rand::SeedableRng;
    use rand_distr::{Distribution, Poisson};
    use serde_json::{Value, json};

    use super::*;

    /// A quiet scaler's status after `seconds`, with the value at each JSON pointer replaced.
    fn status(seconds: i64, changes: &[(&str, Value)]) -> Status {
        let time = Timestamp::from_second(seconds).unwrap();
        let mut status = json!({
            "conditions": [{
                "type": "CapacityAvailable", "status": "False", "reason": "NoGpus",
                "message": "2 replicas cannot be scheduled", "lastTransitionTime": Timestamp::UNIX_EPOCH,
            }],
            "decision": {
                "time": time, "reason": "Queue", "message": "", "latePercent": 0.5, "doubts": [],
                "queue": {"replicas": 1, "arrivalsPerSecond": 0.28, "waiting": 0.0},
            },
        });
        for (pointer, value) in changes {
            *status.pointer_mut(pointer).unwrap() = value.clone();
        }
        serde_json::from_value(status).unwrap()
    }

    fn is_written(seconds: i64, pointer: &str, value: Value) -> bool {
        is_news(&status(0, &[]), &status(seconds, &[(pointer, value)]), 0.01)
    }

    #[test]
    fn a_surge_is_written_in_the_tick_that_sees_it() {
        assert!(is_written(15, "/decision/queue/arrivalsPerSecond", json!(0.9)));
        assert!(is_written(15, "/decision/queue/waiting", json!(12)));
        assert!(is_written(15, "/decision/latePercent", json!(0.6)));
        assert!(is_written(15, "/decision/latePercent", Value::Null));
        assert!(!is_written(15, "/decision/latePercent", json!(0.52)));
    }

    #[test]
    fn steady_traffic_costs_few_more_writes_than_the_refresh() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        for rate in [0.02, 0.3, 4.0, 500.0] {
            let (mut written, mut writes) = (status(0, &[]), 0);
            let each_tick = Poisson::new(15.0 * rate).unwrap();
            let counts: Vec<f64> = each_tick.sample_iter(&mut random).take(2003).collect();
            for (minute, tick) in counts.windows(4).zip(1..) {
                let read = json!(minute.iter().sum::<f64>() / 60.0);
                let next = status(15 * tick, &[("/decision/queue/arrivalsPerSecond", read)]);
                if is_news(&written, &next, 0.01) {
                    written = next;
                    writes += 1;
                }
            }
            // The refresh alone makes 100 writes in these 2,000 ticks.
            assert!((100..150).contains(&writes), "{writes} writes at {rate} a second");
        }
    }

    #[test]
    fn a_faults_new_cause_is_written_at_once_and_its_new_numbers_within_a_minute() {
        let message = "/conditions/0/message";
        assert!(is_written(15, message, json!("2 replicas cannot pull their image")));
        assert!(!is_written(15, message, json!("7 replicas cannot be scheduled")));
        assert!(is_written(60, message, json!("7 replicas cannot be scheduled")));
        assert!(!is_written(60, message, json!("2 replicas cannot be scheduled")));
    }

    #[test]
    fn a_doubt_is_written_once_while_it_lasts() {
        let doubted = |seconds, message: &str| {
            let doubt = json!({"reason": "Impossible", "message": message, "time": Timestamp::UNIX_EPOCH});
            status(seconds, &[("/decision/doubts", json!([doubt]))])
        };
        assert!(is_news(&status(0, &[]), &doubted(15, "waiting read -1"), 0.01));
        assert!(!is_news(&doubted(15, "waiting read -1"), &doubted(30, "waiting read -2.5"), 0.01));
        assert!(is_news(&doubted(15, "waiting read -1"), &doubted(30, "running read -1"), 0.01));
    }
}
