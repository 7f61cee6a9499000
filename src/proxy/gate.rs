//! The dispatcher as something to await, which also accounts for how each request ends.

use std::{
    collections::BTreeMap,
    fmt::Display,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use prometheus_client::registry::Registry;
use tokio::{sync::oneshot, time::timeout};

use super::{Health, Upstream, metrics::Metrics, rejection::Rejection, shed_log::ShedLog, upstreams::Upstreams};
use crate::admission::{
    Dispatcher, EngineQueue, Loan, Policy, ReplicaCounts, ReplicaId, Request, Routing, Seat, Ticket, Verdict,
};

type Granted = (Seat, Arc<Upstream>);

struct State {
    dispatcher: Dispatcher<oneshot::Sender<Verdict<Granted>>>,
    upstreams: Upstreams,
    /// Dropping a sender recalls its loan.
    loans: BTreeMap<Loan, oneshot::Sender<()>>,
}

pub struct Gate {
    state: Mutex<State>,
    /// Without others to turn to, a replica's faults go straight to the client.
    sets_aside: bool,
    burst: Duration,
    epoch: Instant,
    metrics: Metrics,
    pub(super) shed_log: ShedLog,
}

impl Gate {
    pub fn for_one_replica(policy: Policy, upstream: Arc<Upstream>) -> Self {
        let routing = Routing { room: Some(policy.concurrency), ..Routing::default() };
        let gate = Self::new(policy, routing, Metrics::new("foresail_sidecar"), false);
        gate.add(upstream);
        gate
    }

    pub fn for_a_fleet(policy: Policy, routing: Routing) -> Self {
        Self::new(policy, routing, Metrics::new("foresail_gateway"), true)
    }

    fn new(policy: Policy, routing: Routing, metrics: Metrics, sets_aside: bool) -> Self {
        let (burst, dispatcher) = (policy.burst, Dispatcher::new(policy, routing));
        let state = Mutex::new(State { dispatcher, upstreams: Upstreams::default(), loans: BTreeMap::new() });
        Self { state, sets_aside, burst, epoch: Instant::now(), metrics, shed_log: ShedLog::default() }
    }

    pub fn count_arrival(&self, request: Request) -> Arrival<'_> {
        self.metrics.arrived(request);
        Arrival { gate: self, uploading: Some(request) }
    }

    pub(super) fn count_rejection(&self, request: Request, rejection: &Rejection) {
        self.metrics.rejected(request, rejection);
        self.shed_log.record(request.class, rejection);
    }

    /// Waits for a slot. Dropping the future gives up the place in the queue.
    pub async fn admit(self: &Arc<Self>, request: Request, affinity: Vec<u64>) -> Result<Permit, Rejection> {
        self.queue(request, affinity, None).await
    }

    /// `first_arrived` is given for a request that has queued before.
    async fn queue(
        self: &Arc<Self>,
        request: Request,
        affinity: Vec<u64>,
        first_arrived: Option<Duration>,
    ) -> Result<Permit, Rejection> {
        let (sender, verdict) = oneshot::channel();
        let (ticket, arrived, deadline) = self.update(|state, now| {
            let ticket = state.dispatcher.arrive(now, request, affinity, sender);
            (ticket, now, state.dispatcher.queue().longest_wait(request))
        });
        let first_arrived = first_arrived.unwrap_or(arrived);
        let mut place = Place { gate: self, request, arrived: first_arrived, ticket: Some(ticket), verdict };
        let verdict = loop {
            // Below capacity the verdict is already there, and no timer is needed.
            if let Ok(verdict) = place.verdict.try_recv() {
                break verdict;
            }
            // A request may be refused when a burst is over, and at its deadline.
            let waited = self.epoch.elapsed().saturating_sub(arrived);
            let next_check = if waited < self.burst { self.burst.min(deadline) } else { deadline };
            match timeout(next_check.saturating_sub(waited), &mut place.verdict).await {
                Ok(verdict) => break verdict.expect("the queue drops a sender only when its place is given up"),
                Err(_) => self.advance(),
            }
        };
        place.ticket = None;
        place.take(verdict)
    }

    /// Applies deadlines and ramps.
    pub fn advance(&self) {
        self.update(|state, now| state.dispatcher.advance(now));
    }

    pub fn add(&self, upstream: Arc<Upstream>) {
        self.update(|state, now| {
            state.dispatcher.serve_on(now, upstream.id);
            state.upstreams.add(upstream);
        });
    }

    /// Its requests run to their ends.
    pub fn retire(&self, id: ReplicaId) {
        self.update(|state, now| {
            state.dispatcher.retire(now, id);
            state.upstreams.remove(id);
        });
    }

    /// For a replica that cannot be reached. Returns whether requests may now go to another.
    pub fn set_aside(&self, id: ReplicaId, cause: &impl Display) -> bool {
        if self.sets_aside {
            self.update(|state, now| state.set_aside(now, id, Duration::ZERO, cause));
        }
        self.sets_aside
    }

    pub fn take_back(&self, id: ReplicaId) {
        self.update(|state, now| {
            if state.upstreams.take_back(id) {
                state.dispatcher.serve_on(now, id);
            }
        });
    }

    pub fn set_room(&self, id: ReplicaId, slots: usize) {
        self.update(|state, now| state.dispatcher.set_room(now, id, slots));
    }

    pub fn look(&self, id: ReplicaId, engine: EngineQueue) {
        self.update(|state, now| state.dispatcher.look(now, id, engine));
    }

    pub fn is_busy(&self, id: ReplicaId) -> bool {
        self.update(|state, _| state.dispatcher.is_busy(id))
    }

    pub fn upstreams(&self) -> Vec<(Arc<Upstream>, Health)> {
        self.update(|state, now| state.upstreams.all(now))
    }

    pub(super) fn any_upstream(&self) -> Option<Arc<Upstream>> {
        self.update(|state, _| state.upstreams.any())
    }

    pub fn replicas(&self) -> ReplicaCounts {
        self.update(|state, _| state.dispatcher.replicas())
    }

    pub fn has_queue(&self) -> bool {
        self.update(|state, _| !state.dispatcher.queue().is_empty())
    }

    /// A slot for stored work, if live requests leave one.
    pub fn lend(self: &Arc<Self>) -> Option<Spare> {
        self.update(|state, _| {
            let (loan, (sender, recalled)) = (state.dispatcher.lend()?, oneshot::channel());
            state.loans.insert(loan, sender);
            Some(Spare { gate: Arc::clone(self), loan, upstream: state.upstreams.get(loan.replica), recalled })
        })
    }

    pub(super) fn encode_metrics(&self, more: Option<&Registry>) -> String {
        self.update(|state, now| self.metrics.read_gauges(state.dispatcher.queue(), now));
        self.metrics.encode(more)
    }

    /// Verdicts are delivered under the lock, so a request that is no longer in the queue always
    /// finds its own in its channel.
    fn update<T>(&self, change: impl FnOnce(&mut State, Duration) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state, self.epoch.elapsed());
        while let Some(event) = state.dispatcher.next_event() {
            let verdict = match event.verdict {
                Verdict::Refuse(refusal) => Verdict::Refuse(refusal),
                Verdict::Start(seat) => {
                    let upstream = state.upstreams.get(seat.replica);
                    Verdict::Start((seat, upstream))
                }
            };
            assert!(event.payload.send(verdict).is_ok(), "a place leaves the queue before it drops its receiver");
        }
        while let Some(loan) = state.dispatcher.next_recall() {
            state.loans.remove(&loan);
        }
        result
    }
}

