//! Up ahead of demand, up for surprises, and down again.

use foresail::internal::{
    measure::Observation,
    scaler::{Futility, Reason, Shortage},
    units::{Sample, Series},
};
use serde_json::json;

use super::story::{BUSY, Story, history, no_reading, sizes};

/// A week with a step to [`BUSY`] for an hour, next due in half an hour.
fn daily_step() -> Series {
    history(7 * 1440, |minute| if (30..90).contains(&minute.rem_euclid(1440)) { BUSY } else { 4.0 })
}

#[test]
fn a_daily_step_is_met_in_time_and_its_end_is_followed_promptly() {
    for (lead, earliest) in [("Horizon", 14), ("Startup", 23)] {
        let mut story = Story::new(&json!({"forecast": {"lead": lead}}), &daily_step(), 4);
        let before = story.run(30, 4.0);
        let ordered = before.iter().position(|decision| decision.desired_replicas.0 > 15).unwrap();
        assert!((earliest * 4..25 * 4).contains(&ordered), "{lead}: {:?}", sizes(&before));
        assert_eq!(before[ordered].reason, Reason::Forecast);
        assert!(before[25 * 4 - 1].desired_replicas.0 >= 20, "{lead}: {:?}", sizes(&before));
        story.run(60, BUSY);
        story.tally().assert_within_objective(lead);
        let after = sizes(&story.run(4, 4.0));
        assert!(story.size <= 8, "{lead}: {after:?}");
    }
}

#[test]
fn the_forecast_still_raises_the_fleet_while_prometheus_is_away() {
    let mut story = Story::new(&json!({}), &daily_step(), 4);
    story.run(2, 4.0);
    let sizes = sizes(&story.run_with(100, 4.0, no_reading));
    assert!(sizes.is_sorted() && sizes[25 * 4] > 15, "{sizes:?}");
}

#[test]
fn a_start_up_longer_than_the_horizon_stretches_it() {
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": 1.6, "startupTime": "25m"});
    let mut story = Story::new(&json!({"replica": replica}), &daily_step(), 4);
    story.run(5, 4.0);
    assert!(story.size > 15, "{}", story.size);
}

#[test]
fn steady_load_gives_a_steady_fleet_that_meets_the_objective() {
    for (rate, most) in [(0.2, 1), (5.0, 5), (BUSY, 23), (120.0, 82)] {
        let mut story = Story::new(&json!({}), &history(240, |_| rate), most);
        story.run(10, rate);
        let sizes = sizes(&story.run(90, rate));
        let changes = sizes.windows(2).filter(|pair| pair[0] != pair[1]).count();
        assert!(changes <= 6 && sizes.iter().all(|&size| size <= most), "{changes} changes at {rate}: {sizes:?}");
        story.tally().assert_within_objective(&format!("at {rate}"));
    }
}

#[test]
fn a_surge_is_ordered_for_at_once_and_not_again_while_the_replicas_load() {
    let mut story = Story::steady(&json!({}));
    let surge = story.run(1, 2.0 * BUSY);
    assert!(surge[1].desired_replicas.0 >= 40 && surge[1].reason == Reason::Queue, "{:?}", surge[1]);
    let loading = sizes(&story.run(5, 2.0 * BUSY));
    assert!(loading.iter().all(|size| (40..=72).contains(size)), "{loading:?}");
    // The backlog has yet to drain.
    story.run(5, 2.0 * BUSY);
    story.tally();
    story.run(60, 2.0 * BUSY);
    story.tally().assert_within_objective("after the surge");
    assert!(story.size <= 52, "{}", story.size);
}

#[test]
fn an_unexpected_fall_is_waited_out_then_shed_gradually_down_to_the_minimum() {
    let mut story = Story::steady(&json!({"minReplicas": 2}));
    let before = story.size;
    let fall = story.run(45, 0.0);
    let sizes = sizes(&fall);
    assert!(sizes[..8].iter().all(|&size| size >= before), "{sizes:?}");
    assert!(sizes.windows(5).all(|minute| minute[4] + (minute[0] / 5).max(1) >= minute[0]), "{sizes:?}");
    assert!(fall.iter().any(|decision| decision.reason == Reason::ScaleDownDelay));
    assert_eq!(story.size, 2, "{sizes:?}");
}

#[test]
fn a_service_whose_traffic_has_stopped_and_come_back_before_keeps_its_fleet_through_the_next_stop_but_not_for_ever() {
    let with_an_outage = history(600, |minute| if (-400..-375).contains(&minute) { 0.0 } else { BUSY });
    let mut story = Story::new(&json!({}), &with_an_outage, 23);
    story.run(30, BUSY);
    story.run(30, 0.0);
    story.tally();
    story.run(30, BUSY);
    story.tally().assert_within_objective("after the outage");
    story.run(100, 0.0);
    assert_eq!(story.size, 1);
}

