//! Which replica gets a request, and how much room each is found to have.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::admission::{
    Dispatcher, EngineQueue, LOOK_EVERY, Policy, Reason, ReplicaId, Request, Routing, Seat, Verdict,
};

struct Fleet {
    dispatcher: Dispatcher<()>,
    now: Duration,
    seats: Vec<Seat>,
    refused: Vec<Reason>,
}

impl Fleet {
    fn new(replicas: u64, room: Option<usize>) -> Self {
        let mut dispatcher = Dispatcher::new(Policy::for_a_fleet(), Routing { room, ..Routing::default() });
        (0..replicas).for_each(|id| dispatcher.serve_on(Duration::ZERO, ReplicaId(id)));
        Self { dispatcher, now: Duration::ZERO, seats: Vec::new(), refused: Vec::new() }
    }

    fn send(&mut self, count: usize, bytes: usize, affinity: &[u64]) {
        for _ in 0..count {
            self.dispatcher.arrive(self.now, Request { bytes, ..Request::default() }, affinity.to_vec(), ());
        }
        self.pass(Duration::ZERO);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.dispatcher.advance(self.now);
        while let Some(event) = self.dispatcher.next_event() {
            match event.verdict {
                Verdict::Start(seat) => self.seats.push(seat),
                Verdict::Refuse(refusal) => self.refused.push(refusal.reason),
            }
        }
    }

    fn finish(&mut self, index: usize) {
        self.dispatcher.finish(self.now, self.seats.remove(index));
        self.pass(Duration::ZERO);
    }

    fn on(&self, id: u64) -> usize {
        self.seats.iter().filter(|seat| seat.replica == ReplicaId(id)).count()
    }
}

#[test]
fn one_large_request_weighs_as_much_as_several_small_ones() {
    let mut fleet = Fleet::new(2, Some(100));
    for _ in 0..300 {
        fleet.send(1, 1000, &[]);
        fleet.finish(0);
    }
    fleet.send(1, 20_000, &[]);
    let with_the_large = fleet.seats[0].replica.0;
    fleet.send(8, 1000, &[]);
    assert_eq!(fleet.on(with_the_large), 1);
}

#[test]
fn a_prefix_stays_on_its_replica_until_that_is_full_or_far_busier_than_another() {
    let mut small = Fleet::new(3, Some(3));
    small.send(4, 100, &[7]);
    assert_eq!(small.on(small.seats[0].replica.0), 3);
    assert_eq!(small.seats.len(), 4, "none waits for it");

    let mut large = Fleet::new(3, Some(100));
    large.send(90, 100, &[7]);
    assert!((0..3).all(|id| (22..=38).contains(&large.on(id))), "{:?}", [0, 1, 2].map(|id| large.on(id)));
}

#[test]
fn a_new_replica_is_ramped_and_one_that_leaves_or_fails_gets_nothing_new() {
    let mut fleet = Fleet::new(2, Some(8));
    fleet.send(40, 100, &[]);
    fleet.dispatcher.serve_on(fleet.now, ReplicaId(2));
    fleet.pass(Duration::ZERO);
    assert_eq!(fleet.on(2), 2);
    fleet.pass(Duration::from_secs(20));
    assert_eq!(fleet.on(2), 6);

    fleet.dispatcher.retire(fleet.now, ReplicaId(0));
    fleet.dispatcher.set_aside(fleet.now, ReplicaId(1));
    (0..16).for_each(|_| fleet.finish(0));
    assert_eq!([0, 1, 2].map(|id| fleet.on(id)), [0, 0, 6]);
}

#[test]
fn a_request_is_held_for_a_replica_to_start_but_not_for_one_that_has_failed() {
    let mut fleet = Fleet::new(0, Some(8));
    fleet.send(9, 100, &[]);
    fleet.pass(Duration::from_mins(9));
    fleet.dispatcher.serve_on(fleet.now, ReplicaId(0));
    fleet.pass(Duration::from_mins(0));
    assert_eq!((fleet.on(0), fleet.refused.len()), (8, 0), "the first replica has no ramp");
    fleet.dispatcher.set_aside(fleet.now, ReplicaId(0));
    fleet.send(1, 100, &[]);
    fleet.pass(Duration::from_secs(30));
    assert_eq!(fleet.refused, [Reason::Expired]);
}

#[test]
fn stored_work_leaves_some_room_and_gives_up_the_rest_newest_first() {
    let mut fleet = Fleet::new(1, Some(4));
    let loans: Vec<_> = std::iter::from_fn(|| fleet.dispatcher.lend()).collect();
    fleet.send(1, 100, &[]);
    assert_eq!((loans.len(), fleet.dispatcher.next_recall()), (3, None));
    fleet.send(1, 100, &[]);
    assert_eq!((fleet.seats.len(), fleet.dispatcher.next_recall()), (2, Some(loans[2])));
}

#[test]
fn two_gateways_find_an_engines_limit_and_share_it() {
    const LIMIT: usize = 40;
    let mut gateways = [Fleet::new(1, None), Fleet::new(1, None)];
    for look in 0..400 {
        let sent: usize = gateways.iter().map(|gateway| gateway.seats.len()).sum();
        let engine = EngineQueue { running: Some(sent.min(LIMIT)), waiting: sent.saturating_sub(LIMIT) };
        // The second comes when the first has all.
        for gateway in gateways.iter_mut().take(if look < 50 { 1 } else { 2 }) {
            gateway.dispatcher.look(gateway.now, ReplicaId(0), engine);
            gateway.send(30, 100, &[]);
            gateway.pass(LOOK_EVERY);
            (0..gateway.seats.len() / 2).for_each(|_| gateway.finish(0));
        }
        assert!(look < 20 || (LIMIT - 4..=LIMIT + 10).contains(&sent), "{sent} at look {look}");
    }
    assert!(gateways.iter().all(|gateway| gateway.seats.len() >= LIMIT / 4));
}

#[test]
fn whatever_happens_no_replica_gets_a_request_past_its_room_and_no_slot_idles_while_one_waits() {
    for seed in 0..100 {
        let (mut random, mut fleet) = (Pcg64::seed_from_u64(seed), Fleet::new(0, Some(3)));
        let (mut serving, mut sent) = ([false; 4], 0);
        for _ in 0..300 {
            let (id, before) = (random.random_range(0..4), [0, 1, 2, 3].map(|id| fleet.on(id)));
            match random.random_range(0..12) {
                0..5 => {
                    fleet.send(1, random.random_range(0..5000), &[random.random_range(1..4)]);
                    sent += 1;
                }
                5..8 if !fleet.seats.is_empty() => {
                    fleet.finish(random.random_range(0..fleet.seats.len()));
                    sent -= 1;
                }
                8 => drop(fleet.dispatcher.lend()),
                9 => {
                    fleet.dispatcher.retire(fleet.now, ReplicaId(id));
                    serving[id as usize] = false;
                }
                _ => {
                    fleet.dispatcher.serve_on(fleet.now, ReplicaId(id));
                    serving[id as usize] = true;
                }
            }
            fleet.pass(Duration::from_secs(31));
            let waiting = fleet.dispatcher.queue().waiting().standard;
            assert_eq!(sent, fleet.seats.len() + waiting + fleet.refused.len());
            for (id, is_serving) in (0..).zip(serving) {
                assert!(fleet.on(id) <= if is_serving { 3 } else { before[id as usize] }, "seed {seed}");
                assert!(waiting == 0 || !is_serving || fleet.on(id) == 3, "seed {seed}");
            }
        }
    }
}
