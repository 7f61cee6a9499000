//! A fleet's recorded total, shared over a scaler's pools as if every pool always had room.

use std::collections::HashMap;

use super::{Grid, Measure, PoolId, PoolUsage, Usage, usage::Totals};
use crate::{
    allocate::{Offer, Requirement, cheapest_mix},
    spec::{CapacityType, MOST_REPLICAS, Pool, Settings},
    units::Series,
};

/// `total` counts replicas like those of the first pool.
pub(super) fn split_over_pools(id: &PoolId, total: &PoolUsage, settings: &Settings) -> Usage {
    let Some(replicas) = total.measures.get(&Measure::Replicas) else { return Usage::new() };
    let grid = Grid { start: replicas.start(), step: replicas.step(), len: replicas.len() };
    let usual = settings.pools[0].replica.max_requests_per_second;
    let offer = |pool: &Pool| Offer {
        capacity: pool.replica.max_requests_per_second.zip(usual).map_or(1.0, |(own, usual)| own / usual),
        cost: pool.price_per_hour.filter(|_| pool.capacity_type != CapacityType::Reserved).unwrap_or(1e-6),
        // The fleet is known to have run, so the scaler's own ceiling cuts none of it off.
        limit: if pool.max_replicas == settings.max_replicas && pool.capacity_type != CapacityType::Reserved {
            MOST_REPLICAS
        } else {
            pool.max_replicas
        },
        spot: pool.capacity_type == CapacityType::Spot,
    };
    let offers: Vec<Offer> = settings.pools.iter().map(offer).collect();
    let mut mixes: HashMap<u64, Vec<u32>> = HashMap::new();
    for capacity in grid.levels(Some(replicas)).filter(|level| !level.is_nan()) {
        let (firm, spot_share) = (capacity * settings.spot.protected, settings.spot.most);
        let wanted = Requirement { capacity, firm, spot_share, max_replicas: u32::MAX };
        mixes.entry(capacity.to_bits()).or_insert_with(|| cheapest_mix(&offers, &wanted));
    }

    let Totals { gpus_per_replica, utilization, .. } = total.totals(&grid, false);
    let share = |(index, pool): (usize, &Pool)| {
        let series = |value: &dyn Fn(f64) -> Option<f64>| {
            let own = grid.levels(Some(replicas)).map(|level| value(mixes.get(&level.to_bits())?[index].into()));
            Series::new(grid.start, grid.step, own)
        };
        let paid_for = (pool.capacity_type == CapacityType::Reserved).then_some(f64::from(pool.max_replicas));
        let mut measures = vec![
            (Measure::Replicas, series(&Some)),
            (Measure::Gpus, series(&|own| Some(own * gpus_per_replica))),
            (Measure::BusyGpus, series(&|own| Some(own * gpus_per_replica * utilization?))),
            (Measure::ReservedReplicas, series(&|_| paid_for)),
            (Measure::PricePerReplicaHour, series(&|_| pool.price_per_hour)),
        ];
        let requests = total.measures.get(&Measure::RequestsPerSecond).filter(|_| index == 0);
        measures.extend(requests.map(|requests| (Measure::RequestsPerSecond, requests.clone())));
        let id = PoolId { pool: pool.name.clone(), capacity_type: Some(pool.capacity_type), ..id.clone() };
        (id, PoolUsage { team: total.team.clone(), measures: measures.into_iter().collect(), ..PoolUsage::default() })
    };
    settings.pools.iter().enumerate().map(share).collect()
}
