//! Usage that a scaler's file stands behind: simulated from demand, and split over its pools.

use std::path::Path;

use crate::{
    cli::simulate::check_size,
    evaluate::review::{Measure, PoolId, PoolUsage, Usage, split_over_pools},
    files::{DemandOptions, ScalerFile, read_demand},
    simulate::{FleetModel, Study, Workload},
    spec::TEAM_LABEL,
    units::{MINUTE, Series},
};

/// What a simulation runs before it counts anything.
const WARM_UP_MINUTES: i32 = 30;

pub fn simulate(path: &Path, options: &DemandOptions, scaler: &ScalerFile) -> anyhow::Result<Usage> {
    let settings = scaler.settings.as_one_pool();
    anyhow::ensure!(
        settings.replica.max_requests_per_second.is_some(),
        "spec.replica.maxRequestsPerSecond: the scaler must state it, since demand does not show what a replica serves"
    );
    let demand = read_demand(path, options)?;
    demand.notes.iter().for_each(|note| eprintln!("note: {note}"));
    let workload = Workload::from_trace(&demand.series, Some(demand.series.start() + MINUTE * WARM_UP_MINUTES), None)?;
    check_size(&workload)?;
    eprintln!("simulating {:.0} requests", workload.requests());
    let study =
        Study { fleet: FleetModel::described_by(&settings), settings, model: None, peers: Vec::new(), tune: false };
    let timeline = study.compare(&workload, &|| ()).timeline;
    let moments = || timeline.moments.iter();
    let measures = [
        (Measure::Replicas, Series::new(timeline.start, timeline.step, moments().map(|it| it.billed.map(f64::round)))),
        (Measure::RequestsPerSecond, Series::new(timeline.start, timeline.step, moments().map(|it| it.arrivals))),
    ];
    Ok([(PoolId::default(), PoolUsage { team: String::new(), measures: measures.into() })].into())
}

/// The usage is taken as the scaler's whole fleet, and shared out as the scaler would.
pub fn with_pools_of(mut usage: Usage, scaler: &ScalerFile) -> anyhow::Result<Usage> {
    let Some((id, mut total)) = usage.pop_first().filter(|_| usage.is_empty()) else {
        anyhow::bail!(
            "--scaler describes one service, and the usage has several scalers or pools; give --price instead"
        );
    };
    let name = scaler.namespace.iter().chain([&scaler.name]).cloned().collect::<Vec<_>>().join("/");
    if let Some(team) = scaler.labels.get(TEAM_LABEL) {
        total.team.clone_from(team);
    }
    let id = PoolId { scaler: name, ..id };
    Ok(if scaler.settings.has_pools() { split_over_pools(&id, &total, &scaler.settings) } else { [(id, total)].into() })
}
