//! The cheapest mix against trying every mix.

use foresail::internal::allocate::{Offer, Requirement, cheapest_mix};
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;

fn cost_if_enough(offers: &[Offer], wanted: &Requirement, counts: &[u32]) -> Option<f64> {
    let each = |value: fn(&Offer) -> f64| offers.iter().zip(counts).map(move |(it, n)| value(it) * f64::from(*n));
    let total: f64 = each(|it| it.capacity).sum();
    let spot: f64 = each(|it| if it.spot { it.capacity } else { 0.0 }).sum();
    let margins = [
        total - wanted.capacity,
        total - spot - wanted.firm,
        total * wanted.spot_share - spot,
        f64::from(wanted.max_replicas) - each(|_| 1.0).sum::<f64>(),
    ];
    margins.iter().all(|margin| *margin > -1e-9).then(|| each(|it| it.cost).sum())
}

fn every_mix(offers: &[Offer]) -> Vec<Vec<u32>> {
    offers.iter().fold(vec![Vec::new()], |mixes, offer| {
        mixes.iter().flat_map(|mix| (0..=offer.limit).map(move |count| [mix, &[count][..]].concat())).collect()
    })
}

fn random_case(random: &mut Pcg64) -> (Vec<Offer>, Requirement) {
    let alike = random.random_bool(0.4);
    let offers = (0..random.random_range(1..=4)).map(|_| {
        let spot = random.random_bool(0.5);
        Offer {
            capacity: if alike { 1.6 } else { random.random_range(0.5..3.0) },
            cost: if !spot && random.random_bool(0.3) { 1e-6 } else { random.random_range(0.3..5.0) },
            limit: random.random_range(0..=7),
            spot,
        }
    });
    let offers = offers.collect();
    let capacity = random.random_range(0.0..14.0);
    let wanted = Requirement {
        capacity,
        firm: capacity * [0.0, 0.3].choose(random).unwrap(),
        spot_share: *[0.0, 0.5, 0.7, 1.0].choose(random).unwrap(),
        max_replicas: random.random_range(3..=20),
    };
    (offers, wanted)
}

#[test]
fn the_mix_is_as_cheap_as_brute_force_finds_and_never_breaks_a_limit() {
    let mut random = Pcg64::seed_from_u64(5);
    let mut solvable = 0;
    for _ in 0..6000 {
        let (offers, wanted) = random_case(&mut random);
        let mix = cheapest_mix(&offers, &wanted);
        let case = format!("{offers:?} {wanted:?} gave {mix:?}");
        assert!(mix.iter().zip(&offers).all(|(count, offer)| *count <= offer.limit), "{case}");
        assert!(mix.iter().sum::<u32>() <= wanted.max_replicas, "{case}");
        let costs = every_mix(&offers).into_iter().filter_map(|mix| cost_if_enough(&offers, &wanted, &mix));
        if let Some(least) = costs.reduce(f64::min) {
            solvable += 1;
            let cost = cost_if_enough(&offers, &wanted, &mix);
            assert!(cost.is_some_and(|cost| cost < least + 1e-8), "{case} at {cost:?}, not {least}");
        }
    }
    assert!(solvable > 2000, "{solvable}");
}
