//! `queueRule: Tiered`, on 10 replicas of 16 requests each.

use foresail::internal::measure::Observation;
use serde_json::{Value, json};

use super::story::{Story, history, sizes};

fn story(tiered: &Value) -> Story {
    Story::new(&json!({"queueRule": {"type": "Tiered", "tiered": tiered}}), &history(0, |_| 0.0), 10)
}

/// No arrivals are counted, so no forecast joins in.
fn load(running: f64, waiting: f64) -> impl Fn(&mut Observation) {
    move |seen| {
        (seen.traffic.arrivals_per_second, seen.traffic.running, seen.traffic.waiting) =
            (None, Some(running), Some(waiting));
    }
}

#[test]
fn each_threshold_adds_its_step_once_while_those_replicas_load() {
    let cases = [
        (json!({}), 95.0, 0.0, 10),
        (json!({}), 96.0, 0.0, 11),
        (json!({}), 160.0, 320.0, 11),
        (json!({}), 160.0, 321.0, 13),
        (json!({"busyPercent": 40, "busyStep": 2}), 70.0, 0.0, 12),
        (json!({"queueFactor": 0.5, "queueStep": 6}), 160.0, 90.0, 16),
    ];
    for (tiered, running, waiting, size) in cases {
        let sizes = sizes(&story(&tiered).run_with(4, 0.0, load(running, waiting)));
        assert_eq!(sizes, [size; 16], "{tiered} at {running} and {waiting}");
    }
}

#[test]
fn a_lasting_emergency_goes_to_the_maximum_by_doubling() {
    let sizes = sizes(&story(&json!({})).run_with(2, 0.0, load(160.0, 801.0)));
    assert_eq!(sizes, [13, 13, 26, 52, 100, 100, 100, 100]);
}

#[test]
fn new_replicas_stay_ten_minutes_and_then_a_fifth_go_each_minute() {
    let mut story = story(&json!({}));
    story.run_with(1, 0.0, load(160.0, 400.0));
    let by_minute: Vec<u32> = sizes(&story.run_with(20, 0.0, load(1.0, 0.0))).into_iter().step_by(4).collect();
    // They are ready 5 minutes after being ordered.
    assert_eq!(by_minute, [[13; 14].as_slice(), &[11, 9, 8, 7, 6, 5]].concat());
}
