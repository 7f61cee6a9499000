//! Requests that take minutes, one to a replica, from one queue. Idle replicas are the first to go.

use std::collections::VecDeque;

use foresail::internal::{
    measure::{Observation, PoolObservation, Traffic},
    scaler::{Offline, Scaler},
    spec::ByBound,
};
use jiff::SignedDuration;
use rand::{Rng, SeedableRng};
use rand_distr::Poisson;
use rand_pcg::Pcg64Mcg;
use serde_json::json;

use super::story::{history, settings, start};

const STARTUP_TICKS: usize = 12;

struct Outcome {
    largest: u32,
    /// Requests whose replica was taken from them.
    cut: usize,
}

/// `arrivals` has a count for each tick.
fn run(usual_rate: f64, service_ticks: usize, ready: usize, arrivals: &[usize]) -> Outcome {
    let rate = 1.0 / (15.0 * service_ticks as f64);
    let replica = json!({"concurrency": 1, "maxRequestsPerSecond": rate, "startupTime": "3m"});
    let mut scaler = Scaler::new(settings(&json!({"replica": replica})));
    scaler.merge_history(&history(1440, |_| usual_rate).into());
    let mut driver = Offline::new(scaler);

    let (mut ready_at, mut ends) = (vec![0; ready], Vec::new());
    let (mut queue, mut late) = (VecDeque::new(), vec![0; arrivals.len()]);
    let mut outcome = Outcome { largest: 0, cut: 0 };
    for tick in 0..arrivals.len() {
        let ready = ready_at.iter().filter(|at| **at <= tick).count();
        ends.retain(|end| *end > tick);
        queue.extend(std::iter::repeat_n(tick, arrivals[tick]));
        while let Some(arrived) = queue.pop_front_if(|_| ends.len() < ready) {
            late[tick] += usize::from(arrived < tick);
            ends.push(tick + service_ticks);
        }
        let over_a_minute =
            |counts: &[usize]| counts[tick.saturating_sub(3)..=tick].iter().sum::<usize>() as f64 / 60.0;
        let traffic = Traffic {
            arrivals_per_second: Some(over_a_minute(arrivals)),
            misses_per_second: ByBound { queue_wait: Some(over_a_minute(&late)), ..ByBound::default() },
            waiting: Some(queue.len() as f64),
            running: Some(ends.len() as f64),
            interactive_per_second: None,
        };
        let starting = Some((ready_at.len() - ready) as u32);
        let pools = vec![PoolObservation { ready: Some(ready as u32), starting, ..PoolObservation::default() }];
        let at = start() + SignedDuration::from_secs(15 * (tick as i64 + 1));
        let size = driver.step(&Observation { at, traffic, pools, ..Observation::default() }).desired_replicas.0;
        ready_at.resize(size as usize, tick + STARTUP_TICKS);
        outcome.largest = outcome.largest.max(size);
        outcome.cut += ends.len().saturating_sub(size as usize);
        ends.truncate(size as usize);
    }
    outcome
}

#[test]
fn no_replica_is_taken_from_a_request_that_is_still_running() {
    let mut random = Pcg64Mcg::seed_from_u64(0);
    let steady: Vec<usize> = (0..1440).map(|_| random.sample(Poisson::new(15.0 / 120.0).unwrap()) as usize).collect();
    assert_eq!(run(1.0 / 120.0, 40, 8, &steady).cut, 0);

    let batch: Vec<usize> = (0..480).map(|tick| usize::from((40..120).contains(&tick) && tick % 4 == 0)).collect();
    assert_eq!(run(0.0, 120, 1, &batch).cut, 0);
}

#[test]
fn a_few_long_requests_are_not_taken_for_a_lasting_rate() {
    for (service_ticks, count) in [(20, 1), (20, 4), (20, 12), (80, 3), (8, 6)] {
        let arrivals: Vec<usize> = (0..240).map(|tick| if tick == 40 { count } else { 0 }).collect();
        let largest = run(0.0, service_ticks, 1, &arrivals).largest as usize;
        assert!(largest <= 2 * count + 1, "{largest} replicas for {count} requests of {service_ticks} ticks");
    }
}
