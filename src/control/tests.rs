//! From a decision to the status and Events that it leads to.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;
use serde_json::json;

use super::{
    ScalerView,
    announce::{self, Announcement},
    conditions,
    entry::Entry,
    news::is_news,
    status,
};
use crate::{
    cluster::{MetricsApi, ScalerObject, status::Status},
    measure::{Observation, PoolObservation},
    scaler::{CapacityChange, Decision, Doubt, Futility, Lateness},
    spec::Bound,
    units::Rate,
};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A scaler of two replicas, whose status is stored whenever it is news.
struct Story(Entry);

impl Story {
    fn new() -> Self {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 8});
        let object: DynamicObject =
            serde_json::from_value(json!({"metadata": {"name": "llama"}, "spec": spec})).unwrap();
        let object = Arc::new(ScalerObject::from(object));
        let mut story = Self(Entry::new(Arc::clone(&object), object.settings.clone().unwrap(), START));
        story.tick(0, |_| ());
        story
    }

    /// The Events of the status, if one is written, once `edit` has changed the core's decision.
    fn tick(&mut self, second: i64, edit: impl FnOnce(&mut Decision)) -> Option<Vec<Announcement>> {
        let (entry, at) = (&mut self.0, START + SignedDuration::from_secs(second));
        let pool = PoolObservation { ready: Some(2), starting: Some(0), ..PoolObservation::default() };
        let observation = Observation { at, pools: vec![pool], ..Observation::default() };
        let (mut decision, _) = entry.core.step(&observation);
        edit(&mut decision);
        let settings = Arc::clone(&entry.settings);
        entry.show(ScalerView::record(settings, &entry.core, observation, decision, &mut Arc::default()));

        let status = status::of(entry, conditions::of(entry, None, &MetricsApi::Foresail), at);
        let announcements = announce::changes(&entry.object.status, &status);
        is_news(&entry.object.status, &status, 0.01).then(|| {
            Arc::make_mut(&mut entry.object).status = status;
            announcements
        })
    }

    fn status(&self) -> &Status {
        &self.0.object.status
    }
}

#[test]
fn each_futility_is_a_false_condition_and_one_warning_until_it_ends() {
    for (futility, reason, said) in [
        (Futility::Unreachable { bound: Bound::TimeToFirstToken, share: 0.3 }, "ObjectiveUnreachable", "30%"),
        (Futility::Unbalanced { serving: 1, ready: 2 }, "TrafficUnbalanced", "1 of 2"),
        (Futility::FrozenGauges, "GaugesFrozen", "restart"),
    ] {
        let mut story = Story::new();
        let events = story.tick(15, |decision| decision.futility = Some(futility)).unwrap();
        let condition = story.status().condition("ScalingEffective").unwrap();
        assert!(!condition.holds() && condition.reason == reason && condition.message.contains(said), "{condition:?}");
        assert_eq!(events, [Announcement { is_warning: true, reason: reason.into(), note: condition.message.clone() }]);

        assert_eq!(story.tick(30, |decision| decision.futility = Some(futility)), None);
        let events = story.tick(45, |_| ()).unwrap();
        assert!(events.len() == 1 && !events[0].is_warning, "{events:?}");
    }
}

#[test]
fn a_doubt_of_one_tick_stays_in_the_status_for_five_minutes() {
    let mut story = Story::new();
    let doubts = |story: &Story| story.status().decision.as_ref().unwrap().doubts.len();
    story.tick(15, |decision| decision.doubts = vec![Doubt::Impossible { signal: "waiting", value: -1.0 }]);
    assert_eq!((story.tick(30, |_| ()), doubts(&story)), (None, 1));
    story.tick(45, |decision| decision.doubts = vec![Doubt::FrozenGauges { running: 4.0, waiting: 9.0 }]);
    assert_eq!(doubts(&story), 2);
    story.tick(345, |_| ());
    assert_eq!(doubts(&story), 0);
}

#[test]
fn a_change_of_capacity_waits_for_its_event_through_ticks_that_write_nothing() {
    let mut story = Story::new();
    let change = CapacityChange { from: Rate(1.6), to: Rate(0.8123) };
    assert_eq!(story.tick(15, |decision| decision.pools[0].capacity_change = Some(change)), None);
    story.tick(30, |_| ());
    let notes: Vec<_> = story.0.unannounced.values().map(|announcement| &announcement.note).collect();
    assert_eq!(notes, ["A replica now serves 0.812 requests a second, where it served 1.6."]);
}

#[test]
fn the_gauge_of_late_requests_follows_the_worst_kept_bound_and_is_absent_while_that_is_unknown() {
    let mut view = ScalerView::clone(&Story::new().0.view.unwrap());
    let window = SignedDuration::from_hours(1);
    Arc::make_mut(&mut view.settings).objective.bounds.inter_token_latency = Some(SignedDuration::from_millis(50));
    view.observation.traffic.misses_per_second.queue_wait = Some(0.0);
    assert_eq!(view.late_per_second(), None);

    view.observation.traffic.misses_per_second.inter_token_latency = Some(2.0);
    assert_eq!(view.late_per_second(), Some(2.0));
    view.decision.lateness = Some(Lateness { share: 0.3, bound: Bound::QueueWait, window, measured_at: START });
    assert_eq!(view.late_per_second(), Some(0.0));
}
