//! Holidays and events, and the parts that a forecast is made of.

use foresail::internal::{
    forecast::backtest::{Forecaster, next},
    spec::{Event, ForecastSettings},
};

use super::{DAY, HOUR, TEN_MINUTES, forecast_after, minute, office_hours, traffic};

fn with_holidays(days: &[usize]) -> ForecastSettings {
    let date = |day: &usize| minute(day * DAY).to_string()[..10].parse().unwrap();
    ForecastSettings { holidays: days.iter().map(date).collect(), ..ForecastSettings::default() }
}

/// Flat at weekends, and at `on_holidays` during the office hours of those days.
fn office(holidays: &'static [usize], on_holidays: f64) -> impl Fn(usize) -> f64 {
    move |minute| match minute / DAY {
        day if holidays.contains(&day) => office_hours(minute).min(on_holidays),
        day if day % 7 >= 5 => 10.0,
        _ => office_hours(minute),
    }
}

/// The median for 09:00 on that day, from ten minutes before.
fn at_nine(day: usize, pattern: impl Fn(usize) -> f64, settings: &ForecastSettings) -> f64 {
    forecast_after(&traffic(TEN_MINUTES, day * DAY + 9 * HOUR - 10, pattern), settings).steps[1].p50
}

#[test]
fn a_first_holiday_is_forecast_like_a_weekend_and_a_later_one_like_the_first() {
    assert!(at_nine(9, office(&[9], 10.0), &ForecastSettings::default()) > 30.0);
    assert!(at_nine(9, office(&[9], 10.0), &with_holidays(&[9])) < 13.0);
    let second = at_nine(10, office(&[8, 10], 22.0), &with_holidays(&[8, 10]));
    assert!((18.0..26.0).contains(&second), "{second}");
}

#[test]
fn holidays_do_not_spoil_the_working_day_after_them() {
    let pattern = || office(&[7, 8, 9], 10.0);
    let (told, untold) =
        (at_nine(10, pattern(), &with_holidays(&[7, 8, 9])), at_nine(10, pattern(), &with_holidays(&[])));
    assert!(told > 34.0 && untold < 25.0, "{told} and {untold}");
    for holidays in [&[11][..], &[10, 11], &[7, 8, 9, 10, 11]] {
        let monday = at_nine(14, office(holidays, 10.0), &with_holidays(holidays));
        assert!(monday > 37.0, "{monday} after {holidays:?}");
    }
}

fn with_events(starts: &[usize]) -> ForecastSettings {
    let event = |start: &usize| Event { window: minute(*start)..minute(start + 3 * HOUR), factor: 3.0 };
    ForecastSettings { events: starts.iter().map(event).collect(), ..ForecastSettings::default() }
}

#[test]
fn an_event_is_foreseen_and_then_corrected_by_what_comes() {
    let start = 3 * DAY;
    let forecast = |since: usize, factor: f64| {
        let history = traffic(TEN_MINUTES, since, |at| if at < start { 10.0 } else { 10.0 * factor });
        forecast_after(&history, &with_events(&[start])).steps.iter().map(|step| step.p50).collect::<Vec<_>>()
    };
    let before = forecast(start - 10, 1.0);
    assert!((before[0] - 10.0).abs() < 1.0 && (before[1] - 30.0).abs() < 3.0, "{before:?}");
    assert!(forecast(start + 10, 1.0)[0] > 15.0, "the crowd may be late");
    for factor in [1.0, 3.0, 6.0] {
        let later = forecast(start + HOUR, factor)[0];
        assert!((later / (10.0 * factor) - 1.0).abs() < 0.15, "{later} at {factor} times");
    }
}

#[test]
fn events_at_one_time_of_day_are_not_learned_as_a_season() {
    let starts: Vec<usize> = (1..5).map(|day| day * DAY + 9 * HOUR).collect();
    let pattern =
        |at: usize| if starts.iter().any(|start| (*start..start + 3 * HOUR).contains(&at)) { 30.0 } else { 10.0 };
    assert!(at_nine(5, pattern, &ForecastSettings::default()) > 20.0);
    assert!(at_nine(5, pattern, &with_events(&starts)) < 12.0);
}

#[test]
fn each_part_shows_its_own_cause_and_together_they_are_the_median() {
    let end = 9 * DAY + 12 * HOUR;
    let history = traffic(TEN_MINUTES, end, |at| office(&[], 0.0)(at) + if at + 3 * HOUR >= end { 8.0 } else { 0.0 });
    let (forecast, explanation) = next(&history, &with_events(&[end + 10]), &Forecaster::default()).unwrap();
    let explanation = explanation.unwrap();
    for (parts, step) in explanation.parts.iter().zip(&forecast.steps) {
        assert!((parts.to_array().iter().sum::<f64>() - step.p50).abs() < 1e-9);
    }
    // Five days in seven have 30 more for a third of the day.
    let (now, then) = (explanation.parts[0], explanation.parts[1]);
    for (part, expected) in
        [(now.level, 17.3), (now.daily, 14.1), (now.weekly, 8.6), (now.trend, 8.0), (now.events, 0.0)]
    {
        assert!((part - expected).abs() < 2.5, "{now:?}");
    }
    assert!((then.events / forecast.steps[1].p50 - 2.0 / 3.0).abs() < 1e-6);
    let weights = explanation.weights.unwrap();
    assert!((weights.regression + weights.network + weights.present_level - 1.0).abs() < 1e-6);
}
