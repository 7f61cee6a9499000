//! The replicas behind the queue: what each has in flight, and which gets the next request.

use std::time::Duration;

use super::{EngineQueue, Request, room::Room};

/// A request stays with its prefix or session while that replica has at most this times the least load, plus so many
/// usual requests. Without the bound, one system prompt would fill a replica before the next got any.
const AFFINITY_FACTOR: f64 = 1.25;
const AFFINITY_REQUESTS: f64 = 4.0;
/// A later prefix or session takes the place of an earlier one that it collides with.
const AFFINITIES: usize = 1 << 16;
/// The usual size follows about this many of the latest requests.
const SIZE_MEMORY: f64 = 256.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Routing {
    /// The requests that each replica gets at once. `None` finds that from its engine's queue.
    pub room: Option<usize>,
    /// Over all replicas.
    pub most_running: usize,
    /// How long a replica that joins others takes from a quarter of its room to all of it.
    pub ramp: Duration,
    /// Stored work starts only while a replica is less full than this, from 0 to 1.
    pub stored_share: f64,
}

impl Default for Routing {
    fn default() -> Self {
        Self { room: None, most_running: usize::MAX, ramp: Duration::from_secs(30), stored_share: 0.75 }
    }
}

/// A slot that stored work has until a live request needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loan {
    pub replica: ReplicaId,
    number: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplicaCounts {
    pub serving: usize,
    pub set_aside: usize,
    pub leaving: usize,
    pub loans: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Serving,
    SetAside,
    /// It is forgotten when its last request ends.
    Leaving,
}

#[derive(Debug)]
struct Replica {
    id: ReplicaId,
    state: State,
    room: Room,
    /// When its ramp began, until that is over.
    ramp_from: Option<Duration>,
    /// The part of its room that the ramp allows.
    ramped: f64,
    /// Live requests, and their bodies.
    running: usize,
    bytes: usize,
    /// Oldest first.
    loans: Vec<Loan>,
    /// What its engine had from other clients at the last look.
    others: usize,
}

impl Replica {
    fn slots(&self) -> usize {
        if self.state == State::Serving { (self.room.slots as f64 * self.ramped).ceil() as usize } else { 0 }
    }

    fn ours(&self) -> usize {
        self.running + self.loans.len()
    }

    /// In usual requests. Half of a request's weight is its size, since its answer's length is not known.
    fn load(&self, usual_bytes: f64) -> f64 {
        let live = f64::midpoint(self.running as f64, self.bytes as f64 / usual_bytes.max(1.0));
        // With the newcomer, so that an idle replica on its ramp looks busier than an idle one that is warm.
        (live + (self.loans.len() + self.others + 1) as f64) / self.ramped
    }
}

#[derive(Debug)]
pub(super) struct Router {
    routing: Routing,
    replicas: Vec<Replica>,
    usual_bytes: f64,
    placed: u64,
    loans: u64,
    /// Empty until a request has a prefix or a session.
    affinities: Vec<(u64, ReplicaId)>,
}

impl Router {
    pub fn new(routing: Routing) -> Self {
        Self { routing, replicas: Vec::new(), usual_bytes: 0.0, placed: 0, loans: 0, affinities: Vec::new() }
    }

    /// Adds a replica, or changes its state. One that starts to serve is ramped if others have been serving.
    pub fn set_state(&mut self, now: Duration, id: ReplicaId, state: State) {
        let serving = || self.replicas.iter().filter(|replica| replica.state == State::Serving);
        let is_ramped = self.placed > 0 && serving().next().is_some() && !self.routing.ramp.is_zero();
        let sibling = serving().next().filter(|_| self.routing.room.is_none());
        let room = sibling.map_or(Room::new(self.routing.room), |sibling| sibling.room.for_a_sibling());
        if self.find(id).is_none() {
            let (state, loans) = (State::Leaving, Vec::new());
            self.replicas.push(Replica {
                id,
                state,
                room,
                ramp_from: None,
                ramped: 1.0,
                running: 0,
                bytes: 0,
                loans,
                others: 0,
            });
        }
        if let Some(replica) = self.find(id).filter(|replica| replica.state != state) {
            (replica.state, replica.ramp_from, replica.ramped) = (state, is_ramped.then_some(now), 1.0);
        }
        self.forget_drained();
    }

    pub fn set_room(&mut self, id: ReplicaId, slots: usize) {
        if let Some(replica) = self.find(id) {
            replica.room.slots = slots;
        }
    }

    pub fn look(&mut self, now: Duration, id: ReplicaId, engine: EngineQueue) {
        let Some(replica) = self.find(id) else { return };
        let ours = replica.ours();
        replica.others = engine.running.map_or(0, |running| (running + engine.waiting).saturating_sub(ours));
        replica.room.look(now, engine, ours);
    }

    /// Whether a look at its engine could change anything.
    pub fn is_busy(&self, id: ReplicaId) -> bool {
        let is_busy = |replica: &Replica| replica.ours() + replica.others > 0 || replica.room.was_filled;
        self.replicas.iter().any(|replica| replica.id == id && is_busy(replica))
    }

