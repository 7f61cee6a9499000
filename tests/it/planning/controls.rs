//! What overrules the plan: the on-call annotations, schedules and limits.

use foresail::internal::scaler::Reason;
use serde_json::json;

use super::story::{BUSY, Story, history, sizes};

#[test]
fn the_pin_outranks_the_pause_which_outranks_max_replicas() {
    let mut story = Story::steady(&json!({}));
    let size = story.size;
    story.reconfigure(|it| (it.controls.paused, it.max_replicas) = (true, 10));
    let debt = story.debt();
    for rate in [0.0, 3.0 * BUSY] {
        assert!(story.run(10, rate).iter().all(|it| (it.desired_replicas.0, &it.reason) == (size, &Reason::Paused)));
    }
    assert!((story.debt() - debt).abs() < 1e-9, "lateness under a pause is not the margin's fault");

    story.reconfigure(|it| it.controls.pinned_replicas = Some(40));
    let pinned = story.tick(BUSY);
    assert_eq!((pinned.desired_replicas.0, &pinned.reason), (40, &Reason::Pinned));
    assert!(pinned.explain(story.driver.scaler().settings()).starts_with("Pinned to 40 replicas by foresail.dev/"));

    story.reconfigure(|it| (it.controls.paused, it.controls.pinned_replicas) = (false, None));
    assert_eq!(story.tick(BUSY).desired_replicas.0, 10);
}

#[test]
fn no_scale_down_lets_the_fleet_grow_and_never_shrink() {
    let mut story = Story::steady(&json!({}));
    story.reconfigure(|it| it.controls.no_scale_down = true);
    let mut decisions = story.run(5, 2.0 * BUSY);
    decisions.extend(story.run(30, 1.0));
    assert!(sizes(&decisions).is_sorted() && story.size >= 40);
    assert_eq!(decisions.last().unwrap().reason, Reason::NoScaleDown);
    story.reconfigure(|it| it.controls.no_scale_down = false);
    story.run(30, 1.0);
    assert!(story.size < 10, "{}", story.size);
}

#[test]
fn replicas_start_in_batches() {
    let mut story = Story::steady(&json!({"scaleUp": {"maxStartingReplicas": 8}}));
    assert_eq!(story.tick(2.0 * BUSY).reason, Reason::MaxStartingReplicas);
    for _ in 0..80 {
        story.tick(2.0 * BUSY);
        assert!(story.fleet.starting() <= 8);
    }
    assert!(story.fleet.ready() >= 40);
}

#[test]
fn a_schedule_has_its_replicas_ready_for_the_whole_window() {
    // The story starts at 08:00 UTC, which is 09:00 in Berlin.
    let schedules = [
        json!({"name": "launch", "minReplicas": 12, "cron": "30 9 * * MON", "duration": "20m", "timeZone": "Europe/Berlin"}),
        json!({"name": "launch", "minReplicas": 12, "start": "2026-01-05T08:30:00Z", "end": "2026-01-05T08:50:00Z"}),
    ];
    for (schedule, batch) in schedules.into_iter().zip([100, 4]) {
        let spec = json!({"schedules": [schedule], "scaleUp": {"maxStartingReplicas": batch}});
        let mut story = Story::new(&spec, &history(60, |_| 0.5), 1);
        story.run(if batch == 4 { 10 } else { 24 }, 0.5);
        assert!(story.size <= 2);
        story.run(if batch == 4 { 20 } else { 6 }, 0.5);
        assert_eq!(story.fleet.ready(), 12);
        assert!(story.run(19, 0.5).iter().all(|it| it.reason == Reason::Schedule("launch".into())));
        story.run(20, 0.5);
        assert!(story.size <= 2);
    }
}
