//! The admission queue as something to await, which also accounts for how each request ends.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};

use super::{metrics::Metrics, rejection::Rejection, shed_log::ShedLog};
use crate::admission::{ByClass, Policy, Queue, Request, Slot, Ticket, Verdict};

type Waiters = Queue<oneshot::Sender<Verdict>>;

pub(super) struct Gate {
    queue: Mutex<Waiters>,
    deadlines: ByClass<Duration>,
    burst: Duration,
    epoch: Instant,
    metrics: Metrics,
    pub shed_log: ShedLog,
}

impl Gate {
    pub fn new(policy: Policy) -> Self {
        Self {
            deadlines: policy.deadlines,
            burst: policy.burst,
            queue: Mutex::new(Queue::new(policy)),
            epoch: Instant::now(),
            metrics: Metrics::new(),
            shed_log: ShedLog::default(),
        }
    }

    pub fn count_arrival(&self, request: Request) -> Arrival<'_> {
        self.metrics.arrived(request);
        Arrival { gate: self, uploading: Some(request) }
    }

    pub fn count_rejection(&self, request: Request, rejection: &Rejection) {
        self.metrics.rejected(request, rejection);
        self.shed_log.record(request.class, rejection);
    }

    /// Waits for a slot. Dropping the future gives up the place in the queue.
    pub async fn admit(self: &Arc<Self>, request: Request) -> Result<Permit, Rejection> {
        let (sender, verdict) = oneshot::channel();
        let (ticket, arrived) = self.update(|queue, now| (queue.arrive(now, request, sender), now));
        let mut place = Place { gate: self, request, arrived, ticket: Some(ticket), verdict };
        let verdict = loop {
            // Below capacity the verdict is already there, and no timer is needed.
            if let Ok(verdict) = place.verdict.try_recv() {
                break verdict;
            }
            // A request may be refused when a burst is over, and at its deadline.
            let (waited, deadline) = (self.epoch.elapsed().saturating_sub(arrived), self.deadlines[request.class]);
            let next_check = if waited < self.burst { self.burst.min(deadline) } else { deadline };
            match timeout(next_check.saturating_sub(waited), &mut place.verdict).await {
                Ok(verdict) => break verdict.expect("the queue drops a sender only when its place is given up"),
                Err(_) => self.update(Queue::advance),
            }
        };
        place.ticket = None;
        match verdict {
            Verdict::Start(slot) => Ok(Permit { gate: Arc::clone(self), request, slot: Some(slot) }),
            Verdict::Refuse(refusal) => Err(Rejection::Refused(refusal)),
        }
    }

    pub fn set_concurrency(&self, concurrency: usize) {
        self.update(|queue, now| queue.set_concurrency(now, concurrency));
    }

    pub fn encode_metrics(&self) -> String {
        self.update(|queue, now| self.metrics.read_gauges(queue, now));
        self.metrics.encode()
    }

    /// Verdicts are delivered under the lock, so a request that is no longer in the queue always
    /// finds its own in its channel.
    fn update<T>(&self, change: impl FnOnce(&mut Waiters, Duration) -> T) -> T {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut queue, self.epoch.elapsed());
        while let Some(event) = queue.next_event() {
            if matches!(event.verdict, Verdict::Start(_)) {
                self.metrics.waited(event.request, event.waited);
            }
            event.payload.send(event.verdict).expect("a place leaves the queue before it drops its receiver");
        }
        result
    }
}

/// A request whose body is being read. If it is dropped meanwhile, the client has left.
pub(super) struct Arrival<'a> {
    gate: &'a Gate,
    uploading: Option<Request>,
}

impl Arrival<'_> {
    /// It was counted as one, and turns out to be so many `sequences`.
    pub fn upload_is_over(mut self, sequences: usize) {
        if let Some(request) = self.uploading.take().filter(|_| sequences > 1) {
            self.gate.metrics.arrived(Request { sequences: sequences - 1, ..request });
        }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.uploading {
            self.gate.count_rejection(request, &Rejection::BodyBroken);
        }
    }
}

/// A request that has not yet seen its verdict.
struct Place<'a> {
    gate: &'a Arc<Gate>,
    request: Request,
    arrived: Duration,
    ticket: Option<Ticket>,
    verdict: oneshot::Receiver<Verdict>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let (gate, request) = (self.gate, self.request);
        if let Some(left) = gate.update(|queue, now| queue.cancel(ticket).map(|_| now)) {
            gate.metrics.waited(request, left.saturating_sub(self.arrived));
            gate.metrics.abandoned_waiting(request);
            return;
        }
        // The verdict came just as the client left.
        match self.verdict.try_recv() {
            Ok(Verdict::Start(slot)) => drop(Permit { gate: Arc::clone(gate), request, slot: Some(slot) }),
            Ok(Verdict::Refuse(refusal)) => gate.count_rejection(request, &Rejection::Refused(refusal)),
            Err(_) => {}
        }
    }
}

/// How a response that arrived whole turned out.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Served,
    /// Errors are quick, and as service times they would overstate what the replica can do.
    ErrorStatus,
}

/// A slot. If it is dropped without an end, the client has left.
pub(super) struct Permit {
    gate: Arc<Gate>,
    request: Request,
    slot: Option<Slot>,
}

impl Permit {
    pub fn end(mut self, outcome: Outcome) {
        match outcome {
            Outcome::Served => {
                if let Some(held) = self.release(Queue::finish) {
                    self.gate.metrics.served(self.request, held);
                }
            }
            Outcome::ErrorStatus => {
                self.release(Queue::abort);
                self.gate.metrics.error_status(self.request);
            }
        }
    }

    pub fn end_with_failure(mut self, rejection: &Rejection) {
        self.release(Queue::abort);
        self.gate.count_rejection(self.request, rejection);
    }

    fn release<T>(&mut self, give_back: fn(&mut Waiters, Duration, Slot) -> T) -> Option<T> {
        let slot = self.slot.take()?;
        Some(self.gate.update(|queue, now| give_back(queue, now, slot)))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.release(Queue::abort).is_some() {
            self.gate.metrics.abandoned_running(self.request);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_slot_granted_just_as_its_client_leaves_goes_to_the_next() {
        let gate = Arc::new(Gate::new(Policy::new(1)));
        let running = gate.admit(Request::default()).await.unwrap();
        let (mut leaving, mut next) = (gate.admit(Request::default()).boxed(), gate.admit(Request::default()).boxed());
        assert!(poll!(&mut leaving).is_pending() && poll!(&mut next).is_pending());
        running.end(Outcome::Served);
        assert!(poll!(&mut next).is_pending());
        drop(leaving);
        assert!(matches!(next.now_or_never(), Some(Ok(_))));
    }
}
