//! The queue itself.
//!
//! A request's *class* is what its caller declared, and sets its deadline and its share of the slots.
//! Its *rank* says who goes first: the class, lowered for a retry or an empty bucket, and raised by age.
//! Within a rank, tenants take *turns*, and one tenant's requests keep their order.

use std::{cmp::Reverse, collections::VecDeque, time::Duration};

use super::{
    ByClass, Class, Policy, Reason, Refusal, Request,
    pace::{Bucket, Pace},
};

/// The most that wait in a burst. It keeps the queue short enough to be scanned.
const MOST_IN_A_BURST: usize = 4096;

/// A request's place, with which to [`Queue::cancel`] it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

/// The right to run. It cannot be copied, so it is given back at most once.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "a slot stays taken until it is given back"]
pub struct Slot {
    class: Class,
    long: bool,
    sequences: usize,
    pub(super) since: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict<S = Slot> {
    Start(S),
    Refuse(Refusal),
}

/// Every request that arrives and is not cancelled gets exactly one.
#[derive(Debug)]
pub struct Event<T, S = Slot> {
    pub payload: T,
    pub request: Request,
    pub waited: Duration,
    pub verdict: Verdict<S>,
}

#[derive(Debug)]
struct Waiter<T> {
    ticket: Ticket,
    payload: T,
    request: Request,
    rank: Class,
    /// The lowest of a rank goes first.
    turn: u64,
    arrived: Duration,
    longest_wait: Duration,
}

impl<T> Waiter<T> {
    fn waited(&self, now: Duration) -> Duration {
        now.saturating_sub(self.arrived)
    }

    /// The lowest is the last in line.
    fn standing(&self) -> (Class, Reverse<u64>) {
        (self.rank, Reverse(self.turn))
    }
}

/// After any call that changes it, take its verdicts with [`Queue::next_event`].
#[derive(Debug)]
pub struct Queue<T> {
    policy: Policy,
    /// In order of arrival, and empty whenever a slot is free.
    waiters: VecDeque<Waiter<T>>,
    /// No waiter reaches its deadline or a promotion before this, so most calls need not look at them.
    next_due: Duration,
    /// The turn of the last to start, at each rank.
    turns: ByClass<u64>,
    is_holding: bool,
    waiting_bytes: usize,
    /// Set while the queue is so new that it may be a clump of quick requests, and no overload.
    burst_until: Option<Duration>,
    running: ByClass<usize>,
    running_long: usize,
    /// Positive when batch has had less than its weight.
    batch_credit: i64,
    bucket: Option<Bucket>,
    pace: Pace,
    tickets: u64,
    events: VecDeque<Event<T>>,
}

impl<T> Queue<T> {
    pub fn new(policy: Policy) -> Self {
        Self {
            bucket: policy.interactive_limit.map(Bucket::new),
            policy,
            waiters: VecDeque::new(),
            next_due: Duration::MAX,
            turns: ByClass::default(),
            is_holding: false,
            waiting_bytes: 0,
            burst_until: None,
            running: ByClass::default(),
            running_long: 0,
            batch_credit: 0,
            pace: Pace::default(),
            tickets: 0,
            events: VecDeque::new(),
        }
    }

    pub fn arrive(&mut self, now: Duration, request: Request, payload: T) -> Ticket {
        self.advance(now);
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        let longest_wait = Duration::ZERO;
        let mut waiter = Waiter { ticket, payload, request, rank: request.class, turn: 0, arrived: now, longest_wait };
        if self.has_free_slot() {
            self.start(now, waiter);
            return ticket;
        }
        if self.waiters.is_empty() {
            let burst = self.policy.burst;
            self.burst_until = (!burst.is_zero() && !self.pace.is_slower_than(burst)).then(|| now + burst);
        }
        waiter.rank = self.rank_on_arrival(now, request);
        waiter.turn = self.next_turn(waiter.rank, request);
        waiter.longest_wait = self.longest_wait(request);
        self.pace.arrived(now, waiter.rank);
        if waiter.rank == Class::Batch && self.fullness() >= self.policy.shed_from {
            self.refuse(now, waiter, Reason::Crowded);
        } else if self.policy.refuses_early && self.cannot_start_in_time(&waiter) {
            self.refuse(now, waiter, Reason::Hopeless);
        } else if self.make_room(now, &waiter) {
            self.next_due = self.next_due.min(self.due(&waiter));
            self.waiting_bytes += request.bytes;
            self.waiters.push_back(waiter);
        } else {
            self.refuse(now, waiter, Reason::Full);
        }
        ticket
    }

