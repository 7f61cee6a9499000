//! The replicas that are serving: which has the least to do, and which finishes a request next.

use super::{
    engine::{Engine, Pace},
    lengths::Length,
    loads::Loads,
    tournament::Tournament,
};
use crate::measure::ReplicaReading;

#[derive(Clone, Debug)]
struct Replica {
    engine: Engine,
    /// Waiting in a queue of its own.
    queued: usize,
    accepting: bool,
}

/// A replica keeps its index while it lives, and a later one may reuse it.
#[derive(Clone, Debug)]
pub(super) struct Replicas {
    all: Vec<Replica>,
    /// Oldest first.
    ready: Vec<usize>,
    draining: Vec<usize>,
    gone: Vec<usize>,
    by_load: Loads,
    by_next_finish: Tournament,
    running: usize,
}

impl Replicas {
    pub fn new() -> Self {
        Self {
            all: Vec::new(),
            ready: Vec::new(),
            draining: Vec::new(),
            gone: Vec::new(),
            by_load: Loads::default(),
            by_next_finish: Tournament::new(),
            running: 0,
        }
    }

    pub fn ready(&self) -> u32 {
        self.ready.len() as u32
    }

    pub fn draining(&self) -> u32 {
        self.draining.len() as u32
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn add(&mut self, now: f64, pace: Pace) {
        let replica = Replica { engine: Engine::new(pace, now), queued: 0, accepting: true };
        let index = self.gone.pop().unwrap_or(self.all.len());
        match self.all.get_mut(index) {
            Some(vacant) => *vacant = replica,
            None => self.all.push(replica),
        }
        self.ready.push(index);
        self.rank(index);
    }

    /// The newest replica takes no more requests, and leaves once it has finished those it has.
    pub fn retire_newest(&mut self) {
        if let Some(index) = self.ready.pop() {
            self.all[index].accepting = false;
            self.draining.push(index);
            self.rank(index);
        }
    }

    pub fn release_drained(&mut self) {
        let idle = |index: &mut usize| self.all[*index].engine.running() + self.all[*index].queued == 0;
        self.gone.extend(self.draining.extract_if(.., idle));
    }

    /// The ready replica with the fewest requests, and how many it has.
    #[inline]
    pub fn least_loaded(&self) -> Option<(usize, usize)> {
        self.by_load.least()
    }

    #[inline]
    pub fn next_finish(&self) -> Option<(usize, f64)> {
        self.by_next_finish.least().map(|(index, bits)| (index, f64::from_bits(bits)))
    }

    #[inline]
    pub fn start(&mut self, index: usize, now: f64, length: Length, tag: u32) {
        self.all[index].engine.start(now, length, tag);
        self.running += 1;
        self.rank(index);
    }

    #[inline]
    pub fn finish(&mut self, index: usize, now: f64) -> u32 {
        let tag = self.all[index].engine.finish(now).expect("only a running request is due");
        self.running -= 1;
        self.rank(index);
        tag
    }

    pub fn set_queued(&mut self, index: usize, queued: usize) {
        if std::mem::replace(&mut self.all[index].queued, queued) != queued {
            self.rank(index);
        }
    }

    /// `shared` requests wait in front of the whole fleet, and are reported in equal parts.
    pub fn scrape(&mut self, now: f64, shared: usize) -> Vec<ReplicaReading> {
        let part = shared as f64 / self.ready.len() as f64;
        let scrape = |index: &usize| {
            let replica = &mut self.all[*index];
            replica.engine.scrape(now, part + replica.queued as f64)
        };
        self.ready.iter().map(scrape).collect()
    }

    #[inline]
    fn rank(&mut self, index: usize) {
        let Replica { engine, queued, accepting } = &self.all[index];
        self.by_load.set(index, accepting.then_some(engine.running() + queued));
        // The bits of a time that is not negative order as the time does.
        self.by_next_finish.set(index, engine.next_finish().map(f64::to_bits));
    }
}