#[test]
fn any_amount_of_history_will_do() {
    for minutes in [0, 1, 12, 1439] {
        let mut story = Story::new(&json!({}), &history(minutes, |_| BUSY), 2);
        let first = story.tick(BUSY);
        assert!(first.desired_replicas.0 >= 20 && first.forecast.is_some() == (minutes >= 12), "{minutes}: {first:?}");
        story.run(10, BUSY);
        story.tally();
        let last = story.run(50, BUSY).pop().unwrap();
        story.tally().assert_within_objective(&format!("{minutes} minutes"));
        assert!(last.forecast.is_some() && story.size <= 27, "{minutes}: {last:?}");
    }
}

#[test]
fn a_queue_capped_by_clients_that_give_up_still_grows_the_fleet() {
    let mut story = Story::steady(&json!({}));
    story.run_with(25, 3.0 * BUSY, |seen| {
        // Only what is served is counted, and nobody waits for more than 30 seconds.
        let capacity = f64::from(seen.pools[0].ready.unwrap()) * 1.6;
        seen.traffic.arrivals_per_second = seen.traffic.arrivals_per_second.map(|rate| rate.min(capacity));
        seen.traffic.waiting = seen.traffic.waiting.map(|waiting| waiting.min(30.0 * capacity));
    });
    assert!(story.fleet.ready() >= 60, "{}", story.fleet.ready());
    assert!(story.driver.scaler().history().samples().any(|sample| matches!(sample, Sample::AtLeast(_))));
}

#[test]
fn misses_widen_the_margin_and_a_calm_spell_narrows_it_again() {
    let mut story = Story::steady(&json!({}));
    let calm = story.size;
    story.run_with(8, BUSY, |seen| seen.traffic.misses_per_second.queue_wait = seen.traffic.arrivals_per_second);
    story.run(15, BUSY);
    let (after, debt) = (story.size, story.debt());
    assert!(after > calm && debt > 0.5, "{calm} became {after}, with a debt of {debt}");
    story.run(120, BUSY);
    assert!(story.debt() < debt && story.size <= after);
}

#[test]
fn a_few_misses_all_the_time_widen_the_margin_long_before_the_debt_would() {
    let mut story = Story::steady(&json!({}));
    let calm = story.size;
    let one_in_thirty = |seen: &mut Observation| {
        seen.traffic.misses_per_second.queue_wait = seen.traffic.arrivals_per_second.map(|rate| rate / 30.0);
    };
    let sizes = sizes(&story.run_with(90, BUSY, one_in_thirty));
    assert!(story.debt() < 0.25 && sizes.iter().any(|size| *size > calm), "from {calm}: {sizes:?}");
}

#[test]
fn misses_that_no_size_of_fleet_prevents_do_not_wind_it_up() {
    let mut story = Story::steady(&json!({}));
    let calm = story.size;
    let all_late =
        |seen: &mut Observation| seen.traffic.misses_per_second.queue_wait = seen.traffic.arrivals_per_second;
    let decisions = story.run_with(180, BUSY, all_late);
    assert!(sizes(&decisions).iter().all(|size| *size <= 50) && story.size <= calm + 4, "{:?}", sizes(&decisions));
    assert!(matches!(decisions.last().unwrap().futility, Some(Futility::Unreachable { .. })));
    assert_eq!(story.run(30, BUSY).last().unwrap().futility, None);
}

#[test]
fn at_max_replicas_steering_stops_and_demand_is_a_lower_bound() {
    let mut story = Story::steady(&json!({"maxReplicas": 24}));
    story.tick(2.0 * BUSY);
    let debt = story.debt();
    let last = story.run(10, 2.0 * BUSY).pop().unwrap();
    assert_eq!(
        (last.desired_replicas.0, last.reason, last.shortage),
        (24, Reason::MaxReplicas, Some(Shortage::MaxReplicas))
    );
    assert!((story.debt() - debt).abs() < 1e-9);
    assert!(matches!(story.driver.scaler().history().samples().last(), Some(Sample::AtLeast(_))));
}

#[test]
fn shadow_steers_on_its_own_fleet_whatever_the_real_one_suffers() {
    let mut story = Story::new(&json!({"mode": "Shadow"}), &history(180, |_| BUSY), 10);
    story.obeyed = false;
    let decisions = story.run(60, BUSY);
    let (first, last) = (decisions[1].shadow.unwrap(), decisions.last().unwrap());
    assert!(first.ready == 10 && first.starting >= 10, "{first:?}");
    assert!(story.tally().share() > 0.9 && last.lateness.map(|lateness| lateness.share).unwrap() < 0.2, "{last:?}");
    assert!((21..=25).contains(&last.desired_replicas.0) && last.shadow.unwrap().waiting < 1.0, "{last:?}");
}
