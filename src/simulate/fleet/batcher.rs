//! One engine's queue and batch, stepped pass by pass.
//!
//! Passes that only decode are all alike, so they are taken as one run, up to the next request's end or arrival. A
//! request then costs a few steps, however long it is.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, VecDeque},
};

use super::{
    Engine, Totals,
    clients::{Expectations, Request, Ticket},
    gateway::Pass,
};
use crate::admission::{Loan, Slot};

/// Counters and the clients' patience are brought up to date between runs, so a run is kept this short.
const LONGEST_RUN_SECONDS: f64 = 1.0;

/// Since the replica started, as an engine exposes them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counters {
    pub completed: f64,
    pub service_seconds: f64,
    pub input_tokens: f64,
    pub first_tokens: f64,
    pub first_token_seconds: f64,
    pub later_tokens: f64,
    pub later_token_seconds: f64,
}

#[derive(Debug)]
struct Running {
    request: Request,
    admitted: f64,
    /// These two are set once its prompt has been read.
    first_token: f64,
    last_pass: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    began: f64,
    pass_seconds: f64,
    passes: u64,
    prompt_tokens: u32,
}

impl Run {
    fn end(self) -> f64 {
        self.began + self.passes as f64 * self.pass_seconds
    }
}

#[derive(Debug)]
pub(super) struct Batcher {
    pub expectations: Expectations,
    waiting: VecDeque<Request>,
    /// Those whose prompts are being read. Only the last may need a further pass, for `unread_tokens`.
    prefilling: VecDeque<Running>,
    unread_tokens: u32,
    /// The next to end is on top.
    decoding: BinaryHeap<Running>,
    run: Run,
    /// When the run ends. Infinite while idle.
    due: f64,
    passes: u64,
    /// Room in the cache is set aside for a whole request, so that none is ever preempted.
    reserved_tokens: u64,
    cached_tokens: u64,
    /// The sidecar's slots of the requests that have ended.
    pub freed: Vec<Slot>,
    /// The gateway's passes of those, each with the seconds that it was held.
    pub passes_back: Vec<(Pass, f64)>,
    /// The tickets of the requests that have ended, for the next role.
    pub passed_on: Vec<Ticket>,
    pub counters: Counters,
    pub totals: Totals,
}

impl Batcher {
    pub fn new(expectations: Expectations) -> Self {
        Self {
            expectations,
            waiting: VecDeque::new(),
            prefilling: VecDeque::new(),
            unread_tokens: 0,
            decoding: BinaryHeap::new(),
            run: Run::default(),
            due: f64::INFINITY,
            passes: 0,
            reserved_tokens: 0,
            cached_tokens: 0,
            freed: Vec::new(),
            passes_back: Vec::new(),
            passed_on: Vec::new(),
            counters: Counters::default(),
            totals: Totals::default(),
        }
    }

