//! The cheapest commitment against billing every step at every size.

use foresail::internal::evaluate::review::{LoadCurve, Terms};
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;

fn bill(gpus: &[u32], per_node: u32, reserved: u32, terms: &Terms) -> f64 {
    let hour = |gpus: &u32| {
        let nodes = gpus.div_ceil(per_node);
        let above = f64::from(nodes.saturating_sub(reserved));
        let spot =
            if terms.spot < terms.on_demand { above.min((terms.spot_share * f64::from(nodes)).floor()) } else { 0.0 };
        f64::from(terms.existing_nodes) * terms.existing_price
            + f64::from(reserved - terms.existing_nodes) * terms.reserved
            + spot * terms.spot
            + (above - spot) * terms.on_demand
    };
    gpus.iter().map(hour).sum()
}

#[test]
fn the_commitment_is_the_smallest_that_brute_force_finds_cheapest() {
    let mut random = Pcg64::seed_from_u64(7);
    for _ in 0..2000 {
        let (peak, per_node) = (random.random_range(0..60), *[1, 4, 8].choose(&mut random).unwrap());
        let gpus: Vec<u32> = (0..random.random_range(1..40)).map(|_| random.random_range(0..=peak)).collect();
        let mut price = || f64::from(random.random_range(1..10));
        let terms = Terms {
            on_demand: price() + 2.0,
            reserved: price(),
            spot: price(),
            existing_price: price(),
            spot_share: *[0.0, 0.25, 0.5, 1.0].choose(&mut random).unwrap(),
            existing_nodes: random.random_range(0..4),
        };
        let bills = (terms.existing_nodes..70).map(|reserved| (reserved, bill(&gpus, per_node, reserved, &terms)));
        let (best, least) = bills.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();

        let load = LoadCurve::new(gpus.iter().map(|gpus| f64::from(*gpus)), per_node, 1.0);
        assert_eq!(load.cheapest(&terms), best, "{gpus:?} in nodes of {per_node}, {terms:?}");
        assert!((load.cost(best, &terms) - least).abs() < 1e-6);
    }
}
