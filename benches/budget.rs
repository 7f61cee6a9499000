//! Times one arbitration of 1,000 members.
//!
//!     cargo bench --bench budget

use std::{hint::black_box, time::Instant};

use foresail::internal::{
    allocate::{
        LateShares, PoolProposal, Proposal,
        budget::{Guarantee, Member, Workload, arbitrate},
    },
    units::{Gpus, Rate},
};
use jiff::SignedDuration;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

const MEMBERS: usize = 1000;
const RUNS: u64 = 200;

fn main() {
    println!("one arbitration of {MEMBERS} members that want a quarter more than there is (target: 10 ms)");
    for (most_replicas, priorities) in [(16, 1), (16, 10), (64, 1), (64, 10)] {
        let mut millis: Vec<f64> = (0..RUNS).map(|seed| time(most_replicas, priorities, seed)).collect();
        millis.sort_by(f64::total_cmp);
        let (median, slow) = (millis[millis.len() / 2], millis[millis.len() * 99 / 100]);
        println!("  up to {most_replicas} replicas, {priorities} priorities: median {median:.1} ms, P99 {slow:.1} ms");
    }
}

fn time(most_replicas: u32, priorities: i32, seed: u64) -> f64 {
    let mut random = Pcg64::seed_from_u64(seed);
    let proposals: Vec<[Proposal; 1]> = (0..MEMBERS).map(|_| [proposal(most_replicas, &mut random)]).collect();
    let mut wanted = Gpus::ZERO;
    let mut members = Vec::new();
    for (entry, roles) in proposals.iter().enumerate() {
        let (gpus_per_replica, replicas) = (Gpus((1 << random.random_range(0..4)).into()), roles[0].pools[0].wanted);
        let granted = random.random_range(replicas / 2..=replicas);
        let held = gpus_per_replica * f64::from(granted);
        wanted = wanted + gpus_per_replica * f64::from(replicas);
        members.push(Member {
            name: format!("team-{}/model-{entry}", entry % 50),
            priority: random.random_range(0..priorities),
            guarantee: random.random_bool(0.2).then_some(Guarantee { entry, gpus: Gpus(8.0) }),
            roles,
            workloads: vec![Workload { gpus_per_replica, granted, held, ..Workload::default() }],
        });
    }
    let started = Instant::now();
    black_box(arbitrate(wanted * 0.8, &members));
    started.elapsed().as_secs_f64() * 1e3
}

fn proposal(most_replicas: u32, random: &mut Pcg64) -> Proposal {
    let wanted = random.random_range(1..=most_replicas);
    let (load, steepness) = (f64::from(wanted) * random.random_range(0.6..0.9), random.random_range(10.0..60.0));
    Proposal {
        pools: vec![PoolProposal::steady(wanted)],
        floor: 1,
        load,
        requests: Rate(load * random.random_range(0.5..5.0)),
        late_shares: LateShares::sample(wanted, |units| 1.0 / (1.0 + (f64::from(units) / load).powf(steepness))),
        startup: SignedDuration::from_mins(random.random_range(1..10)),
        ..Proposal::default()
    }
}