impl State {
    fn set_aside(&mut self, now: Duration, id: ReplicaId, at_least: Duration, cause: &impl Display) {
        if let Some(upstream) = self.upstreams.set_aside(id, now + at_least) {
            tracing::warn!(replica = %upstream.url, %cause, "set aside");
            self.dispatcher.set_aside(now, id);
        }
    }

    fn record(&mut self, now: Duration, id: ReplicaId, has_failed: bool) {
        if let Some(at_least) = self.upstreams.record(id, has_failed) {
            self.set_aside(now, id, at_least, &"its requests fail");
        }
    }
}

/// A slot that stored work has until a live request needs it.
pub struct Spare {
    gate: Arc<Gate>,
    loan: Loan,
    pub upstream: Arc<Upstream>,
    recalled: oneshot::Receiver<()>,
}

impl Spare {
    pub async fn recalled(&mut self) {
        let _sender_dropped = (&mut self.recalled).await;
    }

    pub fn record(&self, has_failed: bool) {
        self.gate.update(|state, now| state.record(now, self.loan.replica, has_failed));
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.gate.update(|state, _| {
            state.loans.remove(&self.loan);
            state.dispatcher.repay(self.loan);
        });
    }
}

/// A request whose body is being read. If it is dropped meanwhile, the client has left.
pub struct Arrival<'a> {
    gate: &'a Gate,
    uploading: Option<Request>,
}

