//! Working days and weekends with different timetables, from one week of history.

use super::*;

const FIVE_MINUTES: SignedDuration = SignedDuration::from_mins(5);

/// 10 requests a second, and `peak` for ten hours on `days`, where Monday is 0.
#[derive(Clone, Copy)]
struct Timetable {
    days: &'static [usize],
    rises_at: usize,
    rise_minutes: usize,
    peak: f64,
}

const OFFICE: Timetable = Timetable { days: &[0, 1, 2, 3, 4], rises_at: 8 * HOUR, rise_minutes: 10, peak: 60.0 };

impl Timetable {
    fn rate(self, minute: usize) -> f64 {
        let since_first_rise = minute + 7 * DAY - self.rises_at;
        let (day, elapsed) = (since_first_rise / DAY % 7, since_first_rise % DAY);
        if !self.days.contains(&day) || elapsed >= 10 * HOUR {
            return 10.0;
        }
        10.0 + (self.peak - 10.0) * (elapsed as f64 / self.rise_minutes as f64).min(1.0)
    }

    /// The week before `day` of the second week, and that day.
    fn traffic_until(self, day: usize, step: SignedDuration) -> (Series, usize) {
        let rise = (7 + day) * DAY + self.rises_at;
        let mut series = traffic(step, rise + 3 * HOUR, |minute| self.rate(minute));
        series.forget_before(minute(rise - 7 * DAY - 3 * HOUR));
        (series, rise)
    }

    #[track_caller]
    fn assert_foreseen(self, day: usize, step: SignedDuration) {
        let (series, rise) = self.traffic_until(day, step);
        assert_follows(&tracked(&series, rise - 30..rise + 30), |minute| self.rate(minute), 0.2, 1.4);
    }
}

#[test]
fn the_morning_rise_is_forecast_in_full_on_monday() {
    OFFICE.assert_foreseen(0, MINUTE);
}

#[test]
fn saturday_is_forecast_as_flat_as_it_is() {
    let (series, rise) = OFFICE.traffic_until(5, MINUTE);
    assert_follows(&tracked(&series, rise - 30..rise + 30), |_| 10.0, 0.05, 1.15);
}

#[test]
fn other_days_times_and_shapes_are_foreseen_too() {
    let slow = Timetable { rises_at: 6 * HOUR + 30, rise_minutes: 90, peak: 25.0, ..OFFICE };
    // Also Tokyo's working week, as a scaler on UTC sees it.
    let sunday_to_thursday = Timetable { days: &[6, 0, 1, 2, 3], rises_at: 23 * HOUR, ..OFFICE };
    let leisure = Timetable { days: &[5, 6], rises_at: 10 * HOUR, rise_minutes: 30, peak: 40.0 };
    for (timetable, days) in [(OFFICE, [3, 6]), (slow, [0, 5]), (sunday_to_thursday, [4, 6]), (leisure, [0, 5])] {
        for day in days {
            timetable.assert_foreseen(day, FIVE_MINUTES);
        }
    }
}

#[test]
fn a_holiday_and_an_event_in_that_week_do_not_hide_the_weekend() {
    let (mut series, rise) = OFFICE.traffic_until(5, FIVE_MINUTES);
    let mut overwrite = |minutes: Range<usize>, rate: f64| {
        for at in minutes.step_by(5) {
            series.set(series.index_of(minute(at)).unwrap(), Sample::Measured(rate));
        }
    };
    overwrite(9 * DAY..10 * DAY, 10.0);
    overwrite(6 * DAY + 2 * HOUR..6 * DAY + 3 * HOUR, 200.0);
    assert_follows(&tracked(&series, rise - 6 * HOUR - 30..rise + 30), |_| 10.0, 0.2, 1.4);
}

#[test]
fn a_model_file_keeps_its_weekend_in_a_format_of_its_own() {
    let (series, rise) = OFFICE.traffic_until(5, TEN_MINUTES);
    let history = series.slice(0..series.index_of(minute(rise)).unwrap());
    let bytes = model(&history, ModelKind::Blend).to_bytes();
    assert!(String::from_utf8_lossy(&bytes).contains(r#"format\":2"#));
    let file = Forecaster::File(Arc::new(ModelFile::from_bytes(&bytes).unwrap()));
    assert_follows(&[next(&history, &ForecastSettings::default(), &file).unwrap().0], |_| 10.0, 0.05, 1.15);

    let every_day_alike = model(&traffic(TEN_MINUTES, 8 * DAY, office_hours), ModelKind::Blend).to_bytes();
    assert!(String::from_utf8_lossy(&every_day_alike).contains(r#"format\":1"#));
}
