//! One ready pod: an engine, perhaps behind the sidecar, and what scraping it gives.

use std::collections::VecDeque;

use super::{
    Admissions, Engine, SCRAPES_IN_WINDOW, Totals,
    batcher::{Batcher, Counters},
    clients::{Expectations, Request},
    gateway::Pass,
    sidecar::Sidecar,
};
use crate::{
    admission::{ByClass, Class},
    measure::ReplicaReading,
};

#[derive(Clone, Copy, Debug)]
struct Sample {
    second: u32,
    counters: Counters,
    running: usize,
}

#[derive(Debug)]
pub(super) struct Replica {
    /// Unique in its pool.
    pub id: u64,
    /// The second at which its node goes, once the cloud has given notice.
    pub ends_at: Option<u32>,
    pub batcher: Batcher,
    sidecar: Option<Box<Sidecar>>,
    /// Oldest first, spanning at most the window.
    samples: VecDeque<Sample>,
}

impl Replica {
    pub fn new(id: u64, engine: &Engine, expectations: Expectations, has_sidecar: bool) -> Self {
        let sidecar = has_sidecar.then(|| Box::new(Sidecar::new(engine.max_requests, expectations.bounds.queue_wait)));
        Self { id, ends_at: None, batcher: Batcher::new(expectations), sidecar, samples: VecDeque::new() }
    }

    pub fn running(&self) -> usize {
        self.batcher.running()
    }

    pub fn waiting(&self) -> usize {
        self.batcher.waiting() + self.sidecar.as_ref().map_or(0, |sidecar| sidecar.waiting())
    }

    /// The open requests that a balancer would count.
    pub fn in_flight(&self) -> usize {
        self.running() + self.batcher.waiting() + self.sidecar.as_ref().map_or(0, |sidecar| sidecar.queued)
    }

    pub fn totals(&self) -> Totals {
        self.batcher.totals
    }

    pub fn admissions(&self) -> ByClass<Admissions> {
        self.sidecar.as_ref().map(|sidecar| sidecar.admissions).unwrap_or_default()
    }

    pub fn arrive(&mut self, request: Request, class: Class, engine: &Engine) {
        let now = request.arrived;
        self.run_until(now, engine);
        self.batcher.totals.arrived += 1;
        match &mut self.sidecar {
            Some(sidecar) => sidecar.arrive(request, class, &mut self.batcher),
            None => self.batcher.enqueue(request),
        }
        self.batcher.wake(now, engine);
    }

    /// For a request that a gateway has counted, and sends on `now`.
    pub fn take(&mut self, request: Request, now: f64, engine: &Engine) {
        self.batcher.enqueue(request);
        self.batcher.wake(now, engine);
    }

    #[inline]
    pub fn run_until(&mut self, time: f64, engine: &Engine) {
        while self.batcher.due() <= time {
            self.next_run(engine);
        }
    }

    pub fn drop_all(&mut self) -> Vec<Pass> {
        if let Some(sidecar) = &mut self.sidecar {
            sidecar.drop_all(&mut self.batcher);
        }
        self.batcher.drop_all()
    }

    /// Rates over the last few scrapes. As in Prometheus, the first scrape gives none.
    pub fn scrape(&mut self, second: u32, engine: &Engine) -> Option<ReplicaReading> {
        let newest = Sample { second, counters: self.batcher.counters, running: self.running() };
        if self.samples.len() > SCRAPES_IN_WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(newest);
        let oldest = self.samples[0];
        if oldest.second == second {
            return None;
        }
        let (new, old) = (newest.counters, oldest.counters);
        let seconds = f64::from(second - oldest.second);
        let mean = |total: f64, count: f64| (count > 0.0).then(|| total / count);
        let running: usize = self.samples.iter().skip(1).map(|sample| sample.running).sum();
        let completed = new.completed - old.completed;
        let first_tokens = new.first_tokens - old.first_tokens;
        let later_tokens = new.later_tokens - old.later_tokens;
        Some(ReplicaReading {
            waiting: Some(self.waiting() as f64),
            running: mean(running as f64, (self.samples.len() - 1) as f64),
            cache_usage: self.batcher.cache_usage(engine),
            completed_per_second: Some(completed / seconds),
            input_tokens_per_second: Some((new.input_tokens - old.input_tokens) / seconds),
            output_tokens_per_second: Some((first_tokens + later_tokens) / seconds),
            service_seconds: mean(new.service_seconds - old.service_seconds, completed),
            first_token_seconds: mean(new.first_token_seconds - old.first_token_seconds, first_tokens),
            inter_token_seconds: mean(new.later_token_seconds - old.later_token_seconds, later_tokens),
        })
    }

    fn next_run(&mut self, engine: &Engine) {
        let now = self.batcher.due();
        self.batcher.end_run();
        if let Some(sidecar) = &mut self.sidecar {
            sidecar.advance(now, &mut self.batcher);
        }
        self.batcher.begin_run(now, engine);
    }
}
