//! The gateway's real queue and routing before the whole fleet, and the work that it has stored.

use std::{collections::VecDeque, time::Duration};

use super::{
    Length, SimulatedPool, Totals,
    clients::{Expectations, Request},
    replica::Replica,
};
use crate::{
    admission::{self, Class, Dispatcher, EngineQueue, LOOK_EVERY, Loan, Policy, ReplicaId, Routing, Seat, Verdict},
    measure::StoredWork,
};

const BYTES_PER_TOKEN: usize = 4;
/// A batch is stored this often, for the live requests since the last.
const BATCH_EVERY_SECONDS: u32 = 3600;

/// Work that arrives beside the live requests, and may wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredLoad {
    /// Of the number of live requests. Its lengths are theirs.
    pub share: f64,
    pub window_seconds: f64,
}

/// What a request has of the gateway while it is at a replica.
#[derive(Debug)]
pub(super) enum Pass {
    Seat(Seat),
    Loan(Loan, Stored),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stored {
    length: Length,
    deadline: f64,
}

#[derive(Debug)]
pub(super) struct Gateway {
    dispatcher: Dispatcher<Request>,
    serving: Vec<ReplicaId>,
    expectations: Expectations,
    stored_load: Option<StoredLoad>,
    /// The part of a stored request that live ones have earned, and those of the next batch.
    owed: f64,
    next_batch: Vec<Length>,
    /// In order of deadline.
    store: VecDeque<Stored>,
    stored_service_seconds: Option<f64>,
    last_look: f64,
    /// Arrivals, and what never reached a replica.
    pub totals: Totals,
}

fn id_of(pool: usize, replica: &Replica) -> ReplicaId {
    ReplicaId((pool as u64) << 32 | replica.id)
}

fn find(pools: &mut [SimulatedPool], id: ReplicaId) -> Option<(&mut Replica, &super::Engine)> {
    let pool = &mut pools[(id.0 >> 32) as usize];
    let replica =
        pool.ready.iter_mut().chain(&mut pool.draining).find(|replica| replica.id == id.0 & u64::from(u32::MAX))?;
    Some((replica, &pool.engine))
}

impl Gateway {
    pub fn new(expectations: Expectations, stored_load: Option<StoredLoad>) -> Self {
        Self {
            dispatcher: Dispatcher::new(Policy::for_a_fleet(), Routing::default()),
            serving: Vec::new(),
            expectations,
            stored_load,
            owed: 0.0,
            next_batch: Vec::new(),
            store: VecDeque::new(),
            stored_service_seconds: None,
            last_look: 0.0,
            totals: Totals::default(),
        }
    }

    /// As in its metrics, batch requests do not count.
    pub fn waiting(&self) -> usize {
        let waiting = self.dispatcher.queue().waiting();
        waiting.interactive + waiting.standard
    }

    pub fn stored_running(&self) -> usize {
        self.dispatcher.replicas().loans
    }

    /// Those that are due by the deadline that is hardest to meet.
    pub fn stored_work(&self, now: f64) -> Option<StoredWork> {
        let mut due = self.stored_running();
        let mut by_deadline = Vec::new();
        while let Some(next) = self.store.get(due - self.stored_running()) {
            due = self.stored_running() + self.store.partition_point(|stored| stored.deadline <= next.deadline);
            by_deadline.push((next.deadline - now, due as f64));
        }
        let (due_seconds, requests) = admission::hardest_deadline(by_deadline)?;
        Some(StoredWork { requests, due_seconds, service_seconds: self.stored_service_seconds })
    }

    /// To follow the pools' own beginning of the second.
    pub fn begin_second(&mut self, second: u32, pools: &mut [SimulatedPool]) {
        let (now, time) = (f64::from(second), Duration::from_secs(second.into()));
        let ready = pools
            .iter()
            .enumerate()
            .flat_map(|(index, pool)| pool.ready.iter().map(move |replica| id_of(index, replica)));
        let ready: Vec<ReplicaId> = ready.collect();
        // Those that have gone first, since nothing can be sent to them.
        for &id in self.serving.iter().filter(|id| !ready.contains(id)) {
            self.dispatcher.retire(time, id);
        }
        for &id in ready.iter().filter(|id| !self.serving.contains(id)) {
            self.dispatcher.serve_on(time, id);
        }
        self.serving = ready;
        for pass in pools.iter_mut().flat_map(|pool| pool.broken_passes.drain(..)) {
            self.take_back(now, pass, None);
        }

        if let Some(load) = self.stored_load.filter(|_| second.is_multiple_of(BATCH_EVERY_SECONDS)) {
            self.totals.stored += self.next_batch.len() as u64;
            self.store
                .extend(self.next_batch.drain(..).map(|length| Stored { length, deadline: now + load.window_seconds }));
        }
        while self.store.pop_front_if(|stored| stored.deadline <= now).is_some() {
            self.totals.stored_expired += 1;
        }
        self.dispatcher.advance(time);
        self.send_on(now, pools);
    }