impl Arrival<'_> {
    pub fn upload_is_over(mut self) {
        self.uploading = None;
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
    verdict: oneshot::Receiver<Verdict<Granted>>,
}

impl Place<'_> {
    fn take(&self, verdict: Verdict<Granted>) -> Result<Permit, Rejection> {
        let Self { gate, request, arrived, .. } = *self;
        match verdict {
            Verdict::Start((seat, upstream)) => {
                let waited = Some(seat.since().saturating_sub(arrived));
                Ok(Permit { gate: Arc::clone(gate), request, arrived, waited, seat: Some(seat), upstream })
            }
            Verdict::Refuse(refusal) => {
                gate.count_rejection(request, &Rejection::Refused(refusal));
                Err(Rejection::Refused(refusal))
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let (gate, request) = (self.gate, self.request);
        if let Some(left) = gate.update(|state, now| state.dispatcher.cancel(ticket).map(|_| now)) {
            gate.metrics.waited(request, left.saturating_sub(self.arrived));
            gate.metrics.abandoned_waiting(request);
        } else if let Ok(verdict) = self.verdict.try_recv() {
            // It came just as the client left.
            drop(self.take(verdict));
        }
    }
}

/// How a response that arrived whole turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Served,
    /// Errors are quick, and as service times they would overstate what the replica can do.
    ErrorStatus,
    ServerErrorStatus,
}

/// A slot. If it is dropped without an end, the client has left.
pub struct Permit {
    gate: Arc<Gate>,
    request: Request,
    arrived: Duration,
    /// Until it is counted. A request that has to go elsewhere waits again, and is counted once.
    waited: Option<Duration>,
    seat: Option<Seat>,
    pub(super) upstream: Arc<Upstream>,
}

impl Permit {
    /// To be called once the request has reached its replica.
    pub(super) fn count_wait(&mut self) {
        if let Some(waited) = self.waited.take() {
            self.gate.metrics.waited(self.request, waited);
        }
    }

    pub(super) fn end(mut self, outcome: Outcome) {
        match self.release(outcome) {
            Some(held) => self.gate.metrics.served(self.request, held),
            None => self.gate.metrics.error_status(self.request),
        }
    }

    pub(super) fn end_with_failure(mut self, rejection: &Rejection) {
        self.release(Outcome::ServerErrorStatus);
        self.gate.count_rejection(self.request, rejection);
    }

    /// For a request of which nothing was sent, once its replica is set aside.
    pub(super) async fn try_elsewhere(mut self) -> Result<Self, Rejection> {
        self.waited = None;
        self.release(Outcome::ServerErrorStatus);
        self.gate.queue(self.request, Vec::new(), Some(self.arrived)).await
    }

    /// How long a request that was served held the slot.
    fn release(&mut self, outcome: Outcome) -> Option<Duration> {
        self.count_wait();
        let seat = self.seat.take()?;
        self.gate.update(|state, now| {
            // First, so that the slot does not go to another request on a failing replica.
            state.record(now, seat.replica, outcome == Outcome::ServerErrorStatus);
            if outcome == Outcome::Served {
                return Some(state.dispatcher.finish(now, seat));
            }
            state.dispatcher.abort(now, seat);
            None
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(seat) = self.seat.take() {
            self.count_wait();
            self.gate.update(|state, now| state.dispatcher.abort(now, seat));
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
        let upstream = Upstream::new(ReplicaId(0), "http://127.0.0.1:1".parse().unwrap(), Duration::MAX);
        let gate = Arc::new(Gate::for_one_replica(Policy::new(1), Arc::new(upstream)));
        let admit = || gate.admit(Request::default(), Vec::new());
        let running = admit().await.unwrap();
        let (mut leaving, mut next) = (admit().boxed(), admit().boxed());
        assert!(poll!(&mut leaving).is_pending() && poll!(&mut next).is_pending());
        running.end(Outcome::Served);
        assert!(poll!(&mut next).is_pending());
        drop(leaving);
        assert!(matches!(next.now_or_never(), Some(Ok(_))));
    }
}
