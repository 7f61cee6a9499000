//! Trouble in one pod, and trouble getting any.

use foresail::internal::{
    measure::Observation,
    scaler::{Adjustment, Reason, Shortage},
    units::Replicas,
};
use serde_json::json;

use super::story::{BUSY, Story};

/// The fleet's first `count` replicas never turn ready.
fn crashing(count: u32) -> impl Fn(&mut Observation) {
    move |seen| {
        let pool = &mut seen.pools[0];
        pool.failing = count.min(pool.ready.unwrap() - 1);
        pool.ready = pool.ready.map(|ready| ready - pool.failing);
        pool.starting = pool.starting.map(|starting| starting + pool.failing);
    }
}

#[test]
fn a_crash_looping_pod_is_stood_in_for_and_the_fleet_still_shrinks() {
    let mut faulty = Story::steady(&json!({}));
    let before = faulty.size;
    for rate in [BUSY, 8.0] {
        let last = faulty.run_with(45, rate, crashing(1)).pop().unwrap();
        let stand_in =
            Adjustment { reason: Reason::Placement, from: Replicas(faulty.size - 1), to: Replicas(faulty.size) };
        assert_eq!((last.adjustments.last(), last.shortage), (Some(&stand_in), None));
    }
    assert!(faulty.size <= before * 2 / 3, "{before} became {}", faulty.size);
}

#[test]
fn a_bad_image_is_reported_and_does_not_run_away() {
    let mut story = Story::steady(&json!({}));
    let before = story.size;
    story.fleet.startup_seconds = f64::INFINITY;
    let decisions = story.run_with(60, 1.3 * BUSY, |seen| seen.pools[0].failing = seen.pools[0].starting.unwrap());
    let last = decisions.last().unwrap();
    assert!(matches!(last.shortage, Some(Shortage::NotStarting(_))), "{last:?}");
    assert!(story.size <= 2 * before + 3, "{before} became {}", story.size);
}

#[test]
fn a_want_of_gpus_is_reported_and_leaves_the_margin_alone() {
    for scheduler_says_so in [true, false] {
        let mut story = Story::steady(&json!({}));
        story.obeyed = false;
        let tick = |story: &mut Story| {
            let pending = story.size - story.fleet.ready();
            story.tick_with(2.0 * BUSY, |seen| {
                seen.pools[0].starting = Some(pending);
                seen.pools[0].unschedulable = if scheduler_says_so { pending } else { 0 };
            })
        };
        let noticed = (0..240).position(|_| tick(&mut story).shortage.is_some()).unwrap();
        assert!(noticed >= 20, "a node takes its time to launch, and that is no shortage");
        let debt = story.debt();
        for _ in 0..240 {
            let decision = tick(&mut story);
            assert_eq!(matches!(decision.shortage.unwrap(), Shortage::Unschedulable(_)), scheduler_says_so);
            assert!((40..=66).contains(&decision.desired_replicas.0), "{decision:?}");
        }
        assert!((story.debt() - debt).abs() < 1e-9);
    }
}

#[test]
fn a_rollout_s_surge_pods_do_not_ratchet_the_count() {
    let mut story = Story::steady(&json!({}));
    let before = story.size;
    story.run_with(20, BUSY, |seen| {
        seen.partial = seen.at.as_second() % 60 == 0;
        seen.pools[0].ready = seen.pools[0].ready.map(|ready| ready + ready / 4);
    });
    assert!(story.size <= before + 1);
}
