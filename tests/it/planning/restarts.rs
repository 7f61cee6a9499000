//! A restart or a new Lease holder.

use foresail::internal::scaler::{Checkpoint, Offline, Scaler, Source};
use serde_json::{Value, json};

use super::story::{BUSY, Story, history, no_reading, sizes};

/// The new process has no history yet, and only what went through the status.
fn restart(story: &mut Story, status: &Value) {
    let mut scaler = Scaler::new(story.driver.scaler().settings().clone());
    scaler.restore(&serde_json::from_value::<Checkpoint>(status.clone()).unwrap());
    story.driver = Offline::new(scaler);
}

fn status(story: &Story) -> Value {
    serde_json::to_value(story.driver.scaler().checkpoint()).unwrap()
}

#[test]
fn the_budget_the_margin_and_what_was_measured_survive() {
    let mut story = Story::new(&json!({"replica": {}}), &history(120, |_| BUSY), 15);
    let before = story.run(30, BUSY).pop().unwrap();
    let saved = status(&story);
    assert!(saved.to_string().len() < 1500 && saved["price"].is_number() && story.debt() > 0.0, "{saved}");
    assert!(saved["bounds"]["queueWait"]["chronicExcess"].as_f64().unwrap() != 0.0, "{saved}");

    restart(&mut story, &saved);
    assert_eq!(status(&story)["bounds"], saved["bounds"]);
    let after = story.tick_with(BUSY, no_reading);
    assert_eq!(status(&story)["price"], saved["price"]);
    assert_eq!(after.desired_replicas, before.desired_replicas);
    assert!(
        (after.lateness.map(|lateness| lateness.share).unwrap()
            / before.lateness.map(|lateness| lateness.share).unwrap()
            - 1.0)
            .abs()
            < 1e-3
    );
    let [old, new] = [before, after].map(|decision| decision.pools[0].replica);
    assert_eq!((new.startup_time, new.startup_time.source), (old.startup_time, Source::Measured));
    let [old, new] = [old, new].map(|replica| replica.max_requests_per_second.unwrap());
    assert!((new.value / old.value - 1.0).abs() < 1e-3 && new.source == Source::Measured);
}

#[test]
fn a_fleet_warmed_ahead_of_demand_is_kept_until_history_is_back() {
    for with_checkpoint in [true, false] {
        let mut story = Story::steady(&json!({}));
        let (size, saved) = (story.size, if with_checkpoint { status(&story) } else { json!({}) });
        restart(&mut story, &saved);
        assert_eq!(sizes(&story.run(9, 2.0)), [size; 36]);
    }
}

#[test]
fn a_pause_and_a_hold_outlast_the_restart() {
    let mut story = Story::steady(&json!({}));
    story.reconfigure(|it| it.controls.paused = true);
    story.run(1, 0.0);
    let (size, saved) = (story.size, status(&story));
    assert!(saved["holdUntil"].is_string());
    restart(&mut story, &saved);
    assert_eq!(status(&story)["holdUntil"], saved["holdUntil"]);
    story.fleet.resize(size + 5, 0.0);
    assert_eq!(story.tick(3.0 * BUSY).desired_replicas.0, size);
}

#[test]
fn the_first_version_stays_readable_and_later_fields_are_ignored() {
    let mut story = Story::new(&json!({"replica": {}}), &history(0, |_| 0.0), 3);
    let saved = json!({
        "version": 1, "time": "2026-01-05T07:59:00Z", "desiredReplicas": 9, "price": 7.5, "fromTheFuture": [1],
        "budget": {"requests": 1000.0, "late": 20.0, "seconds": 60.0, "debt": 0.5},
        "replica": {
            "fullest": 8.0, "saturated": true, "tokens": 100.0, "startups": [[60, 30, 90, 1]],
            "pace": [1.0, 8.0, 0.04, 0.0, 0.0, 1.0, 8.0, 0.04, 0.0, 0.0],
        },
    });
    restart(&mut story, &saved);
    let decision = story.tick_with(0.0, no_reading);
    let replica = decision.pools[0].replica;
    assert_eq!((decision.desired_replicas.0, decision.lateness.map(|lateness| lateness.share)), (9, Some(0.02)));
    assert_eq!(replica.startup_time.value.as_secs(), 180);
    assert!((replica.max_requests_per_second.unwrap().value - 2.0).abs() < 1e-9);
}

#[test]
fn a_checkpoint_edited_into_nonsense_does_no_harm() {
    let mut story = Story::steady(&json!({"replica": {}}));
    let size = story.size;
    let saved = json!({
        "version": 1, "time": "2026-01-05T08:15:00Z", "desiredReplicas": 4_000_000_000_u32, "price": -1.0,
        "holdUntil": "9000-01-01T00:00:00Z", "budget": {"requests": -5.0, "debt": 1e300},
        "replica": {"fullest": 1e300, "tokens": 0.0, "pace": [2.0], "startups": [[], [4_000_000_000_u32]]},
    });
    restart(&mut story, &saved);
    assert_eq!(story.tick_with(BUSY, no_reading).desired_replicas.0, size);
    story.run(60, 0.0);
    assert_eq!(story.size, 1);
}