    /// Withdraws a waiting request. `None` means that it already has its verdict.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<T> {
        let index = self.waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket).ok()?;
        Some(self.remove(index).payload)
    }

    /// Gives back the slot of a request that ran to its end, and returns how long it was held.
    pub fn finish(&mut self, now: Duration, slot: Slot) -> Duration {
        let held = now.saturating_sub(slot.since);
        self.pace.served(held);
        self.abort(now, slot);
        held
    }

    /// Gives back the slot of a request that was cut short, which says nothing of service times.
    #[expect(clippy::needless_pass_by_value, reason = "taking the slot is what stops a second return")]
    pub fn abort(&mut self, now: Duration, slot: Slot) {
        self.running[slot.class] -= slot.sequences;
        self.running_long -= usize::from(slot.long) * slot.sequences;
        self.advance(now);
    }

    /// It takes effect at the next [`Self::advance`], and lowering it interrupts nothing that runs. While it
    /// `is_holding`, no replica exists, and those who arrive may wait for one to start.
    pub fn set_capacity(&mut self, concurrency: usize, is_holding: bool) {
        (self.policy.concurrency, self.is_holding) = (concurrency, is_holding);
    }

    /// For a request that arrives now.
    pub fn longest_wait(&self, request: Request) -> Duration {
        let for_size = self.policy.deadline_per_kibibyte.mul_f64(request.bytes as f64 / 1024.0);
        let hold = if self.is_holding { self.policy.hold } else { Duration::ZERO };
        (self.policy.deadlines[request.class] + for_size).max(hold)
    }

    /// Applies deadlines and promotions, then fills the free slots. Every call that takes `now` does
    /// this, so it is needed only to refuse a request at its deadline rather than at the next call.
    pub fn advance(&mut self, now: Duration) {
        if now >= self.next_due {
            self.expire_and_promote(now);
        }
        while self.has_free_slot()
            && let Some(index) = self.choose_next()
        {
            let next = self.remove(index);
            self.turns[next.rank] = self.turns[next.rank].max(next.turn);
            self.start(now, next);
        }
        if self.burst_until.take_if(|until| now >= *until).is_some() {
            while self.waiters.len() > self.policy.max_waiting {
                self.refuse_last_in_line(now, Reason::Full);
            }
        }
    }

    pub fn next_event(&mut self) -> Option<Event<T>> {
        self.events.pop_front()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn running(&self) -> ByClass<usize> {
        self.running
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn waiting(&self) -> ByClass<usize> {
        let requests = || self.waiters.iter().map(|waiter| waiter.request);
        ByClass::from_fn(|class| {
            requests().filter(|request| request.class == class).map(|request| request.sequences).sum()
        })
    }

    /// Zero for a class with nothing waiting.
    pub fn oldest_wait(&self, now: Duration) -> ByClass<Duration> {
        ByClass::from_fn(|class| {
            let oldest = self.waiters.iter().find(|waiter| waiter.request.class == class);
            oldest.map_or(Duration::ZERO, |waiter| waiter.waited(now))
        })
    }

    /// From 0 to 1, by count or by bytes, whichever is nearer its bound.
    pub fn fullness(&self) -> f64 {
        let part = |used: usize, bound: usize| if bound == 0 { 1.0 } else { used as f64 / bound as f64 };
        part(self.waiters.len(), self.max_waiting()).max(part(self.waiting_bytes, self.policy.max_waiting_bytes))
    }

    fn max_waiting(&self) -> usize {
        let in_a_burst = if self.burst_until.is_some() { MOST_IN_A_BURST } else { 0 };
        self.policy.max_waiting.max(in_a_burst)
    }

    fn has_free_slot(&self) -> bool {
        self.running.interactive + self.running.standard + self.running.batch < self.policy.concurrency
    }

    fn is_long(&self, request: Request) -> bool {
        request.bytes >= self.policy.long_bytes
    }

    /// The bucket is charged here and not at the start, or a flood of interactive requests would
    /// starve the rest by displacing them.
    fn rank_on_arrival(&mut self, now: Duration, request: Request) -> Class {
        let demoted = request.retry
            || (request.class == Class::Interactive && self.bucket.as_mut().is_some_and(|bucket| !bucket.take(now)));
        if demoted { request.class.demoted() } else { request.class }
    }

    fn expire_and_promote(&mut self, now: Duration) {
        let (mut index, mut latest_standard_turn) = (0, self.turns.standard);
        self.next_due = Duration::MAX;
        while let Some(waiter) = self.waiters.get_mut(index) {
            let waited = waiter.waited(now);
            if waited >= waiter.longest_wait {
                let expired = self.remove(index);
                self.refuse(now, expired, Reason::Expired);
                continue;
            }
            if waiter.rank == Class::Standard {
                latest_standard_turn = waiter.turn;
            } else if waiter.rank == Class::Batch && waited >= self.policy.promote_after {
                (waiter.rank, waiter.turn) = (Class::Standard, latest_standard_turn);
            }
            self.next_due = self.next_due.min(self.due(&self.waiters[index]));
            index += 1;
        }
    }

    fn due(&self, waiter: &Waiter<T>) -> Duration {
        let promotion = if waiter.rank == Class::Batch { self.policy.promote_after } else { Duration::MAX };
        waiter.arrived + waiter.longest_wait.min(promotion)
    }

    /// After the tenant's last waiter, by as many turns as that one takes slots. A tenant with none joins the present turn.
    fn next_turn(&self, rank: Class, request: Request) -> u64 {
        let own = self.waiters.iter().rfind(|waiter| waiter.rank == rank && waiter.request.tenant == request.tenant);
        own.map_or(0, |last| last.turn + last.request.sequences as u64).max(self.turns[rank] + 1)
    }

    /// It leaves out what running requests still need and who may yet jump ahead, so it errs towards letting one wait.
    fn cannot_start_in_time(&self, newcomer: &Waiter<T>) -> bool {
        let ahead = self.waiters.iter().filter(|waiter| waiter.standing() >= newcomer.standing());
        let time = self.pace.time_to_serve(ahead.map(|waiter| waiter.request.sequences).sum(), self.policy.concurrency);
        !self.is_holding && time.is_some_and(|time| time > newcomer.longest_wait)
    }

    /// Displaces those behind it, from the last in line, but only if that makes enough room.
    fn make_room(&mut self, now: Duration, newcomer: &Waiter<T>) -> bool {
        let (max_waiting, max_waiting_bytes) = (self.max_waiting(), self.policy.max_waiting_bytes);
        let fits = |count: usize, bytes: usize| {
            count < max_waiting && bytes.saturating_add(newcomer.request.bytes) <= max_waiting_bytes
        };
        if fits(self.waiters.len(), self.waiting_bytes) {
            return true;
        }
        let staying = self.waiters.iter().filter(|waiter| waiter.standing() >= newcomer.standing());
        let (count, bytes) = staying.fold((0, 0), |(count, bytes), waiter| (count + 1, bytes + waiter.request.bytes));
        if !fits(count, bytes) {
            return false;
        }
        while !fits(self.waiters.len(), self.waiting_bytes) {
            self.refuse_last_in_line(now, Reason::Displaced);
        }
        true
    }

    fn refuse_last_in_line(&mut self, now: Duration, reason: Reason) {
        let place = |index: &usize| (self.waiters[*index].standing(), Reverse(*index));
        if let Some(index) = (0..self.waiters.len()).min_by_key(place) {
            let last = self.remove(index);
            self.refuse(now, last, reason);
        }
    }

    fn choose_next(&mut self) -> Option<usize> {
        let has_share = |held: usize, share: f64| (held as f64) < share * self.policy.concurrency as f64;
        let batch_may = has_share(self.running.batch, self.policy.batch_share);
        let long_may = has_share(self.running_long, self.policy.long_share);
        let within_share =
            |request: Request| (batch_may || request.class != Class::Batch) && (long_may || !self.is_long(request));
        // A share binds only while someone within theirs wants the slot.
        let contested = self.waiters.iter().any(|waiter| within_share(waiter.request));
        let mut first = ByClass::<Option<usize>>::default();
        for (index, waiter) in self.waiters.iter().enumerate() {
            let is_earlier = first[waiter.rank].is_none_or(|best| waiter.turn < self.waiters[best].turn);
            if is_earlier && (!contested || within_share(waiter.request)) {
                first[waiter.rank] = Some(index);
            }
        }
        match (first.interactive, first.standard, first.batch) {
            (None, Some(standard), Some(batch)) => Some(if self.take_batch_turn() { batch } else { standard }),
            (interactive, standard, batch) => interactive.or(standard).or(batch),
        }
    }

    fn take_batch_turn(&mut self) -> bool {
        let turn = self.batch_credit > 0;
        let weights = self.policy.weights;
        self.batch_credit += if turn { -i64::from(weights.standard) } else { i64::from(weights.batch) };
        turn
    }

    fn remove(&mut self, index: usize) -> Waiter<T> {
        let waiter = self.waiters.remove(index).expect("the index came from this list");
        self.waiting_bytes -= waiter.request.bytes;
        waiter
    }

    fn start(&mut self, now: Duration, waiter: Waiter<T>) {
        let Request { class, sequences, .. } = waiter.request;
        let slot = Slot { class, long: self.is_long(waiter.request), sequences, since: now };
        self.running[class] += sequences;
        self.running_long += usize::from(slot.long) * sequences;
        self.announce(now, waiter, Verdict::Start(slot));
    }

    fn refuse(&mut self, now: Duration, waiter: Waiter<T>, reason: Reason) {
        let oldest_wait = self.waiters.front().map_or(Duration::ZERO, |oldest| oldest.waited(now));
        let backlog = self.waiters.len() + 1;
        let retry_after = self.pace.time_to_clear(backlog, waiter.rank, self.policy.concurrency, oldest_wait);
        self.announce(now, waiter, Verdict::Refuse(Refusal { reason, retry_after }));
    }

    fn announce(&mut self, now: Duration, waiter: Waiter<T>, verdict: Verdict) {
        self.events.push_back(Event {
            waited: waiter.waited(now),
            payload: waiter.payload,
            request: waiter.request,
            verdict,
        });
    }
}
