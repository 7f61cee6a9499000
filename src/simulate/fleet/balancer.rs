//! Which ready replica gets a request.

use rand::Rng;

use super::SimulatedPool;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Balancer {
    /// As a Kubernetes Service does.
    Random,
    /// The replica with the fewest open requests, as Envoy or an inference gateway can.
    #[default]
    LeastLoaded,
    /// `foresail gateway`, with its one queue.
    Gateway,
}

/// A ready replica, by its pool and its place there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub pool: usize,
    pub replica: usize,
}

impl Balancer {
    pub const ALL: [Self; 3] = [Self::Random, Self::LeastLoaded, Self::Gateway];

    pub fn name(self) -> &'static str {
        match self {
            Self::Random => "random",
            Self::LeastLoaded => "least-loaded",
            Self::Gateway => "gateway",
        }
    }

    /// `None` while no replica is ready.
    pub(super) fn choose(self, pools: &mut [SimulatedPool], now: f64, random: &mut impl Rng) -> Option<Choice> {
        let ready: u32 = pools.iter().map(SimulatedPool::ready).sum();
        if ready == 0 {
            return None;
        }
        let drawn = random.random_range(0..ready) as usize;
        let place = match self {
            Self::Random => drawn,
            // A later role gets its requests from an earlier one, and not through the gateway.
            Self::LeastLoaded | Self::Gateway => least_loaded(pools, now, drawn),
        };
        locate(pools, place)
    }
}

/// Its place among all ready replicas. Of equals it takes the next after `drawn`, so that none is favoured.
fn least_loaded(pools: &mut [SimulatedPool], now: f64, drawn: usize) -> usize {
    let (mut best, mut best_rank, mut place) = (0, u64::MAX, 0_usize);
    for pool in pools {
        for replica in &mut pool.ready {
            replica.run_until(now, &pool.engine);
            // One number that orders by load and then by distance keeps this loop free of branches.
            let distance = place.wrapping_sub(drawn) as u32;
            let rank = (replica.in_flight() as u64) << 32 | u64::from(distance);
            best = if rank < best_rank { place } else { best };
            best_rank = best_rank.min(rank);
            place += 1;
        }
    }
    best
}

fn locate(pools: &[SimulatedPool], mut place: usize) -> Option<Choice> {
    for (index, pool) in pools.iter().enumerate() {
        if place < pool.ready.len() {
            return Some(Choice { pool: index, replica: place });
        }
        place -= pool.ready.len();
    }
    None
}
