//! The queue and the replicas behind it, as one. The sidecar has one replica, and the gateway any number.

use std::{collections::VecDeque, time::Duration};

use super::{
    EngineQueue, Event, Loan, Policy, Queue, ReplicaCounts, ReplicaId, Request, Routing, Slot, Ticket, Verdict,
    routing::{Router, State},
};

/// A slot on one replica.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "a seat stays taken until it is given back"]
pub struct Seat {
    pub replica: ReplicaId,
    slot: Slot,
    sequences: usize,
    bytes: usize,
}

impl Seat {
    /// When it was given.
    pub fn since(&self) -> Duration {
        self.slot.since
    }
}

/// After any call that changes it, take its verdicts with [`Self::next_event`] and its recalls with [`Self::next_recall`].
#[derive(Debug)]
pub struct Dispatcher<T> {
    /// Each payload with its request's affinity.
    queue: Queue<(T, Vec<u64>)>,
    router: Router,
    events: VecDeque<Event<T, Seat>>,
    recalled: Vec<Loan>,
}

impl<T> Dispatcher<T> {
    /// With no replica yet.
    pub fn new(policy: Policy, routing: Routing) -> Self {
        let mut queue = Queue::new(policy);
        queue.set_capacity(0, true);
        Self { queue, router: Router::new(routing), events: VecDeque::new(), recalled: Vec::new() }
    }

    /// `affinity` stands for the request's session or prefixes, the strongest last.
    pub fn arrive(&mut self, now: Duration, request: Request, affinity: Vec<u64>, payload: T) -> Ticket {
        self.change(now, |queue| queue.arrive(now, request, (payload, affinity)))
    }

    /// Withdraws a waiting request. `None` means that it already has its verdict.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<T> {
        self.queue.cancel(ticket).map(|(payload, _)| payload)
    }

    /// As [`Queue::finish`].
    pub fn finish(&mut self, now: Duration, seat: Seat) -> Duration {
        self.router.release(seat.replica, seat.sequences, seat.bytes);
        self.change(now, |queue| queue.finish(now, seat.slot))
    }

    /// As [`Queue::abort`].
    pub fn abort(&mut self, now: Duration, seat: Seat) {
        self.router.release(seat.replica, seat.sequences, seat.bytes);
        self.change(now, |queue| queue.abort(now, seat.slot));
    }

    /// Applies deadlines, promotions and ramps.
    pub fn advance(&mut self, now: Duration) {
        self.change(now, |queue| queue.advance(now));
    }

    /// Adds a replica, or takes back one that was set aside.
    pub fn serve_on(&mut self, now: Duration, replica: ReplicaId) {
        self.set_state(now, replica, State::Serving);
    }

    pub fn set_aside(&mut self, now: Duration, replica: ReplicaId) {
        self.set_state(now, replica, State::SetAside);
    }

    /// Its requests run to their ends, and it gets no more.
    pub fn retire(&mut self, now: Duration, replica: ReplicaId) {
        self.set_state(now, replica, State::Leaving);
    }

    pub fn set_room(&mut self, now: Duration, replica: ReplicaId, slots: usize) {
        self.router.set_room(replica, slots);
        self.advance(now);
    }

    /// Takes what a replica's engine says of itself, where its room is to be found.
    pub fn look(&mut self, now: Duration, replica: ReplicaId, engine: EngineQueue) {
        self.router.look(now, replica, engine);
        self.advance(now);
    }

    pub fn is_busy(&self, replica: ReplicaId) -> bool {
        self.router.is_busy(replica)
    }

    /// A slot for stored work, if live requests leave one.
    pub fn lend(&mut self) -> Option<Loan> {
        self.queue.is_empty().then(|| self.router.lend()).flatten()
    }

    pub fn repay(&mut self, loan: Loan) {
        self.router.repay(loan);
    }

    pub fn next_event(&mut self) -> Option<Event<T, Seat>> {
        self.events.pop_front()
    }

    /// A loan whose slot a live request has taken. Its work must stop.
    pub fn next_recall(&mut self) -> Option<Loan> {
        self.recalled.pop()
    }

    pub fn queue(&self) -> &Queue<(T, Vec<u64>)> {
        &self.queue
    }

    pub fn replicas(&self) -> ReplicaCounts {
        self.router.counts()
    }

    fn set_state(&mut self, now: Duration, replica: ReplicaId, state: State) {
        self.router.set_state(now, replica, state);
        self.advance(now);
    }

    /// The queue starts only as many as the replicas have slots for, and each is placed before anything else changes.
    fn change<R>(&mut self, now: Duration, change: impl FnOnce(&mut Queue<(T, Vec<u64>)>) -> R) -> R {
        self.queue.set_capacity(self.router.slots(now), self.router.has_no_replica());
        let result = change(&mut self.queue);
        // A call of many prompts may overfill its replica, which leaves more on the others than the queue had counted.
        while self.place_starters() {
            self.queue.set_capacity(self.router.slots(now), false);
            self.queue.advance(now);
        }
        result
    }

    /// Whether any was a call of many prompts.
    fn place_starters(&mut self) -> bool {
        let mut may_have_overfilled = false;
        while let Some(Event { payload: (payload, affinity), request, waited, verdict }) = self.queue.next_event() {
            let verdict = match verdict {
                Verdict::Refuse(refusal) => Verdict::Refuse(refusal),
                Verdict::Start(slot) => {
                    may_have_overfilled |= request.sequences > 1;
                    let replica = self.router.place(request, &affinity, &mut self.recalled);
                    Verdict::Start(Seat { replica, slot, sequences: request.sequences, bytes: request.bytes })
                }
            };
            self.events.push_back(Event { payload, request, waited, verdict });
        }
        may_have_overfilled
    }
}
