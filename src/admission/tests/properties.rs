//! Invariants under seeded random sequences of everything that can happen to a queue.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::admission::{ByClass, Class, Policy, Queue, RateLimit, Request, Slot, Ticket, Verdict};

struct World {
    queue: Queue<usize>,
    now: Duration,
    /// When a request last found the queue empty.
    queue_began: Duration,
    /// Each request, with the number of times that it has started, been refused or been withdrawn.
    requests: Vec<(Ticket, Request, u32)>,
    slots: Vec<Slot>,
}

impl World {
    fn new(random: &mut Pcg64) -> Self {
        let policy = Policy {
            max_waiting: random.random_range(0..12),
            burst: Duration::from_secs(random.random_range(0..2) * 3),
            max_waiting_bytes: random.random_range(1..600),
            long_bytes: 70,
            promote_after: Duration::from_secs(5),
            batch_share: random.random(),
            interactive_limit: random.random_bool(0.5).then_some(RateLimit { per_second: 0.1, burst: 2.0 }),
            ..Policy::new(random.random_range(1..6))
        };
        Self {
            queue: Queue::new(policy),
            now: Duration::ZERO,
            queue_began: Duration::ZERO,
            requests: Vec::new(),
            slots: Vec::new(),
        }
    }

    fn act(&mut self, random: &mut Pcg64) {
        match random.random_range(0..20) {
            0..10 => {
                let class = Class::ALL[random.random_range(0..3)];
                let request = Request {
                    class,
                    retry: random.random_bool(0.2),
                    bytes: random.random_range(0..100),
                    ..Request::default()
                };
                self.queue.advance(self.now);
                if self.queue.waiting() == ByClass::default() {
                    self.queue_began = self.now;
                }
                let ticket = self.queue.arrive(self.now, request, self.requests.len());
                self.requests.push((ticket, request, 0));
            }
            10..13 if !self.slots.is_empty() => {
                self.queue.finish(self.now, self.slots.swap_remove(random.random_range(0..self.slots.len())));
            }
            // A client leaves, whether or not it still waits.
            13..15 if !self.requests.is_empty() => {
                let recent = random.random_range(self.requests.len().saturating_sub(8)..self.requests.len());
                if let Some(id) = self.queue.cancel(self.requests[recent].0) {
                    self.requests[id].2 += 1;
                }
            }
            // The upstream crashes.
            15 if random.random_bool(0.3) => {
                for slot in std::mem::take(&mut self.slots) {
                    self.queue.abort(self.now, slot);
                }
            }
            16 => {
                self.queue.set_capacity(random.random_range(1..6), false);
                self.queue.advance(self.now);
            }
            _ => {
                self.now += Duration::from_millis(random.random_range(0..6000));
                self.queue.advance(self.now);
            }
        }
    }

    fn check(&mut self) {
        let policy = self.queue.policy().clone();
        while let Some(event) = self.queue.next_event() {
            self.requests[event.payload].2 += 1;
            if let Verdict::Start(slot) = event.verdict {
                self.slots.push(slot);
                assert!(self.slots.len() <= policy.concurrency);
                assert!(event.waited < policy.deadlines[event.request.class]);
            }
        }
        let open: Vec<Request> = self.requests.iter().filter(|entry| entry.2 == 0).map(|entry| entry.1).collect();
        let total = |counts: ByClass<usize>| counts.interactive + counts.standard + counts.batch;
        assert_eq!(total(self.queue.waiting()), open.len());
        assert_eq!(total(self.queue.running()), self.slots.len());
        let is_in_a_burst = self.now < self.queue_began + policy.burst;
        assert!(open.len() <= policy.max_waiting || is_in_a_burst);
        assert!(open.iter().map(|request| request.bytes).sum::<usize>() <= policy.max_waiting_bytes);
        assert!(open.is_empty() || self.slots.len() >= policy.concurrency, "a slot idles while a request waits");
    }
}

#[test]
fn every_request_ends_exactly_once_and_no_slot_leaks() {
    for seed in 0..300 {
        let mut random = Pcg64::seed_from_u64(seed);
        let mut world = World::new(&mut random);
        for _ in 0..400 {
            world.act(&mut random);
            world.check();
        }
        // A shutdown: nothing more arrives, and what was accepted runs out.
        while let Some(slot) = world.slots.pop() {
            world.queue.finish(world.now, slot);
            world.check();
        }
        assert!(world.requests.iter().all(|entry| entry.2 == 1), "seed {seed}");
        assert_eq!(world.queue.running(), ByClass::default(), "seed {seed}");
    }
}
