//! How fast the simulator runs on one core, and whether its memory grows with the requests.
//!
//!     cargo bench --bench simulate

use std::{fs, process::ExitCode, time::Instant};

use foresail::internal::{
    simulate::{Constant, FleetModel, Peer, Simulation, Study, Workload, synthetic},
    spec::Settings,
};
use jiff::Timestamp;

const TARGET_PER_SECOND: f64 = 5e6;
/// For the allocator's whims.
const MEMORY_SLACK_MIB: f64 = 0.5;

fn main() -> ExitCode {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("no pool exists yet");
    // Memory goes first, since only the peak of the whole process can be read.
    let (flat, fast) = (memory_is_flat(), is_fast());
    println!("\nFlat memory: {flat}. 5 million requests a second: {fast}.");
    if flat && fast { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn memory_is_flat() -> bool {
    let mut simulation = Simulation::new(&FleetModel::default(), Constant(24), Timestamp::UNIX_EPOCH, 24);
    let [few, many] = [1, 30].map(|millions| {
        while simulation.fleet.totals().arrived < millions * 1_000_000 {
            simulation.tick(36.0);
        }
        peak_mib().inspect(|peak| println!("Peak memory after {millions} million requests: {peak:.1} MiB"))
    });
    few.zip(many).is_none_or(|(few, many)| many - few <= MEMORY_SLACK_MIB)
}

fn is_fast() -> bool {
    let spec = serde_json::json!({"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": 1000});
    let settings = Settings::from_json(&spec).expect("the scaler is valid");
    println!("\nOne day in closed loop under an HPA, best of three");
    println!("peak replicas  batch  requests (M)  M requests/s");
    let speeds = [(24.0, 16, 1.6), (24.0, 128, 12.8), (200.0, 16, 1.6)].map(|(replicas, concurrency, capacity)| {
        let fleet = FleetModel { concurrency, max_requests_per_second: capacity, ..FleetModel::default() };
        let study = Study { settings: settings.clone(), fleet, model: None, peers: vec![Peer::Hpa], tune: false };
        let trace = synthetic::office_hours(3, replicas * capacity, 0);
        let workload = Workload::from_trace(&trace, None, None).expect("three days are enough");
        let timed = |_| {
            let began = Instant::now();
            let (standings, _) = study.run_peers(&workload, &|| {});
            standings[0].outcome.requests / began.elapsed().as_secs_f64()
        };
        let speed = (0..3).map(timed).fold(0.0, f64::max);
        println!("{replicas:13}  {concurrency:5}  {:12.1}  {:12.1}", workload.requests() / 1e6, speed / 1e6);
        speed
    });
    speeds.iter().all(|speed| *speed >= TARGET_PER_SECOND)
}

/// Known on Linux only.
fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
