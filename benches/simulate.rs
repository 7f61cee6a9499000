//! How fast the simulator runs on one core, and whether its memory grows with the requests.
//!
//!     cargo bench --bench simulate

use std::{fs, process::ExitCode, time::Instant};

use foresail::internal::{
    simulate::{FleetModel, Peer, Study, Workload, synthetic},
    spec::Settings,
};

const TARGET_PER_SECOND: f64 = 5e6;
/// What ten times the requests may add to the peak, for the allocator's whims.
const MEMORY_SLACK_MIB: f64 = 2.0;

fn main() -> ExitCode {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("no pool exists yet");
    let spec = serde_json::json!({"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": 1000});
    let settings = Settings::from_json(&spec).expect("the scaler is valid");
    let mut met = true;
    let mut peaks = Vec::new();

    println!("One day under an HPA, closed loop\n");
    println!("peak replicas  batch  requests (M)  M requests/s  peak memory (MiB)");
    // The first two differ only in how long requests are, and so in how many there are.
    for (replicas, concurrency, capacity) in [(24.0, 16, 1.6), (24.0, 16, 16.0), (24.0, 128, 12.8), (200.0, 16, 1.6)] {
        let fleet = FleetModel { concurrency, max_requests_per_second: capacity, ..FleetModel::default() };
        let study = Study { settings: settings.clone(), fleet, model: None, peers: vec![Peer::Hpa], tune: false };
        let trace = synthetic::office_hours(3, replicas * capacity, 0);
        let workload = Workload::from_trace(&trace, None, None).expect("three days are enough");
        let timed = |_| {
            let began = Instant::now();
            let (standings, _) = study.run_peers(&workload, &|| {});
            (standings[0].outcome.requests, began.elapsed().as_secs_f64())
        };
        let (requests, seconds) = (0..3).map(timed).min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are three runs");
        let peak = peak_mib();
        let memory = peak.map_or("n/a".to_owned(), |peak| format!("{peak:.1}"));
        println!(
            "{replicas:13}  {concurrency:5}  {:12.1}  {:12.1}  {memory:>17}",
            requests / 1e6,
            requests / seconds / 1e6
        );
        met &= requests / seconds >= TARGET_PER_SECOND;
        peaks.extend(peak);
    }
    if let [few, many, ..] = peaks[..] {
        met &= many - few <= MEMORY_SLACK_MIB;
    }
    println!("\nTargets (5 M requests/s, flat memory): {}", if met { "met" } else { "MISSED" });
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Known on Linux only.
fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
