//! What holds for every arbitration.

use foresail::internal::{
    allocate::LateShares,
    units::{Gpus, Rate},
};
use jiff::SignedDuration;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_pcg::Pcg64;

use super::{Claim, granted, share};

/// Lateness falls in steps of any height, flats and cliffs among them.
fn plain_claim(index: usize, random: &mut Pcg64) -> Claim {
    let wanted = random.random_range(1..=6);
    let mut shares: Vec<f64> = (0..wanted).map(|_| random.random_range(-0.3..1.6_f64).clamp(0.0, 1.0)).collect();
    shares.sort_by(|a, b| b.total_cmp(a));
    Claim::new(&index.to_string(), random.random_range(0..2), wanted).with(|it| {
        it.workloads[0].gpus_per_replica = Gpus([0.5, 1.0, 2.0, 4.0, 8.0][random.random_range(0..5)]);
        it.roles[0].requests = Rate(random.random_range(1.0..50.0));
        it.roles[0].late_shares = LateShares::sample(wanted, |units| shares[units as usize - 1]);
    })
}

/// Every other one is like its neighbour, so that there are ties.
fn any_claims(random: &mut Pcg64) -> Vec<Claim> {
    let mut claims: Vec<Claim> = Vec::new();
    for index in 0..random.random_range(1..20) {
        let mut claim = plain_claim(index, random);
        if random.random_bool(0.2) {
            claim = claim.with_role(random.random_range(1..6), random.random_range(0.0..4.0));
        }
        claim.guaranteed = random.random_range(0..8_u32).saturating_sub(5);
        claim.pool().wanted_soon += random.random_range(0..3);
        claim.pool().obtainable = random.random_bool(0.1).then(|| random.random_range(0..3));
        let role = &mut claim.roles[0];
        (role.floor, role.is_blind) = (random.random_range(0..4), random.random_bool(0.1));
        role.startup = SignedDuration::from_mins(random.random_range(0..10));
        claim = claim.holding(random.random_range(0..4));
        claims.push(if index % 2 == 1 { Claim { name: claim.name, ..claims[index - 1].clone() } } else { claim });
    }
    claims
}

fn gpus_of(claim: &Claim, replicas: u32) -> f64 {
    claim.workloads[0].gpus_per_replica.0 * f64::from(replicas)
}

fn late_requests(claim: &Claim, replicas: u32) -> f64 {
    claim.roles[0].requests.0 * claim.roles[0].late_shares.at(replicas.into())
}

/// Tries every way to give each at least one replica.
fn fewest_late_requests(claims: &[Claim], gpus: f64) -> f64 {
    let Some((first, rest)) = claims.split_first() else { return 0.0 };
    let sizes = (1..=first.roles[0].pools[0].wanted).filter(|size| gpus_of(first, *size) <= gpus);
    let late = |size| late_requests(first, size) + fewest_late_requests(rest, gpus - gpus_of(first, size));
    sizes.map(late).fold(f64::INFINITY, f64::min)
}

#[test]
fn no_other_sharing_has_fewer_late_requests_at_any_priority() {
    let mut random = Pcg64::seed_from_u64(1);
    let mut contested = 0;
    for case in 0..2000 {
        let mut claims: Vec<Claim> =
            (0..random.random_range(2..=6)).map(|index| plain_claim(index, &mut random)).collect();
        claims.sort_by_key(|claim| -claim.priority);
        let first_replicas = |claims: &[Claim]| claims.iter().map(|claim| gpus_of(claim, 1)).sum::<f64>();
        let gpus = first_replicas(&claims).ceil() as u32 + random.random_range(0..30);
        let sizes = granted(gpus, &claims);
        contested += u32::from(claims.iter().zip(&sizes).any(|(claim, size)| *size < claim.roles[0].pools[0].wanted));

        let (mut left, mut start) = (f64::from(gpus), 0);
        for peers in claims.chunk_by(|a, b| a.priority == b.priority) {
            let own = || peers.iter().zip(&sizes[start..]);
            let late: f64 = own().map(|(claim, size)| late_requests(claim, *size)).sum();
            let best = fewest_late_requests(peers, left - first_replicas(&claims[start + peers.len()..]));
            assert!((late - best).abs() < 1e-9, "case {case}: {late} late on {sizes:?}, where {best} can be had");
            left -= own().map(|(claim, size)| gpus_of(claim, *size)).sum::<f64>();
            start += peers.len();
        }
    }
    assert!(contested > 1000, "only {contested} cases were short of GPUs");
}

#[test]
fn pods_never_grow_past_the_budget_however_wants_change_and_pods_drain() {
    let mut random = Pcg64::seed_from_u64(2);
    let held = |claims: &[Claim]| claims.iter().flat_map(|claim| &claim.workloads).map(|it| it.held.0).sum::<f64>();
    let mut ticks_when_full = 0;
    for case in 0..100 {
        let mut claims = any_claims(&mut random);
        let gpus = random.random_range(0..80);
        for tick in 0..40 {
            let (before, sizes) = (held(&claims), granted(gpus, &claims));
            let (mut all_granted, workloads) = (0.0, claims.iter_mut().flat_map(|claim| &mut claim.workloads));
            for (workload, size) in workloads.zip(sizes) {
                let own = workload.gpus_per_replica * f64::from(size);
                (workload.granted, workload.held) = (size, workload.held.max(own));
                all_granted += own.0;
            }
            assert!(all_granted <= gpus.into(), "case {case}, tick {tick}: {all_granted} of {gpus} granted");
            assert!(held(&claims) <= before.max(gpus.into()), "case {case}, tick {tick}: {claims:?}");
            ticks_when_full += u32::from(held(&claims) >= gpus.into());

            for claim in &mut claims {
                let wanted = random.random_range(0..7);
                (claim.pool().wanted, claim.pool().wanted_soon) = (wanted, wanted + random.random_range(0..2));
                for workload in claim.workloads.iter_mut().filter(|_| random.random_bool(0.3)) {
                    workload.held = workload.gpus_per_replica * f64::from(workload.granted);
                }
            }
        }
    }
    assert!(ticks_when_full > 500, "the budget was full in only {ticks_when_full} ticks");
}

#[test]
fn the_order_of_the_members_means_nothing() {
    let mut random = Pcg64::seed_from_u64(3);
    let by_name = |gpus, claims: &[Claim]| {
        let mut shares: Vec<_> =
            claims.iter().map(|claim| claim.name.clone()).zip(share(gpus, claims).shares).collect();
        shares.sort_by(|a, b| a.0.cmp(&b.0));
        shares
    };
    for case in 0..500 {
        let (mut claims, gpus) = (any_claims(&mut random), random.random_range(0..120));
        let before = by_name(gpus, &claims);
        claims.shuffle(&mut random);
        assert_eq!(by_name(gpus, &claims), before, "case {case}");
    }
}
