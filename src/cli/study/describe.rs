//! Words that tie a verdict to the traffic, policy, model and fleet that earned it.

use std::path::Path;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::{
    evaluate::{Acceptance, Study},
    files::{read_bytes, table::LIMIT_MIB},
    scaler::ReplicaEstimate,
    simulate::{Blueprint, PoolBlueprint, Totals},
    spec::Settings,
    units::{format_duration, number},
};

/// Its name and the start of its SHA-256. A pipe cannot be read again, so it has only a name.
pub fn file(path: &Path) -> anyhow::Result<String> {
    let name = path.file_name().unwrap_or(path.as_os_str()).display();
    if !path.is_file() {
        return Ok(name.to_string());
    }
    let digest = hex::encode(Sha256::digest(read_bytes(path, LIMIT_MIB)?));
    Ok(format!("{name} (sha256 {})", &digest[..12]))
}

pub fn simulation(traffic: String, policy: String, study: &Study, run: &Acceptance) -> Vec<(&'static str, String)> {
    let has_pools_and_peers = study.settings.has_pools() && !study.peers.is_empty();
    let facts = [
        ("Traffic", Some(traffic)),
        ("Policy", Some(policy)),
        ("Model", run.forecaster.as_ref().map(|health| health.model.clone())),
        ("Fleet", Some(fleets(study))),
        ("Peers", has_pools_and_peers.then(|| "on the first pool's replicas alone".to_owned())),
        ("Stored", run.with_stored_work.map(stored_work)),
        ("Estimate", run.replica.map(estimate)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn stored_work(Totals { stored, stored_finished, stored_expired, .. }: Totals) -> String {
    let not_yet_due = stored - stored_finished - stored_expired;
    format!(
        "{stored} requests: {stored_finished} finished in time, {stored_expired} did not, and {not_yet_due} were not yet due"
    )
}

fn fleets(study: &Study) -> String {
    let mut first_pool = 0;
    let of_role = |role: &Settings| {
        let Some(name) = role.role_name() else { return fleet(&study.blueprint) };
        let blueprint = study.blueprint.of_role(role, first_pool);
        first_pool += role.pools.len();
        format!("{name} is {}", fleet(&blueprint))
    };
    study.settings.of_each_role().map(of_role).collect::<Vec<_>>().join("; ")
}

pub fn fleet(blueprint: &Blueprint) -> String {
    let length = blueprint.lengths.mean();
    let pool = |pool: &PoolBlueprint| {
        let (batch, capacity) = (pool.engine.full_batch(length).floor(), number(pool.engine.capacity(length)));
        format!("{batch} requests at once, {capacity} a second, start-up about {}", whole_seconds(pool.startup.mean()))
    };
    let mut pools: Vec<String> = blueprint.pools.iter().map(pool).collect();
    if pools.iter().all(|pool| *pool == pools[0]) {
        pools.truncate(1);
    }
    format!(
        "simulated: {}, {} balancer, HPA dead band {}%{}",
        pools.join("; "),
        blueprint.balancer.name(),
        number(100.0 * blueprint.hpa_tolerance),
        if blueprint.sidecar.is_some() { ", behind sidecars" } else { "" }
    )
}

fn estimate(replica: ReplicaEstimate) -> String {
    let rate = match replica.max_requests_per_second {
        Some(rate) => format!("{} a second ({})", number(rate.value), rate.source.name()),
        None => "no capacity yet".to_owned(),
    };
    let startup = replica.startup_time;
    format!("Foresail took a replica for {rate}, start-up {} ({})", whole_seconds(startup.value), startup.source.name())
}

fn whole_seconds(duration: SignedDuration) -> String {
    format_duration(SignedDuration::from_secs(duration.as_secs()))
}
