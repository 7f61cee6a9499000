//! A team's own forecast, and an announced event, in the closed loop.

use std::{fmt::Write, sync::Arc};

use foresail::internal::{files::parse_external, forecast::ExternalState, units::MINUTE};
use serde_json::json;

use super::story::{BUSY, Story, sizes};

/// Gives the scaler a file for these minutes from now, with a P90 that is `margin` times the median.
fn publish(story: &mut Story, minutes: i32, margin: f64, rate: impl Fn(i32) -> f64) {
    let mut text = "origin,timestamp,p50,p90,p95\n".to_owned();
    for minute in 0..minutes {
        let (time, median) = (story.now + MINUTE * minute, 60.0 * rate(minute));
        writeln!(text, "{},{time},{median},{p90},{p90}", story.now, p90 = margin * median).unwrap();
    }
    story
        .driver
        .scaler_mut()
        .set_external(Some(Arc::new(parse_external("own.csv".as_ref(), text.as_bytes()).unwrap())));
}

fn state(story: &Story) -> ExternalState {
    story.driver.scaler().forecast_health().external.unwrap().state
}

#[test]
fn replicas_are_ready_for_a_rise_that_only_the_external_forecast_knows() {
    let mut story = Story::steady(&json!({}));
    publish(&mut story, 120, 1.05, |minute| if minute < 20 { BUSY } else { 2.0 * BUSY });
    assert!(*sizes(&story.run(14, BUSY)).last().unwrap() >= 40);
    story.run(6, BUSY);
    story.run(30, 2.0 * BUSY);
    let health = story.driver.scaler().forecast_health();
    assert_eq!(state(&story), ExternalState::InUse);
    assert!(health.external.unwrap().score.unwrap().loss < health.live.unwrap().loss);
}

#[test]
fn a_file_that_runs_out_hands_back_and_the_fleet_is_kept_for_a_horizon() {
    let mut story = Story::steady(&json!({}));
    publish(&mut story, 10, 1.05, |minute| if minute < 7 { BUSY } else { 2.0 * BUSY });
    story.run(4, BUSY);
    let raised = story.size;
    assert!(raised >= 40 && sizes(&story.run(15, BUSY)).iter().all(|size| *size >= raised));
    assert!(matches!(state(&story), ExternalState::Stale { .. }));
    story.run(60, BUSY);
    assert!((20..30).contains(&story.size), "{}", story.size);
}

#[test]
fn a_forecast_that_is_clearly_worse_is_set_aside_until_it_is_mended() {
    let mut story = Story::steady(&json!({}));
    publish(&mut story, 600, 1.05, |_| BUSY / 4.0);
    assert!(sizes(&story.run(40, BUSY)).iter().all(|size| *size >= 20), "the present load still counts");
    assert!(matches!(state(&story), ExternalState::Worse { .. }));
    publish(&mut story, 600, 1.05, |_| BUSY);
    story.run(120, BUSY);
    assert_eq!(state(&story), ExternalState::InUse);
}

#[test]
fn bands_that_are_too_narrow_are_widened() {
    let mut story = Story::steady(&json!({}));
    publish(&mut story, 600, 1.005, |_| BUSY);
    story.run(400, BUSY);
    let next = story.driver.scaler().forecast().unwrap().steps[0];
    assert!((next.p50 - BUSY).abs() < 0.01 && next.p90 / next.p50 > 1.01, "{next:?}");
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let rows = |second: &str| format!("origin,timestamp,p50,p90,p95\n1767571200,1767571200,1,2,3\n{second}\n");
    for (second, cause) in [
        ("1767571200,1767571260,5,2,3", "line 3: P90 is under P50"),
        ("1767571200,1767571260,-5,2,3", "line 3: a number of requests"),
        ("1767571200,1767571260,many,2,3", "line 3"),
        ("1767571200,1767571200,1,2,3", "two rows"),
    ] {
        let problem = parse_external("own.csv".as_ref(), rows(second).as_bytes()).unwrap_err().to_string();
        assert!(problem.contains(cause), "{problem}");
    }
}

#[test]
fn an_event_has_its_replicas_in_time_and_loses_them_if_nobody_comes() {
    let event = json!({"start": "2026-01-05T08:40:00Z", "end": "2026-01-05T12:00:00Z", "factor": "2"});
    let mut story = Story::steady(&json!({"forecast": {"events": [event]}}));
    assert!(story.size < 30);
    story.run(20, BUSY);
    assert!(sizes(&story.run(6, BUSY)).iter().all(|size| *size >= 40));
    story.run(80, BUSY);
    assert!(story.size < 30, "{}", story.size);
}
