//! What the default model makes of schedules, clock changes, events and holes in its history.

use foresail::internal::forecast::backtest::walk;
use jiff::tz::TimeZone;

use super::*;

fn defaults() -> ForecastSettings {
    ForecastSettings::default()
}

#[test]
fn a_daily_step_is_forecast_to_the_minute_while_load_is_still_flat() {
    let forecast = forecast_after(&traffic(MINUTE, 4 * DAY + 9 * HOUR - 10, office_hours), &defaults());
    assert_near(forecast.steps[9].p50, 10.0, 0.1);
    assert!(forecast.steps[9].p95 < 14.0, "{:?}", forecast.steps[9]);
    assert_near(forecast.steps[10].p50, 40.0, 0.1);
}

#[test]
fn a_job_that_ignores_the_hour_is_timed_from_hours_of_history() {
    let job = |minute: usize| if minute % 47 < 4 { 30.0 } else { 1.0 };
    let forecast = forecast_after(&traffic(MINUTE, 9 * 47 - 6, job), &defaults());
    let busy: Vec<_> = (0..15).filter(|&lead| forecast.steps[lead].p50 > 15.0).collect();
    assert_eq!(busy, [6, 7, 8, 9]);
}

#[test]
fn the_working_day_follows_local_clocks_across_a_change() {
    let zone = TimeZone::get("America/New_York").unwrap();
    // Clocks went forward at 02:00 on the 8th, so 09:00 moved from 14:00 to 13:00 UTC.
    let (start, end): (Timestamp, Timestamp) =
        ("2026-03-01T12:50:00Z".parse().unwrap(), "2026-03-08T12:50:00Z".parse().unwrap());
    let local_hour = |minute: usize| (start + MINUTE * minute as i32).to_zoned(zone.clone()).hour() as usize;
    let rates = traffic(TEN_MINUTES, 7 * DAY, |minute| office_hours(local_hour(minute) * HOUR));
    let history = Series::new(start, TEN_MINUTES, rates.samples());
    assert_eq!(history.end(), end);

    let local = forecast_after(&history, &ForecastSettings { time_zone: zone.clone(), ..defaults() });
    assert_near(local.steps[0].p50, 10.0, 0.15);
    assert_near(local.steps[1].p50, 40.0, 0.15);
    assert_near(forecast_after(&history, &defaults()).steps[1].p50, 10.0, 0.15);
}

#[test]
fn a_longer_history_leans_towards_what_happens_once_a_week() {
    let weekly = |minute: usize| if minute / DAY % 7 == 2 { office_hours(minute) } else { 10.0 };
    let settings = ForecastSettings { history: SignedDuration::from_hours(24 * 28), ..defaults() };
    let at_nine_on =
        |day: usize| forecast_after(&traffic(TEN_MINUTES, day * DAY + 9 * HOUR, weekly), &settings).steps[0];
    let wednesday = at_nine_on(30);
    assert!(wednesday.p50 > 17.0 && wednesday.p95 > 25.0, "{wednesday:?}");
    assert_near(at_nine_on(31).p50, 10.0, 0.15);
}

#[test]
fn an_event_yesterday_is_not_forecast_for_today() {
    let event = 5 * DAY + 12 * HOUR..5 * DAY + 14 * HOUR;
    let pattern = |minute: usize| if event.contains(&minute) { 400.0 } else { office_hours(minute) };
    for step in forecast_after(&traffic(TEN_MINUTES, event.start + DAY, pattern), &defaults()).steps {
        assert_near(step.p50, 40.0, 0.1);
        assert!(step.p95 < 55.0, "{step:?}");
    }
}

#[test]
fn a_level_shift_is_followed_within_five_minutes() {
    for level in [30.0, 3.0] {
        let series = traffic(MINUTE, DAY + 5, |minute| if minute < DAY { 10.0 } else { level });
        let forecasts = walk(&series, minute(DAY - 1), &defaults(), &Forecaster::default()).unwrap();
        assert_near(forecasts[0].steps[0].p50, 10.0, 0.05);
        assert_near(forecasts[5].steps[4].p50, level, 0.25);
    }
}

#[test]
fn excluded_load_tests_are_not_learned() {
    let history = traffic(TEN_MINUTES, 6 * DAY + 9 * HOUR, office_hours);
    assert_near(forecast_after(&history, &defaults()).steps[0].p50, 40.0, 0.1);

    let exclusions = (0..6).map(|day| minute(day * DAY + 9 * HOUR)..minute(day * DAY + 17 * HOUR)).collect();
    let forecast = forecast_after(&history, &ForecastSettings { exclusions, ..defaults() });
    assert!(forecast.steps[0].p95 < 13.0, "{forecast:?}");
}

#[test]
fn days_when_capacity_was_the_limit_do_not_lower_the_forecast() {
    let mut history = traffic(TEN_MINUTES, 6 * DAY + 9 * HOUR, office_hours);
    let capped: Vec<_> = (3 * DAY / 10..history.len()).filter(|step| office_hours(step * 10) > 15.0).collect();
    for &step in &capped {
        history.set(step, Sample::AtLeast(15.0));
    }
    assert_near(forecast_after(&history, &defaults()).steps[0].p50, 40.0, 0.15);

    for &step in &capped {
        history.set(step, Sample::Measured(15.0));
    }
    assert!(forecast_after(&history, &defaults()).steps[0].p50 < 30.0);
}

#[test]
fn after_three_blind_hours_the_season_still_speaks_with_less_certainty() {
    let seen = traffic(TEN_MINUTES, 6 * DAY + 9 * HOUR - 10, office_hours);
    let mut blind = seen.clone();
    (seen.len() - 18..seen.len()).for_each(|step| blind.set(step, Sample::Missing));
    let (seen, blind) = (forecast_after(&seen, &defaults()).steps, forecast_after(&blind, &defaults()).steps);
    assert_near(blind[0].p50, 10.0, 0.15);
    assert_near(blind[1].p50, 40.0, 0.15);
    assert!(blind[1].p90 > 1.1 * seen[1].p90, "{blind:?} {seen:?}");
}

#[test]
fn steady_demand_is_forecast_as_it_is_at_any_scale() {
    for rate in [0.0, 1e-4, 7.0, 1e9] {
        let history = Series::new(monday(), TEN_MINUTES, [Some(rate); 400]);
        for step in forecast_after(&history, &defaults()).steps {
            assert!(
                (step.p50 - rate).abs() <= 0.01 * rate + 1e-12 && step.p95 <= 1.05 * rate + 1e-12,
                "{rate}: {step:?}"
            );
        }
    }
}

#[test]
fn a_two_hour_horizon_sees_a_step_near_its_end() {
    let settings = ForecastSettings { horizon: SignedDuration::from_hours(2), ..defaults() };
    let forecast = forecast_after(&traffic(TEN_MINUTES, 6 * DAY + 7 * HOUR + 20, office_hours), &settings);
    let medians: Vec<_> = forecast.steps.iter().map(|step| (step.p50 / 10.0).round() as u32).collect();
    assert_eq!(medians, [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 4, 4]);
}
