//! No signal is believed against all the others, and one that is undefined spoils no other.

use foresail::internal::{
    measure::Observation,
    scaler::{Doubt, Futility, Reading, Reason, Source},
};
use serde_json::json;

use super::story::{BUSY, Story, history, sizes};

#[test]
fn a_rate_that_nothing_else_shows_is_doubted_and_kept_out_of_history() {
    for factor in [5.0, 70.0] {
        let mut story = Story::steady(&json!({}));
        let before = story.size;
        let spike = |seen: &mut Observation| seen.traffic.arrivals_per_second = Some(factor * BUSY);
        let during = story.run_with(1, BUSY, spike);
        assert!(during.iter().all(|decision| matches!(decision.doubts[..], [Doubt::RateSpike { .. }])), "{during:?}");

        let after = story.run(20, BUSY);
        assert!(sizes(&during).into_iter().chain(sizes(&after)).all(|size| size <= before + 2), "{:?}", sizes(&after));
        assert!(story.driver.scaler().history().samples().all(|sample| sample.rate() < Some(2.0 * BUSY)));
    }
}

#[test]
fn a_true_surge_is_not_doubted() {
    let mut story = Story::steady(&json!({}));
    let decisions = story.run(3, 4.0 * BUSY);
    assert!(decisions.iter().all(|decision| decision.doubts.is_empty()) && decisions[0].desired_replicas.0 >= 80);
}

#[test]
fn frozen_gauges_at_an_idle_service_are_named_and_the_fleet_settles() {
    for replica in [json!({"concurrency": 128, "maxRequestsPerSecond": 2}), json!({})] {
        let mut story = Story::new(&json!({"replica": replica}), &history(120, |_| 0.0), 1);
        let freeze = |seen: &mut Observation| (seen.traffic.running, seen.traffic.waiting) = (Some(106.0), Some(15.0));
        story.run_with(30, 0.0, freeze);
        let settled = story.run_with(90, 0.0, freeze);
        assert!(sizes(&settled).iter().all(|size| *size <= 2), "{replica}: {:?}", sizes(&settled));
        assert_eq!(settled.last().unwrap().futility, Some(Futility::FrozenGauges));
    }
}

#[test]
fn a_queue_that_never_moves_and_makes_nobody_late_does_not_hold_the_fleet_up() {
    let mut story = Story::steady(&json!({}));
    let last = story.run_with(45, 8.0, |seen| seen.traffic.waiting = Some(900.0)).pop().unwrap();
    assert!(story.size <= 10 && last.futility == Some(Futility::FrozenGauges), "{last:?}");
}

#[test]
fn replicas_that_are_slower_than_stated_are_measured_and_none_is_let_go() {
    for (slots, requests_per_second) in [(8.0, 0.8), (16.0, 0.8)] {
        let mut story = Story::new(&json!({}), &history(240, |_| 20.0), 20);
        (story.fleet.slots, story.fleet.requests_per_second) = (slots, requests_per_second);
        let decisions = story.run(60, 20.0);
        assert!(sizes(&decisions).iter().all(|size| *size >= 20), "{:?}", sizes(&decisions));
        assert!((25..=40).contains(&story.size), "{:?}", sizes(&decisions));
        let capacity = decisions.last().unwrap().pools[0].replica.max_requests_per_second.unwrap();
        assert!(capacity.source == Source::Measured && (0.7..0.9).contains(&capacity.value), "{slots}: {capacity:?}");
    }
}

#[test]
fn a_signal_that_was_never_defined_does_not_stop_an_idle_fleet_from_shrinking() {
    let spoilers: [fn(&mut Observation); 2] = [
        |seen| seen.traffic.misses_per_second.queue_wait = Some(f64::NAN),
        |seen| seen.traffic.running = Some(f64::NAN),
    ];
    for spoil in spoilers {
        let mut story = Story::new(&json!({}), &history(120, |_| 1.0), 23);
        let last = story.run_with(60, 1.0, spoil).pop().unwrap();
        assert!(story.size <= 2 && last.reading == Reading::Complete, "{last:?}");
        assert!(matches!(last.doubts[..], [Doubt::Impossible { .. }]));
    }
}

