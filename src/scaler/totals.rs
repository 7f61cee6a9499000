//! For a caller that sees the fleet only as a whole.

use super::Scaler;
use crate::measure::PoolObservation;

impl Scaler {
    /// Shares one fleet's replicas among the pools, as if they had followed the last decision. Before the first, they
    /// are taken to fill the pools from the cheapest on.
    pub fn share_out(&self, mut whole: PoolObservation) -> Vec<PoolObservation> {
        let (specs, states) = (&self.settings.pools, &self.role.pools);
        let Some(mut ready) = whole.ready() else { return vec![whole; specs.len()] };
        let mut starting = whole.starting.unwrap_or(0);
        let cost = |index: usize| {
            let spec = &specs[index];
            (spec.price_per_hour.unwrap_or(0.0) / spec.replica.max_requests_per_second.unwrap_or(1.0), &spec.name)
        };
        let mut order: Vec<usize> = (0..specs.len()).collect();
        order.sort_by(|a, b| cost(*a).0.total_cmp(&cost(*b).0).then(cost(*a).1.cmp(cost(*b).1)));

        let asked = |index: usize| states[index].asked.unwrap_or(specs[index].max_replicas);
        let was_ready = |index: usize| states[index].ready.unwrap_or(0);
        let mut ready_in = vec![0; specs.len()];
        // Those that were ready stay so, then orders are filled, and any more are those that have yet to go.
        fill(&mut ready_in, &mut ready, &order, |index| was_ready(index).min(asked(index)));
        fill(&mut ready_in, &mut ready, &order, asked);
        fill(&mut ready_in, &mut ready, &order, was_ready);
        fill(&mut ready_in, &mut ready, &order, |_| u32::MAX);
        let mut sizes = ready_in.clone();
        fill(&mut sizes, &mut starting, &order, asked);
        fill(&mut sizes, &mut starting, &order, |_| u32::MAX);

        let mut pools = vec![PoolObservation::default(); specs.len()];
        for (place, &index) in order.iter().enumerate() {
            let is_last = place + 1 == order.len();
            let reporting =
                if is_last { whole.replicas.len() } else { whole.replicas.len().min(ready_in[index] as usize) };
            pools[index] = PoolObservation {
                ready: Some(ready_in[index]),
                starting: Some(sizes[index] - ready_in[index]),
                startups: whole.startups.clone(),
                replicas: whole.replicas.drain(..reporting).collect(),
                ..PoolObservation::default()
            };
        }
        pools
    }
}

/// Raises each count towards its level, in `order`, for as long as any are `left`.
fn fill(counts: &mut [u32], left: &mut u32, order: &[usize], level: impl Fn(usize) -> u32) {
    for &index in order {
        let added = level(index).saturating_sub(counts[index]).min(*left);
        counts[index] += added;
        *left -= added;
    }
}
