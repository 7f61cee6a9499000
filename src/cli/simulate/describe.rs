//! Words that tie a verdict to the traffic, policy, model and fleet that earned it.

use std::path::Path;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::{
    files::{read_bytes, table::LIMIT_MIB},
    report::number,
    scaler::ReplicaEstimate,
    simulate::{Acceptance, FleetModel, Study},
    units::format_duration,
};

/// Its name and the start of its SHA-256. A pipe cannot be read again, so it has only a name.
pub fn file(path: &Path) -> anyhow::Result<String> {
    let name = path.file_name().unwrap_or(path.as_os_str()).display();
    if !path.is_file() {
        return Ok(name.to_string());
    }
    let digest = format!("{:x}", Sha256::digest(read_bytes(path, LIMIT_MIB)?));
    Ok(format!("{name} (sha256 {})", &digest[..12]))
}

pub fn simulation(traffic: String, policy: String, study: &Study, run: &Acceptance) -> Vec<(&'static str, String)> {
    let facts = [
        ("Traffic", Some(traffic)),
        ("Policy", Some(policy)),
        ("Model", run.forecaster.as_ref().map(|health| health.model.clone())),
        ("Fleet", Some(fleet(&study.fleet))),
        ("Estimate", run.replica.map(estimate)),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn fleet(fleet: &FleetModel) -> String {
    format!(
        "simulated: {} requests at once, {} a second, start-up about {}, HPA dead band {}%{}",
        fleet.concurrency,
        number(fleet.max_requests_per_second),
        whole_seconds(fleet.startup_time),
        number(100.0 * fleet.hpa_tolerance),
        if fleet.sidecar.is_some() { ", behind sidecars" } else { "" }
    )
}

fn estimate(replica: ReplicaEstimate) -> String {
    let rate = replica.max_requests_per_second;
    let rate =
        rate.map_or("no capacity yet".to_owned(), |it| format!("{} a second ({})", number(it.value), it.source.name()));
    let startup = replica.startup_time;
    format!("Foresail took a replica for {rate}, start-up {} ({})", whole_seconds(startup.value), startup.source.name())
}

fn whole_seconds(duration: SignedDuration) -> String {
    format_duration(SignedDuration::from_secs(duration.as_secs()))
}
