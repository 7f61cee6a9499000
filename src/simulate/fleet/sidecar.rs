//! The sidecar's real queue, in front of one engine.

use std::time::Duration;

use super::{batcher::Batcher, clients::Request};
use crate::admission::{self, ByClass, Class, Policy, Queue, Verdict};

const BYTES_PER_TOKEN: usize = 4;

/// What became of one class's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Admissions {
    pub on_time: u64,
    /// Served after outwaiting the objective.
    pub delayed: u64,
    pub refused: u64,
}

pub(super) fn sum_admissions(parts: impl Iterator<Item = ByClass<Admissions>>) -> ByClass<Admissions> {
    let mut sum = ByClass::<Admissions>::default();
    for part in parts {
        for class in Class::ALL {
            sum[class].on_time += part[class].on_time;
            sum[class].delayed += part[class].delayed;
            sum[class].refused += part[class].refused;
        }
    }
    sum
}

#[derive(Debug)]
pub(super) struct Sidecar {
    queue: Queue<Request>,
    longest_wait: Duration,
    /// Of every class.
    pub queued: usize,
    pub admissions: ByClass<Admissions>,
}

impl Sidecar {
    pub fn new(concurrency: u32, longest_wait_seconds: f64) -> Self {
        Self {
            queue: Queue::new(Policy::new(concurrency as usize)),
            longest_wait: Duration::from_secs_f64(longest_wait_seconds),
            queued: 0,
            admissions: ByClass::default(),
        }
    }

    /// As in the sidecar's metrics, batch requests do not count as waiting.
    pub fn waiting(&self) -> usize {
        let waiting = self.queue.waiting();
        waiting.interactive + waiting.standard
    }

    pub fn arrive(&mut self, request: Request, class: Class, batcher: &mut Batcher) {
        let bytes = request.length.input as usize * BYTES_PER_TOKEN;
        let now = Duration::from_secs_f64(request.arrived);
        self.queued += 1;
        self.queue.arrive(now, admission::Request { class, bytes, ..admission::Request::default() }, request);
        self.apply_verdicts(batcher);
    }

    /// Takes back the slots that the engine has freed, and applies the deadlines.
    pub fn advance(&mut self, now: f64, batcher: &mut Batcher) {
        let now = Duration::from_secs_f64(now);
        for slot in batcher.freed.drain(..) {
            self.queue.finish(now, slot);
        }
        self.queue.advance(now);
        self.apply_verdicts(batcher);
    }

    /// Its node is gone, so every request that waits here runs into its deadline.
    pub fn drop_all(&mut self, batcher: &mut Batcher) {
        self.queue.advance(Duration::MAX);
        self.apply_verdicts(batcher);
    }

    fn apply_verdicts(&mut self, batcher: &mut Batcher) {
        while let Some(event) = self.queue.next_event() {
            self.queued -= 1;
            let tally = &mut self.admissions[event.request.class];
            let Verdict::Start(slot) = event.verdict else {
                tally.refused += 1;
                batcher.count_lost(&event.payload);
                continue;
            };
            if event.waited > self.longest_wait {
                tally.delayed += 1;
            } else {
                tally.on_time += 1;
            }
            batcher.enqueue(Request { slot: Some(Box::new(slot)), ..event.payload });
        }
    }
}
