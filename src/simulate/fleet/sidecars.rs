//! The sidecar's real queue in front of each replica. A request goes to the replica with the fewest.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{FleetModel, lengths::Length, replicas::Replicas};
use crate::admission::{ByClass, Class, Policy, Queue, Request, Slot, Verdict};

const BYTES_PER_TOKEN: usize = 4;

/// What became of one class's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Admissions {
    pub on_time: u64,
    /// Served after outwaiting the objective.
    pub delayed: u64,
    pub refused: u64,
}

#[derive(Debug)]
pub(super) struct Sidecars {
    policy: Policy,
    mix: ByClass<f64>,
    late_after: Duration,
    random: Pcg64Mcg,
    /// By the replica's index.
    queues: Vec<Queue<Length>>,
    /// By the tag of the running request.
    slots: Vec<Option<Slot>>,
    free_tags: Vec<u32>,
    pub admissions: ByClass<Admissions>,
}

impl Sidecars {
    pub fn new(model: &FleetModel, mix: ByClass<f64>) -> Self {
        Self {
            policy: Policy::new(model.concurrency as usize),
            mix,
            late_after: model.late_after.unsigned_abs(),
            random: Pcg64Mcg::seed_from_u64(model.seed.rotate_left(32) ^ 1),
            queues: Vec::new(),
            slots: Vec::new(),
            free_tags: Vec::new(),
            admissions: ByClass::default(),
        }
    }

    /// As in the sidecar's metrics, batch requests are never late and do not count as waiting.
    pub fn late(&self) -> u64 {
        let ByClass { interactive, standard, .. } = self.admissions;
        interactive.delayed + interactive.refused + standard.delayed + standard.refused
    }

    pub fn waiting(&self) -> usize {
        self.queues.iter().map(Queue::waiting).map(|waiting| waiting.interactive + waiting.standard).sum()
    }

    pub fn interactive_share(&self) -> f64 {
        self.mix.interactive / (self.mix.interactive + self.mix.standard + self.mix.batch)
    }

    pub fn arrive(&mut self, now: f64, length: Length, replicas: &mut Replicas) {
        let class = self.draw_class();
        let Some((index, _)) = replicas.least_loaded() else {
            self.admissions[class].refused += 1;
            return;
        };
        if index >= self.queues.len() {
            self.queues.resize_with(index + 1, || Queue::new(self.policy.clone()));
        }
        let request = Request { class, retry: false, bytes: length.input as usize * BYTES_PER_TOKEN };
        self.queues[index].arrive(Duration::from_secs_f64(now), request, length);
        self.apply_verdicts(index, now, replicas);
    }

    pub fn finished(&mut self, index: usize, now: f64, tag: u32, replicas: &mut Replicas) {
        let slot = self.slots[tag as usize].take().expect("a running request holds a slot");
        self.free_tags.push(tag);
        self.queues[index].finish(Duration::from_secs_f64(now), slot);
        self.apply_verdicts(index, now, replicas);
    }

    pub fn advance(&mut self, now: f64, replicas: &mut Replicas) {
        for index in 0..self.queues.len() {
            self.queues[index].advance(Duration::from_secs_f64(now));
            self.apply_verdicts(index, now, replicas);
        }
    }

    fn draw_class(&mut self) -> Class {
        let ByClass { interactive, standard, batch } = self.mix;
        match self.random.random::<f64>() * (interactive + standard + batch) {
            draw if draw < interactive => Class::Interactive,
            draw if draw < interactive + standard => Class::Standard,
            _ => Class::Batch,
        }
    }

    fn apply_verdicts(&mut self, index: usize, now: f64, replicas: &mut Replicas) {
        while let Some(event) = self.queues[index].next_event() {
            let tally = &mut self.admissions[event.request.class];
            let Verdict::Start(slot) = event.verdict else {
                tally.refused += 1;
                continue;
            };
            *if event.waited > self.late_after { &mut tally.delayed } else { &mut tally.on_time } += 1;
            let tag = self.free_tags.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() as u32 - 1
            });
            self.slots[tag as usize] = Some(slot);
            replicas.start(index, now, event.payload, tag);
        }
        let waiting = self.queues[index].waiting();
        replicas.set_queued(index, waiting.interactive + waiting.standard + waiting.batch);
    }
}
