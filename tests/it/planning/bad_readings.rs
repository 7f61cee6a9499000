//! No bad reading shrinks a fleet, grows it absurdly, or is trained on.

use foresail::internal::{
    measure::{Observation, PoolObservation},
    scaler::{Offline, Reading, Reason, Scaler},
};
use jiff::SignedDuration;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use super::story::{BUSY, Story, history, no_reading, settings, sizes, start};

#[track_caller]
fn holds(expected: Reading, spoil: impl Fn(&mut Observation)) {
    let mut story = Story::steady(&json!({}));
    let (size, known) = (story.size, story.driver.scaler().history().known());
    let decisions = story.run_with(20, 1.0, spoil);
    assert!(decisions.iter().all(|decision| decision.reading == expected), "{:?}", decisions[0]);
    let sizes = sizes(&decisions);
    assert!(sizes.is_sorted() && sizes[0] >= size && story.size <= size + 3, "{size} became {sizes:?}");
    assert_eq!(decisions.last().unwrap().reason, Reason::NoData);
    assert_eq!(story.driver.scaler().history().known(), known);
}

#[test]
fn an_empty_answer_at_peak_holds_the_fleet() {
    holds(Reading::Missing, no_reading);
}

#[test]
fn impossible_values_hold_the_fleet() {
    for value in [f64::NAN, f64::INFINITY, -1.0, 1e308, 1e6] {
        holds(Reading::Rejected("arrivalsPerSecond"), |seen| seen.traffic.arrivals_per_second = Some(value));
    }
    holds(Reading::Rejected("waiting"), |seen| seen.traffic.waiting = Some(1e12));
}

#[test]
fn a_partial_reading_or_a_signal_that_vanishes_holds_the_fleet() {
    holds(Reading::Partial, |seen| seen.partial = true);
    holds(Reading::Partial, |seen| seen.traffic.arrivals_per_second = None);
    holds(Reading::Partial, |seen| seen.traffic.waiting = None);
    holds(Reading::Partial, |seen| seen.pools.clear());
}

#[test]
fn a_reading_that_repeats_its_time_holds_the_fleet() {
    holds(Reading::Missing, |seen| seen.at = start() + SignedDuration::from_mins(15));
}

#[test]
fn a_partial_reading_may_still_grow_the_fleet() {
    let mut story = Story::steady(&json!({}));
    story.run_with(1, 2.0 * BUSY, |seen| seen.partial = true);
    assert!(story.size >= 40);
}

#[test]
fn pods_that_are_all_still_loading_are_kept() {
    let mut story = Story::new(&json!({}), &history(0, |_| 0.0), 0);
    story.fleet.resize(6, 3600.0);
    let decisions = story.run_with(30, 0.0, |seen| seen.traffic.misses_per_second.queue_wait = None);
    assert!(sizes(&decisions).iter().all(|&size| size == 6));
}

#[test]
fn the_minimum_holds_with_no_reading_and_no_idea_of_capacity() {
    let mut story = Story::new(&json!({"minReplicas": 3, "replica": {}}), &history(0, |_| 0.0), 1);
    let decision = story.tick_with(0.0, no_reading);
    assert_eq!((decision.desired_replicas.0, decision.reason), (3, Reason::MinReplicas));
}

#[test]
fn a_service_that_never_had_some_signals_is_scaled_on_the_rest() {
    let only: [fn(&mut Observation); 3] = [
        |seen| (seen.traffic.waiting, seen.traffic.running) = (None, None),
        |seen| seen.traffic.arrivals_per_second = None,
        |seen| (seen.traffic.arrivals_per_second, seen.traffic.running) = (None, None),
    ];
    for (case, keep) in only.into_iter().enumerate() {
        let mut story = Story::new(&json!({}), &history(0, |_| 0.0), 4);
        let spoil = |seen: &mut Observation| {
            seen.traffic.misses_per_second.queue_wait = None;
            keep(seen);
        };
        story.run_with(40, 16.0, spoil);
        let peak = story.size;
        story.run_with(120, 0.0, spoil);
        assert!((10..=22).contains(&peak) && story.size <= peak / 2, "case {case}: {peak}, then {}", story.size);
    }
}

fn signal() -> impl Strategy<Value = Option<f64>> {
    let odd = prop::sample::select(vec![0.0, -1.0, f64::NAN, f64::INFINITY, 1e308, 5e-324, 9e6]);
    prop::option::weighted(0.9, prop_oneof![6 => 0.0..200.0, 1 => odd])
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_read_the_count_stays_in_bounds_and_only_a_complete_reading_lowers_it(
        variant in 0..4_usize,
        ticks in prop::collection::vec(
            (-30..200_i64, [signal(), signal(), signal(), signal()], prop::option::weighted(0.9, 0..60_u32), 0..9_u32),
            1..60,
        ),
    ) {
        let variants = [json!({}), json!({"replica": {}}), json!({"queueRule": {"type": "Tiered"}}), json!({"mode": "Shadow"})];
        let mut driver = Offline::new(Scaler::new(settings(&variants[variant])));
        let (mut at, mut last) = (start(), 0);
        for (seconds, [arrivals_per_second, late_per_second, waiting, running], ready, failing) in ticks {
            at += SignedDuration::from_secs(seconds);
            let pools = vec![PoolObservation { ready, starting: Some(4), failing, ..Default::default() }];
            let seen = Observation { at, traffic: foresail::internal::measure::Traffic { arrivals_per_second, misses_per_second: foresail::internal::spec::ByBound { queue_wait: late_per_second, ..Default::default() }, waiting, running, interactive_per_second: None }, pools, ..Default::default() };
            let decision = driver.step(&seen);
            prop_assert!((1..=100).contains(&decision.desired_replicas.0));
            prop_assert!(decision.reading == Reading::Complete || decision.desired_replicas.0 >= last, "{decision:?}");
            last = if ready.is_some() || last > 0 { decision.desired_replicas.0 } else { 0 };
        }
    }
}