    pub fn arrive(&mut self, request: Request, class: Class, pools: &mut [SimulatedPool]) {
        let (now, length) = (request.arrived, request.length);
        self.run_until(now, pools);
        self.totals.arrived += 1;
        self.owed += self.stored_load.map_or(0.0, |load| load.share);
        while self.owed >= 1.0 {
            self.owed -= 1.0;
            self.next_batch.push(length);
        }
        let seen = admission::Request { class, bytes: length.input as usize * BYTES_PER_TOKEN, ..Default::default() };
        self.dispatcher.arrive(Duration::from_secs_f64(now), seen, Vec::new(), request);
        self.send_on(now, pools);
    }

    /// Steps the replicas in the order of time, since a slot that one frees may go to any request.
    pub fn run_until(&mut self, time: f64, pools: &mut [SimulatedPool]) {
        loop {
            let dues = pools.iter().enumerate().flat_map(|(index, pool)| {
                pool.serving().map(move |replica| (replica.batcher.due(), id_of(index, replica)))
            });
            let next = dues.min_by(|a, b| a.0.total_cmp(&b.0));
            let look_at = self.last_look + LOOK_EVERY.as_secs_f64();
            match next.filter(|(due, _)| *due <= time.min(look_at)) {
                Some((due, id)) => self.step(due, id, pools),
                None if look_at <= time => self.look(look_at, pools),
                None => return,
            }
        }
    }

    fn step(&mut self, now: f64, id: ReplicaId, pools: &mut [SimulatedPool]) {
        let Some((replica, engine)) = find(pools, id) else { return };
        replica.run_until(now, engine);
        if !replica.batcher.passes_back.is_empty() {
            for (pass, seconds) in std::mem::take(&mut replica.batcher.passes_back) {
                self.take_back(now, pass, Some(seconds));
            }
            self.send_on(now, pools);
        }
    }

    fn look(&mut self, now: f64, pools: &mut [SimulatedPool]) {
        self.last_look = now;
        for (index, pool) in pools.iter().enumerate() {
            for replica in &pool.ready {
                let engine = EngineQueue { running: Some(replica.running()), waiting: replica.waiting() };
                self.dispatcher.look(Duration::from_secs_f64(now), id_of(index, replica), engine);
            }
        }
        self.send_on(now, pools);
    }

    /// `served_in` is `None` for a request that was cut short.
    fn take_back(&mut self, now: f64, pass: Pass, served_in: Option<f64>) {
        let time = Duration::from_secs_f64(now);
        match (pass, served_in) {
            (Pass::Seat(seat), Some(_)) => drop(self.dispatcher.finish(time, seat)),
            (Pass::Seat(seat), None) => self.dispatcher.abort(time, seat),
            (Pass::Loan(loan, stored), served_in) => {
                self.dispatcher.repay(loan);
                match served_in {
                    None => self.store.insert(self.store.partition_point(|it| it.deadline < stored.deadline), stored),
                    Some(_) if now > stored.deadline => self.totals.stored_expired += 1,
                    Some(seconds) => {
                        self.totals.stored_finished += 1;
                        let mean = self.stored_service_seconds.get_or_insert(seconds);
                        *mean += (seconds - *mean) / admission::STORED_SERVICE_MEMORY;
                    }
                }
            }
        }
    }

    /// Acts on the dispatcher's recalls and verdicts, and fills what room is left from the store.
    fn send_on(&mut self, now: f64, pools: &mut [SimulatedPool]) {
        while let Some(loan) = self.dispatcher.next_recall() {
            if let Some(pass) = find(pools, loan.replica).and_then(|(replica, _)| replica.batcher.recall(loan)) {
                self.take_back(now, pass, None);
            }
        }
        while let Some(event) = self.dispatcher.next_event() {
            let Verdict::Start(seat) = event.verdict else {
                self.expectations.count_lost(&event.payload, &mut self.totals);
                continue;
            };
            if let Some((replica, engine)) = find(pools, seat.replica) {
                replica.take(Request { pass: Some(Box::new(Pass::Seat(seat))), ..event.payload }, now, engine);
            } else {
                self.expectations.count_lost(&event.payload, &mut self.totals);
                self.take_back(now, Pass::Seat(seat), None);
            }
        }
        while !self.store.is_empty()
            && let Some(loan) = self.dispatcher.lend()
            && let Some((stored, (replica, engine))) = self.store.pop_front().zip(find(pools, loan.replica))
        {
            let pass = Some(Box::new(Pass::Loan(loan, stored)));
            replica.take(Request { can_be_late: false, pass, ..Request::new(now, stored.length) }, now, engine);
        }
    }
}