#[test]
fn lateness_that_is_not_counted_is_unknown() {
    let mut story = Story::new(&json!({}), &history(120, |_| BUSY), 10);
    let decisions = story.run_with(10, BUSY, |seen| seen.traffic.misses_per_second.queue_wait = None);
    assert!(decisions.iter().all(|decision| decision.lateness.is_none()) && story.debt() > 0.0);
}

#[test]
fn nothing_is_let_go_while_requests_are_late() {
    let mut story = Story::steady(&json!({}));
    let before = story.size;
    let one_in_ten = |seen: &mut Observation| seen.traffic.misses_per_second.queue_wait = Some(0.8);
    let decisions = story.run_with(9, 8.0, one_in_ten);
    assert!(sizes(&decisions).iter().all(|size| *size >= before), "{:?}", sizes(&decisions));
    assert!(decisions.last().unwrap().explain(story.driver.scaler().settings()).contains("while requests are late"));
}

#[test]
fn ordering_stops_where_new_replicas_get_no_traffic() {
    let mut story = Story::steady(&json!({}));
    story.fleet.most_serving = story.fleet.ready();
    story.run(30, 1.3 * BUSY);
    let size = story.size;
    let decisions = story.run(60, 1.3 * BUSY);
    assert!(size <= 60 && sizes(&decisions).iter().all(|later| *later <= size), "{size}: {:?}", sizes(&decisions));
    let last = decisions.last().unwrap();
    assert!(matches!(last.futility, Some(Futility::Unbalanced { .. })), "{last:?}");
    assert_ne!(last.reason, Reason::MaxReplicas);

    story.fleet.most_serving = u32::MAX;
    assert_eq!(story.run(5, 1.3 * BUSY).last().unwrap().futility, None);
}

#[test]
fn replicas_are_not_let_go_on_a_capacity_that_was_never_seen() {
    for (requests_per_second, slots) in [(600.0, 32.0), (570.0, 16.0)] {
        let mut story = Story::new(&json!({"replica": {}}), &history(240, |_| 6000.0), 14);
        (story.fleet.slots, story.fleet.requests_per_second) = (slots, requests_per_second);
        let decisions = story.run(240, 6000.0);
        story.tally().assert_within_objective("tiny requests");
        assert!(sizes(&decisions).iter().all(|size| *size <= 15), "{:?}", sizes(&decisions));
    }
}

#[test]
fn a_fleet_that_counts_no_tokens_tries_larger_batches_once_the_budget_can_pay() {
    // So many requests that no batch is larger by chance.
    let mut story = Story::new(&json!({"replica": {}}), &history(240, |_| 6000.0), 30);
    (story.fleet.slots, story.fleet.requests_per_second) = (32.0, 600.0);
    story.run(720, 6000.0);
    let before = story.size;
    story.run(720, 6000.0);
    story.tally().assert_within_objective("tiny requests");
    assert!(story.size < before, "{before} became {}", story.size);
}

#[test]
fn a_start_up_far_longer_than_assumed_is_measured_and_not_ordered_for_twice() {
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6});
    let mut story = Story::new(&json!({"replica": replica}), &history(240, |_| 16.0), 12);
    story.fleet.startup_seconds = 1500.0;
    story.run(10, 16.0);
    let decisions = story.run(60, BUSY);
    assert!(sizes(&decisions).iter().all(|size| *size < 40), "{:?}", sizes(&decisions));
    let startup = decisions.last().unwrap().pools[0].replica.startup_time;
    assert!(startup.source == Source::Measured && (24..=26).contains(&startup.value.as_mins()), "{startup:?}");
}
