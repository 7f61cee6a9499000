//! A tracker over time: retraining, the gate, pins and candidates.

use foresail::internal::forecast::Seasons;

use super::*;

/// A tracker that is shown a series step by step, and whose jobs finish at once.
struct Run {
    series: Series,
    tracker: Tracker,
    now: usize,
}

impl Run {
    fn starting_at(now: usize, series: Series) -> Self {
        let mut run = Self { series, tracker: Tracker::new(ForecastSettings::default()), now };
        run.tick();
        run
    }

    fn history(&self) -> Series {
        self.series.slice(0..self.series.index_of(minute(self.now)).unwrap())
    }

    /// Whether a job was due.
    fn tick(&mut self) -> bool {
        let history = self.history();
        let Some(job) = self.tracker.update(&history) else { return false };
        self.tracker.install(job.run());
        assert!(self.tracker.update(&history).is_none());
        true
    }

    /// The minutes at which jobs were due.
    fn until(&mut self, end: usize) -> Vec<usize> {
        let mut jobs = Vec::new();
        while self.now < end {
            self.now += self.series.step().as_mins() as usize;
            if self.tick() {
                jobs.push(self.now);
            }
        }
        jobs
    }
}

#[test]
fn a_young_history_forecasts_after_ten_minutes_and_retrains_as_it_grows() {
    let mut run = Run::starting_at(0, traffic(MINUTE, 2 * HOUR, office_hours));
    assert!(run.until(9).is_empty() && run.tracker.forecast().is_none());
    run.until(10);
    assert_near(run.tracker.forecast().unwrap().steps[14].p50, 10.0, 0.1);
    assert_eq!(run.tracker.health().trained_at, None);

    assert_eq!(run.until(100), [30, 38, 48, 60, 75, 94]);
    let health = run.tracker.health();
    assert_eq!((health.history, health.seasons), (MINUTE * 100, Seasons::None));
}

#[test]
fn a_settled_history_retrains_daily_and_when_asked() {
    let mut run = Run::starting_at(7 * DAY, traffic(TEN_MINUTES, 10 * DAY, office_hours));
    assert_eq!(run.until(9 * DAY + HOUR), [8 * DAY, 9 * DAY]);
    run.tracker.request_retrain();
    assert!(run.tick() && !run.tick());

    let health = run.tracker.health();
    assert_eq!((health.model.as_str(), health.seasons), ("blend", Seasons::Weekly));
    assert_near(health.live.unwrap().p90_coverage, 0.9, 0.07);
}

#[test]
fn a_changed_schedule_brings_retraining_forward() {
    let pattern = |minute: usize| if minute < 7 * DAY { office_hours(minute) } else { office_hours(minute + 4 * HOUR) };
    let jobs = Run::starting_at(7 * DAY, traffic(TEN_MINUTES, 8 * DAY, pattern)).until(8 * DAY - HOUR);
    assert!(jobs.first().is_some_and(|&first| first > 7 * DAY + 5 * HOUR), "{jobs:?}");
}

#[test]
fn a_model_trained_on_corrupted_history_does_not_replace_a_better_one() {
    let series = traffic(TEN_MINUTES, 8 * DAY, |_| 10.0);
    let trained_at = |corrupt: bool| {
        let mut run = Run::starting_at(7 * DAY, series.clone());
        // A smooth wave teaches the fit to extend every wiggle, which is the worst thing to do with noise.
        for step in (0..13 * DAY / 20).filter(|_| corrupt) {
            run.series.set(step, Sample::Measured(10.0 + 0.5 * (step as f64 / 3.0).sin()));
        }
        run.now = 8 * DAY;
        assert!(run.tick());
        run.tracker.health().trained_at.unwrap()
    };
    assert_eq!(trained_at(false), minute(8 * DAY));
    assert_eq!(trained_at(true), minute(7 * DAY));
}

#[test]
fn a_lost_job_is_issued_again_and_an_outdated_one_is_dropped() {
    let series = traffic(TEN_MINUTES, 2 * DAY, office_hours);
    let mut tracker = Tracker::new(ForecastSettings::default());
    let mut jobs: Vec<_> = (200..204).map(|steps| tracker.update(&series.slice(0..steps))).collect();
    assert_eq!(jobs.iter().map(Option::is_some).collect::<Vec<_>>(), [true, false, false, true]);

    tracker.configure(ForecastSettings { horizon: MINUTE * 30, ..ForecastSettings::default() });
    let fresh = tracker.update(&series).unwrap();
    tracker.install(jobs.pop().unwrap().unwrap().run());
    assert_eq!(tracker.health().trained_at, None);

    let trained = fresh.run();
    assert!(trained.hindcast().iter().all(|forecast| forecast.steps.len() == 3));
    assert_eq!(trained.hindcast().last().unwrap().time_at(1), series.end());
    tracker.install(trained);
    assert_eq!(tracker.health().trained_at, Some(series.end()));
}

#[test]
fn a_pinned_model_is_never_replaced_stays_calibrated_and_rolls_back_at_once() {
    let calm = model(&Series::new(monday(), TEN_MINUTES, [Some(10.0); 300]), ModelKind::Regression);
    let mut run = Run::starting_at(3 * DAY, traffic(TEN_MINUTES, 7 * DAY, |_| 10.0));
    run.tracker.set_pinned(Some(calm.clone()));
    run.until(7 * DAY);
    let health = run.tracker.health();
    assert_eq!(health.model, format!("regression (pinned {})", &calm.checksum()[..8]));
    assert_eq!(health.trained_at, Some(calm.description().until));
    assert!(health.live.unwrap().p90_coverage > 0.8, "{health:?}");

    run.tracker.set_pinned(None);
    let health = run.tracker.health();
    assert_eq!((health.model.as_str(), health.trained_at), ("blend", Some(minute(3 * DAY))));
}

#[test]
fn a_candidate_is_scored_beside_the_live_model_and_changes_nothing() {
    let series = traffic(TEN_MINUTES, 6 * DAY, office_hours);
    let unseasonal = model(&series.slice(0..DAY / 10), ModelKind::Regression);
    let [alone, beside] = [None, Some(unseasonal)].map(|candidate| {
        let mut run = Run { series: series.clone(), tracker: Tracker::new(ForecastSettings::default()), now: 5 * DAY };
        run.tracker.set_candidate(candidate);
        run.until(6 * DAY);
        run.tracker
    });
    assert_eq!(alone.forecast(), beside.forecast());
    let (live, candidate) = (beside.health().live.unwrap(), beside.health().candidate.unwrap());
    assert!(candidate.loss > 2.0 * live.loss && candidate.forecasts == live.forecasts, "{candidate:?} {live:?}");
    assert_eq!(alone.health().candidate, None);
}

#[test]
fn a_model_for_another_step_is_named_as_a_problem_and_the_default_carries_on() {
    let coarse = model(&traffic(TEN_MINUTES, DAY, office_hours), ModelKind::Regression);
    let mut run = Run::starting_at(HOUR, traffic(MINUTE, HOUR, office_hours));
    run.tracker.set_pinned(Some(coarse.clone()));
    run.tracker.set_candidate(Some(coarse));
    run.tick();
    let health = run.tracker.health();
    let problem = Some("the model was trained on steps of 10m, and this demand has steps of 1m".to_owned());
    assert_eq!(
        (health.model.as_str(), &health.pinned_problem, &health.candidate_problem),
        ("blend", &problem, &problem)
    );
    assert_eq!(run.tracker.forecast().unwrap().steps.len(), 15);
}
