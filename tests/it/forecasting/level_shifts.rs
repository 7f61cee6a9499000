//! Demand that moves to a new level without warning, and stays.

use super::*;

#[test]
fn a_shift_of_any_size_and_direction_is_counted_once() {
    for (before, after, shift) in [(12.0, 36.0, DAY), (12.0, 18.0, DAY + 17), (36.0, 12.0, 9 * HOUR), (40.0, 1.0, DAY)]
    {
        let pattern = |minute: usize| if minute < shift { before } else { after };
        let forecasts = tracked(&traffic(MINUTE, shift + 3 * HOUR, pattern), shift - 5..shift + 150);
        assert_follows(&forecasts[10..], pattern, 0.1, 1.2);
    }
}

#[test]
fn a_shift_is_not_forecast_again_on_the_days_after_it() {
    let shift = 7 * DAY + 12 * HOUR;
    let pattern = |minute: usize| if minute < shift { 12.0 } else { 36.0 };
    let series = traffic(TEN_MINUTES, shift + 5 * DAY, pattern);
    for days in [1, 2, 4] {
        let again = shift + days * DAY;
        assert_follows(&tracked(&series, again - HOUR..again + HOUR), pattern, 0.1, 1.2);
    }
}

#[test]
fn a_daily_rise_is_still_foreseen_just_after_a_shift() {
    let shift = 5 * DAY + 9 * HOUR - 15;
    let pattern = |minute: usize| office_hours(minute) + if minute < shift { 0.0 } else { 8.0 };
    let forecasts = tracked(&traffic(MINUTE, shift + HOUR, pattern), shift - 5..shift + 6);
    let steps = &forecasts[10].steps;
    assert_near(steps[5].p50, 18.0, 0.1);
    assert_near(steps[12].p50, 48.0, 0.2);
}