    /// How many live requests may be in flight, those on replicas that take no more included.
    pub fn slots(&mut self, now: Duration) -> usize {
        let mut slots = 0;
        for replica in &mut self.replicas {
            if let Some(from) = replica.ramp_from {
                replica.ramped = (0.25 + 0.75 * now.saturating_sub(from).div_duration_f64(self.routing.ramp)).min(1.0);
                replica.ramp_from = Some(from).filter(|_| replica.ramped < 1.0);
            }
            slots += replica.slots().max(replica.running);
        }
        slots.min(self.routing.most_running)
    }

    pub fn has_no_replica(&self) -> bool {
        self.replicas.iter().all(|replica| replica.state == State::Leaving)
    }

    pub fn counts(&self) -> ReplicaCounts {
        let count = |state: State| self.replicas.iter().filter(|replica| replica.state == state).count();
        ReplicaCounts {
            serving: count(State::Serving),
            set_aside: count(State::SetAside),
            leaving: count(State::Leaving),
            loans: self.replicas.iter().map(|replica| replica.loans.len()).sum(),
        }
    }

    /// Chooses a replica for a request that [`Self::slots`] has left room for. `affinity` stands for its session or
    /// for its prefixes, the strongest last. Loans that must give way are added to `recalled`.
    pub fn place(&mut self, request: Request, affinity: &[u64], recalled: &mut Vec<Loan>) -> ReplicaId {
        self.placed += 1;
        self.usual_bytes += (request.bytes as f64 - self.usual_bytes) / (self.placed as f64).min(SIZE_MEMORY);
        let least = self.least_loaded().expect("the queue starts no more than there are slots");
        let index = self.familiar(affinity, least).unwrap_or(least);

        let replica = &mut self.replicas[index];
        replica.running += request.sequences;
        replica.bytes += request.bytes;
        replica.room.was_filled |= replica.running >= replica.room.slots;
        // The newest has done the least work.
        let kept = replica.slots().saturating_sub(replica.running).min(replica.loans.len());
        recalled.extend(replica.loans.drain(kept..));
        let id = replica.id;
        for &key in affinity {
            self.affinities.resize(AFFINITIES, (0, ReplicaId::default()));
            self.affinities[key as usize % AFFINITIES] = (key, id);
        }
        id
    }

    pub fn release(&mut self, id: ReplicaId, sequences: usize, bytes: usize) {
        let replica = self.find(id).expect("a replica is kept while it has requests");
        replica.running -= sequences;
        replica.bytes -= bytes;
        self.forget_drained();
    }

    pub fn lend(&mut self) -> Option<Loan> {
        let (share, usual_bytes) = (self.routing.stored_share, self.usual_bytes);
        let has_spare = |replica: &Replica| (replica.ours() as f64) < share * replica.slots() as f64;
        let candidates = self.replicas.iter_mut().filter(|replica| has_spare(replica));
        let Some(replica) = candidates.min_by(|a, b| a.load(usual_bytes).total_cmp(&b.load(usual_bytes))) else {
            self.replicas.iter_mut().for_each(|replica| replica.room.was_wanted_for_stored_work = true);
            return None;
        };
        self.loans += 1;
        let loan = Loan { replica: replica.id, number: self.loans };
        replica.loans.push(loan);
        Some(loan)
    }

    /// One that was recalled is gone already.
    pub fn repay(&mut self, loan: Loan) {
        if let Some(replica) = self.find(loan.replica) {
            replica.loans.retain(|lent| *lent != loan);
        }
        self.forget_drained();
    }

    /// Stored work is disturbed only if no replica has a slot that is really free. Equals take turns.
    fn least_loaded(&self) -> Option<usize> {
        let count = self.replicas.len();
        let in_turn = (0..count).map(|step| (self.placed as usize + step) % count);
        let with_room = in_turn.filter(|index| self.replicas[*index].running < self.replicas[*index].slots());
        let cost = |index: usize| {
            let replica = &self.replicas[index];
            (replica.ours() >= replica.slots(), replica.load(self.usual_bytes))
        };
        with_room.reduce(|best, index| if cost(index) < cost(best) { index } else { best })
    }

    fn familiar(&self, affinity: &[u64], least: usize) -> Option<usize> {
        let remembered = |key: &u64| self.affinities.get(*key as usize % AFFINITIES).filter(|(known, _)| known == key);
        let (_, id) = affinity.iter().rev().find_map(remembered)?;
        let most = AFFINITY_FACTOR * self.replicas[least].load(self.usual_bytes) + AFFINITY_REQUESTS;
        let costs_no_wait =
            |replica: &Replica| replica.ours() < replica.slots() && replica.load(self.usual_bytes) <= most;
        self.replicas.iter().position(|replica| replica.id == *id && costs_no_wait(replica))
    }

    fn find(&mut self, id: ReplicaId) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.id == id)
    }

    fn forget_drained(&mut self) {
        self.replicas.retain(|replica| replica.state != State::Leaving || replica.ours() > 0);
    }
}
