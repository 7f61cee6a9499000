//! Forecasts of weeks, by the hour and the day.

use foresail::internal::{
    forecast::long_range::{LongRange, LongRangeError, forecast},
    spec::{Event, ForecastSettings},
    units::Series,
};
use jiff::SignedDuration;

use super::{DAY, HOUR, minute, office_hours, traffic};

const BY_HOUR: SignedDuration = SignedDuration::from_hours(1);
const BY_DAY: SignedDuration = SignedDuration::from_hours(24);

fn working_week(minute: usize) -> f64 {
    if minute / DAY % 7 < 5 { office_hours(minute) } else { 10.0 }
}

fn days_ahead(days: i32) -> ForecastSettings {
    ForecastSettings { horizon: BY_DAY * days, history: BY_DAY * 365, ..ForecastSettings::default() }
}

fn medians(far: &LongRange) -> Vec<f64> {
    far.forecast.steps.iter().map(|step| step.p50).collect()
}

#[test]
fn from_one_week_the_next_is_forecast_better_than_by_repeating_it_and_p90_covers_it() {
    // An outage, which is no pattern.
    let both =
        traffic(BY_HOUR, 14 * DAY, |at| if (DAY..DAY + 12 * HOUR).contains(&at) { 5.0 } else { working_week(at) });
    let far = forecast(&both.slice(0..168), &days_ahead(7), BY_HOUR).unwrap();
    let error =
        |of: &dyn Fn(usize) -> f64| (0..168).map(|hour| (of(hour) - both.rate(168 + hour).unwrap()).abs()).sum::<f64>();
    assert!(error(&|hour| far.forecast.steps[hour].p50) < 0.95 * error(&|hour| both.rate(hour).unwrap()));
    let covered = (0..168).filter(|hour| both.rate(168 + hour).unwrap() <= far.forecast.steps[*hour].p90).count();
    assert!(covered >= 143, "{covered} of 168");
}

#[test]
fn bands_widen_with_the_lead_and_the_parts_add_up() {
    let far = forecast(&traffic(BY_HOUR, 7 * DAY, working_week), &days_ahead(90), BY_DAY).unwrap();
    let width = |day: usize| far.forecast.steps[day].p90 / far.forecast.steps[day].p50 - 1.0;
    let mondays: Vec<f64> = (0..90).step_by(7).map(width).collect();
    assert!(mondays[0] > 0.0 && mondays.is_sorted_by(|a, b| a < b) && mondays[12] > 0.3, "{mondays:?}");
    for (parts, median) in far.explanation.parts.iter().zip(medians(&far)) {
        assert!((parts.to_array().iter().sum::<f64>() - median).abs() < 1e-6);
    }
}

#[test]
fn growth_over_many_weeks_is_carried_on() {
    let growing = |at: usize| working_week(at) * (1.0 + 0.05 * at as f64 / (7 * DAY) as f64);
    let far = forecast(&traffic(BY_HOUR, 70 * DAY, growing), &days_ahead(56), BY_HOUR).unwrap();
    let noon = 49 * 24 + 12;
    assert!((medians(&far)[noon] / growing(70 * DAY + noon * HOUR) - 1.0).abs() < 0.1);
}

#[test]
fn holidays_and_events_count() {
    let event = Event { window: minute(9 * DAY)..minute(9 * DAY + 12 * HOUR), factor: 3.0 };
    let settings =
        ForecastSettings { holidays: vec!["2026-01-13".parse().unwrap()], events: vec![event], ..days_ahead(3) };
    let days = medians(&forecast(&traffic(BY_HOUR, 7 * DAY, working_week), &settings, BY_DAY).unwrap());
    assert!(days.iter().zip([20.0, 10.0, 40.0]).all(|(day, expected)| (day / expected - 1.0).abs() < 0.1), "{days:?}");
}

#[test]
fn odd_histories_give_numbers_or_a_reason() {
    let short = forecast(&traffic(BY_HOUR, DAY, working_week), &days_ahead(7), BY_HOUR);
    assert_eq!(short.err(), Some(LongRangeError::TooLittleHistory));
    for level in [|_| Some(0.0), |hour| (hour % 24 > 8).then_some(3.0), |hour| (hour < 100).then_some(3.0)] {
        let far = forecast(&Series::new(minute(0), BY_HOUR, (0..900).map(level)), &days_ahead(30), BY_HOUR).unwrap();
        assert!(far.forecast.steps.iter().all(|step| step.to_array().is_sorted() && step.p99 < 10.0));
    }
}
