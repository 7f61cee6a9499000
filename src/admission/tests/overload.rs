//! The default policy through a simulated overload and the calm after it.

use std::{collections::BTreeMap, time::Duration};

use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, Exp, LogNormal};
use rand_pcg::Pcg64;

use crate::admission::{ByClass, Class, Policy, Queue, Request, Slot, Verdict};

const CONCURRENCY: usize = 32;

struct Replica {
    queue: Queue<()>,
    random: Pcg64,
    now: Duration,
    service_seconds: f64,
    /// By the time at which each ends.
    running: BTreeMap<Duration, Slot>,
}

#[derive(Default)]
struct Phase {
    offered: ByClass<usize>,
    waits: ByClass<Vec<f64>>,
    busy: f64,
}

impl Phase {
    fn served(&self, class: Class) -> f64 {
        self.waits[class].len() as f64 / self.offered[class] as f64
    }
}

impl Replica {
    /// Poisson arrivals at `load` times capacity: 20% interactive, 40% standard and 40% batch.
    fn offer(&mut self, load: f64, requests: usize) -> Phase {
        let gaps = Exp::new(load * CONCURRENCY as f64 / self.service_seconds).unwrap();
        let (began, mut phase) = (self.now, Phase::default());
        for _ in 0..requests {
            let arrival = self.now + Duration::from_secs_f64(gaps.sample(&mut self.random));
            while let Some(end) = self.running.keys().next().copied().filter(|&end| end <= arrival) {
                self.move_to(end, &mut phase);
                self.queue.finish(end, self.running.remove(&end).unwrap());
                self.start_admitted(&mut phase);
            }
            self.move_to(arrival, &mut phase);
            let class = match self.random.random_range(0..5) {
                0 => Class::Interactive,
                1 | 2 => Class::Standard,
                _ => Class::Batch,
            };
            phase.offered[class] += 1;
            self.queue.arrive(arrival, Request { class, retry: false, bytes: 4000, ..Request::default() }, ());
            self.start_admitted(&mut phase);
        }
        phase.busy /= self.now.saturating_sub(began).as_secs_f64() * CONCURRENCY as f64;
        phase
    }

    fn move_to(&mut self, time: Duration, phase: &mut Phase) {
        phase.busy += time.saturating_sub(self.now).as_secs_f64() * self.running.len() as f64;
        self.now = time;
    }

    fn start_admitted(&mut self, phase: &mut Phase) {
        let service = LogNormal::from_mean_cv(self.service_seconds, 1.0).unwrap();
        while let Some(event) = self.queue.next_event() {
            if let Verdict::Start(slot) = event.verdict {
                phase.waits[event.request.class].push(event.waited.as_secs_f64());
                self.running.insert(self.now + Duration::from_secs_f64(service.sample(&mut self.random)), slot);
            }
        }
    }
}

#[test]
fn interactive_requests_ride_out_three_times_capacity_and_batch_returns_afterwards() {
    for (seed, service_seconds) in [(1, 0.5), (2, 4.0), (3, 10.0)] {
        let (queue, random) = (Queue::new(Policy::new(CONCURRENCY)), Pcg64::seed_from_u64(seed));
        let mut replica = Replica { queue, random, now: Duration::ZERO, service_seconds, running: BTreeMap::new() };
        let mut overload = replica.offer(3.0, 100_000);
        let calm = replica.offer(0.7, 5000);

        overload.waits.interactive.sort_by(f64::total_cmp);
        let waits = &overload.waits.interactive;
        let p99 = waits[waits.len() * 99 / 100] / service_seconds;
        let (interactive, batch) = (overload.served(Class::Interactive), calm.served(Class::Batch));
        println!(
            "{service_seconds} s a request: {interactive:.4} of {} interactive served, P99 wait {p99:.2} service \
             times, {:.4} busy, then {batch:.4} of batch served",
            overload.offered.interactive, overload.busy
        );
        assert!(overload.offered.interactive >= 10_000);
        assert!(interactive >= 0.999 && p99 < 1.0 && overload.busy >= 0.95);
        assert!(overload.served(Class::Batch) < 0.05 && batch > 0.98);
    }
}