    pub fn due(&self) -> f64 {
        self.due
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn running(&self) -> usize {
        self.prefilling.len() + self.decoding.len()
    }

    pub fn cache_usage(&self, engine: &Engine) -> Option<f64> {
        engine.cache_tokens.map(|cache| (self.reserved_tokens as f64 / cache as f64).min(1.0))
    }

    /// It is looked at after [`Self::wake`], or when the next run begins.
    pub fn enqueue(&mut self, request: Request) {
        self.waiting.push_back(request);
    }

    /// Lets a waiting request that has room join the batch at the next pass.
    pub fn wake(&mut self, now: f64, engine: &Engine) {
        if self.due.is_infinite() {
            self.begin_run(now, engine);
        } else if self.run.passes > 1 && self.has_room_for_next(engine) {
            let passes_begun = ((now - self.run.began) / self.run.pass_seconds) as u64 + 1;
            self.run.passes = self.run.passes.min(passes_begun);
            self.due = self.run.end();
        }
    }

    pub fn count_lost(&mut self, request: &Request) {
        self.expectations.count_lost(request, &mut self.totals);
    }

    pub fn begin_run(&mut self, now: f64, engine: &Engine) {
        let patience = self.expectations.patience;
        let has_left = |request: &mut Request| {
            now - request.arrived > patience && request.slot.is_none() && request.pass.is_none()
        };
        while let Some(abandoned) = self.waiting.pop_front_if(has_left) {
            self.count_lost(&abandoned);
        }
        let prompt_tokens = self.read_prompts(now, engine);
        if self.running() == 0 {
            self.due = f64::INFINITY;
            return;
        }
        let pass_seconds = engine.pass_seconds(prompt_tokens, self.running(), self.cached_tokens);
        let passes = match self.decoding.peek() {
            Some(next) if self.prefilling.is_empty() => {
                (next.last_pass - self.passes).min((LONGEST_RUN_SECONDS / pass_seconds) as u64).max(1)
            }
            _ => 1,
        };
        self.run = Run { began: now, pass_seconds, passes, prompt_tokens };
        self.due = self.run.end();
    }

    /// To be called when the run is due, and followed by [`Self::begin_run`].
    pub fn end_run(&mut self) {
        let now = self.due;
        let written = self.run.passes * self.decoding.len() as u64;
        self.passes += self.run.passes;
        self.cached_tokens += written + u64::from(self.run.prompt_tokens);
        self.counters.later_tokens += written as f64;
        self.counters.later_token_seconds += written as f64 * self.run.pass_seconds;

        while self.prefilling.len() > usize::from(self.unread_tokens > 0)
            && let Some(running) = self.prefilling.pop_front()
        {
            self.give_first_token(running, now);
        }
        while self.decoding.peek().is_some_and(|next| next.last_pass <= self.passes)
            && let Some(running) = self.decoding.pop()
        {
            self.complete(running, now);
        }
    }

    /// The replica is gone, and every request that it held with it. Returns their passes.
    pub fn drop_all(&mut self) -> Vec<Pass> {
        let mut requests = Vec::new();
        for running in std::mem::take(&mut self.decoding) {
            // A slow first token has been counted already, and a request misses a bound only once.
            self.totals.misses.time_to_first_token -= u64::from(self.had_slow_first_token(&running));
            requests.push(running.request);
        }
        requests.extend(self.prefilling.drain(..).map(|running| running.request).chain(self.waiting.drain(..)));
        for request in &requests {
            self.count_lost(request);
        }
        requests.into_iter().filter_map(|request| Some(*request.pass?)).collect()
    }

    /// Stops a stored request, and returns its pass. Its work so far is lost, and a prompt that is being read is read to its end.
    pub fn recall(&mut self, loan: Loan) -> Option<Pass> {
        let is_it = |request: &Request| matches!(request.pass.as_deref(), Some(Pass::Loan(lent, _)) if *lent == loan);
        if let Some(place) = self.waiting.iter().position(is_it) {
            return Some(*self.waiting.remove(place)?.pass?);
        }
        if let Some(Running { request, .. }) = self.prefilling.iter_mut().find(|running| is_it(&running.request)) {
            self.reserved_tokens -= u64::from(std::mem::replace(&mut request.length.output, 1) - 1);
            return Some(*request.pass.take()?);
        }
        let mut decoding = std::mem::take(&mut self.decoding).into_vec();
        let found =
            decoding.iter().position(|running| is_it(&running.request)).map(|place| decoding.swap_remove(place));
        self.decoding = decoding.into();
        let Running { request, last_pass, .. } = found?;
        self.reserved_tokens -= request.length.tokens();
        self.cached_tokens -= request.length.tokens() - 1 - (last_pass - self.passes);
        Some(*request.pass?)
    }

    /// Admits requests while the pass has prompt tokens to spare, and returns how many it reads.
    fn read_prompts(&mut self, now: f64, engine: &Engine) -> u32 {
        let mut budget = engine.prefill_tokens;
        loop {
            let read = self.unread_tokens.min(budget);
            self.unread_tokens -= read;
            budget -= read;
            if budget > 0
                && self.has_room_for_next(engine)
                && let Some(request) = self.waiting.pop_front()
            {
                self.unread_tokens = request.length.input;
                self.reserved_tokens += request.length.tokens();
                self.prefilling.push_back(Running { request, admitted: now, first_token: now, last_pass: 0 });
            } else {
                return engine.prefill_tokens - budget;
            }
        }
    }

    /// A request that is larger than the whole cache runs alone.
    fn has_room_for_next(&self, engine: &Engine) -> bool {
        let Some(next) = self.waiting.front() else { return false };
        let fits = engine.cache_tokens.is_none_or(|cache| self.reserved_tokens + next.length.tokens() <= cache);
        self.running() == 0 || fits && self.running() < engine.max_requests as usize
    }

    fn give_first_token(&mut self, mut running: Running, now: f64) {
        running.first_token = now;
        running.last_pass = self.passes + u64::from(running.request.length.output) - 1;
        self.counters.input_tokens += f64::from(running.request.length.input);
        self.counters.first_tokens += 1.0;
        self.counters.first_token_seconds += now - running.admitted;
        self.totals.misses.time_to_first_token += u64::from(self.had_slow_first_token(&running));
        self.decoding.push(running);
    }

    fn had_slow_first_token(&self, running: &Running) -> bool {
        let bound = self.expectations.bounds.time_to_first_token;
        running.request.can_be_late && running.first_token - running.request.arrived > bound
    }

    fn complete(&mut self, running: Running, now: f64) {
        let Running { request, admitted, first_token, .. } = running;
        self.reserved_tokens -= request.length.tokens();
        // The last token is never cached.
        self.cached_tokens -= request.length.tokens() - 1;
        self.counters.completed += 1.0;
        self.counters.service_seconds += now - admitted;
        if request.can_be_late {
            let bounds = self.expectations.bounds;
            let streamed_slowly = self.expectations.streamed_slowly(request.length.output, now - first_token);
            self.totals.misses.queue_wait += u64::from(admitted - request.arrived > bounds.queue_wait);
            self.totals.misses.inter_token_latency += u64::from(streamed_slowly);
        }
        if let Some(slot) = request.slot {
            self.freed.push(*slot);
        }
        if let Some(pass) = request.pass {
            self.passes_back.push((*pass, now - admitted));
        }
        if let Some(ticket) = request.ticket {
            let waited = ticket.waited + admitted - request.arrived;
            self.passed_on.push(Ticket { waited, first_token, ended: now, ..*ticket });
        }
    }
}

impl Ord for Running {
    fn cmp(&self, other: &Self) -> Ordering {
        other.last_pass.cmp(&self.last_pass)
    }
}

impl PartialOrd for Running {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Running {
    fn eq(&self, other: &Self) -> bool {
        self.last_pass == other.last_pass
    }
}

impl Eq for Running {}
