//! The walk forward: what it covers, what it may see, and how it scores.

use foresail::internal::forecast::backtest::{BacktestError, Baseline, score, walk};
use foresail::internal::forecast::{Quantiles, TrainJob};
use rand_distr::{Distribution, Poisson};

use super::*;

fn walk_from(series: &Series, from: usize, forecaster: &Forecaster) -> Result<Vec<Forecast>, BacktestError> {
    walk(series, minute(from), &ForecastSettings::default(), forecaster)
}

fn forecasters() -> impl Iterator<Item = Forecaster> {
    [Forecaster::default()].into_iter().chain(Baseline::ALL.map(Forecaster::Baseline))
}

#[test]
fn changing_the_future_changes_no_forecast_made_before_it() {
    let (from, cut) = (2 * DAY, 3 * DAY + 8 * HOUR);
    let series = traffic(TEN_MINUTES, cut + HOUR, office_hours);
    let altered = traffic(TEN_MINUTES, cut + 20, |at| office_hours(at) * if at < cut { 1.0 } else { 9.0 });
    for forecaster in forecasters() {
        let [before, after] = [&series, &altered].map(|it| walk_from(it, from, &forecaster).unwrap());
        let unaffected = (cut - from) / 10 + 1;
        assert_eq!(before[..unaffected], after[..unaffected]);
        let looks_a_day_back = matches!(forecaster, Forecaster::Baseline(Baseline::Yesterday));
        assert_eq!(before[unaffected] == after[unaffected], looks_a_day_back, "{forecaster:?}");
    }
}

#[test]
fn the_default_model_beats_both_baselines_and_covers_what_it_claims() {
    let series = traffic(TEN_MINUTES, 8 * DAY, |at| office_hours(at) * (1.0 + 0.3 * (at as f64 / 700.0).sin()));
    let scores: Vec<_> =
        forecasters().map(|it| score(&series, &walk_from(&series, 5 * DAY, &it).unwrap()).unwrap()).collect();
    assert!(scores[0].loss < 0.7 * scores[1].loss.min(scores[2].loss), "{scores:?}");
    assert_near(scores[0].coverage[1], 0.9, 0.05);
}

#[test]
fn sparse_noise_gets_a_steady_forecast() {
    let counts = Poisson::new(12.0).unwrap().sample_iter(rand_pcg::Pcg64::seed_from_u64(3));
    let series = Series::new(monday(), MINUTE, counts.take(7 * HOUR).map(|count: f64| Some(count / 60.0)));
    for forecast in walk_from(&series, 6 * HOUR, &Forecaster::default()).unwrap() {
        // The true P90 is 17 requests a minute, and single minutes range from 5 to 20.
        assert_near(forecast.steps[5].p90 * 60.0, 17.0, 0.2);
    }
}

#[test]
fn any_step_horizon_and_scrap_of_history_gives_ordered_quantiles() {
    let mut random = rand_pcg::Pcg64::seed_from_u64(11);
    let cases =
        [(1, 60, 1), (15, 120, 70), (60, 60, 2), (60, 7200, 35), (420, 900, 300), (3600, 900, 90), (172_800, 900, 40)];
    for (step, horizon, known) in cases {
        let mut sample = |index: usize| match random.random_range(0..10) {
            0 if index > 0 => Sample::Missing,
            1 => Sample::AtLeast(3.0),
            2 => Sample::Measured(0.0),
            _ => Sample::Measured(10_f64.powf(random.random_range(-6.0..9.0))),
        };
        let series = Series::new(monday(), SignedDuration::from_secs(step), (0..known + 5).map(&mut sample));
        let settings = ForecastSettings { horizon: SignedDuration::from_secs(horizon), ..ForecastSettings::default() };
        for forecaster in forecasters() {
            let forecasts = walk(&series, series.time_at(known), &settings, &forecaster).unwrap();
            assert!(forecasts.iter().map(|it| it.start).eq((known..known + 5).map(|at| series.time_at(at))));
            for forecast in forecasts {
                assert_eq!(forecast.steps.len() as i64, (horizon + step - 1) / step);
                let sound = |it: &Quantiles| it.p50 >= 0.0 && it.to_array().is_sorted() && it.p99.is_finite();
                assert!(forecast.steps.iter().all(sound), "{forecaster:?} at steps of {step} s: {forecast:?}");
            }
        }
    }
}

#[test]
fn a_baseline_does_not_take_a_leading_gap_for_zero() {
    let series = Series::new(monday(), MINUTE, (0..30).map(|at| (at > 0).then_some(25.0)));
    let (forecast, _) = next(&series, &ForecastSettings::default(), &Forecaster::Baseline(Baseline::Last)).unwrap();
    assert_near(forecast.steps[0].p99, 25.0, 1e-6);
}

#[test]
fn a_walk_needs_history_before_it_and_steps_within_it() {
    let series = traffic(MINUTE, HOUR, office_hours);
    let error = |from: usize| walk_from(&series, from, &Forecaster::default()).unwrap_err();
    assert_eq!(error(0), BacktestError::NoHistory { from: monday() });
    assert_eq!(error(HOUR), BacktestError::NothingToForecast { from: minute(HOUR), last: minute(HOUR - 1) });
}

#[test]
fn a_model_file_is_never_tested_on_what_it_was_trained_on() {
    let series = traffic(TEN_MINUTES, DAY + HOUR, office_hours);
    let file = Forecaster::File(model(&series.slice(0..DAY / 10), ModelKind::Regression));
    let refusal = BacktestError::TrainedOnTheTest { from: minute(DAY - 10), until: minute(DAY) };
    assert_eq!(walk_from(&series, DAY - 10, &file), Err(refusal));
    assert_eq!(walk_from(&series, DAY, &file).unwrap().len(), 6);
}

#[test]
fn a_score_skips_gaps_and_lower_bounds() {
    let samples = [Sample::Measured(13.0), Sample::Missing, Sample::AtLeast(99.0), Sample::Measured(7.0)];
    let forecast = Forecast { start: monday(), step: MINUTE, steps: vec![[10.0, 10.0, 10.0, 20.0].into(); 5] };
    let accuracy = score(&Series::new(monday(), MINUTE, samples), &[forecast]).unwrap();
    assert_eq!(accuracy.forecasts, 2);
    let figures = [accuracy.pinball, accuracy.loss, accuracy.median_error].into_iter().chain(accuracy.coverage);
    figures
        .zip([1.5, 0.15, 3.0, 0.5, 0.5, 0.5, 1.0])
        .for_each(|(actual, expected)| assert_near(actual, expected, 1e-9));
}

#[test]
fn leaving_out_the_hindcast_changes_no_forecast() {
    let history = traffic(MINUTE, 2 * DAY, office_hours);
    let [full, quick] = [TrainJob::run, TrainJob::run_without_hindcast].map(|run| {
        let mut tracker = Tracker::new(ForecastSettings::default());
        let trained = run(tracker.update(&history).unwrap());
        tracker.install(trained);
        tracker.update(&history);
        tracker.forecast().unwrap().steps[14].p95
    });
    assert!((quick / full - 1.0).abs() < 1e-4, "{quick} and {full}");
}
