//! A real trace through the live loop, in real time. The kubelet and the model server are stand-ins:
//! replicas take 5 minutes to start, and the simulator's engines serve the requests.

use std::{path::Path, time::Duration};

use foresail::internal::{
    files::{DemandOptions, read_demand},
    simulate::{Blueprint, SimulatedFleet, StartupTimes},
    spec::Settings,
    units::Sample,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::rig::{Engine, Load, Rig, history, now};

const CAPACITY: f64 = 1.6;
const PEAK_REPLICAS: f64 = 24.0;

pub fn run(file: &Path, from: Timestamp, minutes: i64) -> anyhow::Result<()> {
    let trace = read_demand(file, &DemandOptions::default())?.series;
    let highest = trace.samples().filter_map(Sample::rate).fold(0.0, f64::max);
    let rig = Rig::with("", "15s");
    let (cluster, start) = (&rig.cluster, now() / 60 * 60);
    let rate = |second: i64| {
        let index = trace.index_of(from + SignedDuration::from_secs(second - start));
        index.and_then(|index| trace.rate(index)).unwrap_or(0.0) * PEAK_REPLICAS * CAPACITY / highest
    };
    let known_from = start - from.duration_since(trace.start()).as_secs().min(7 * 86_400);
    cluster.deploy("llama", (rate(start) * 1.3 / CAPACITY).ceil().max(1.0) as u32);
    rig.prometheus.write(&history("llama", known_from..now() - Engine::WARM_SECONDS, rate));
    let engine = Engine::start(&rig, &["llama"], Load::steady(rate(now())));
    cluster.kubelet.set_startup(Duration::from_mins(5));
    let _serve = rig.serve(&["--interval=15s"]);
    cluster.add_scaler(
        "llama",
        &json!({"replica": {"concurrency": 16, "maxRequestsPerSecond": CAPACITY, "startupTime": "5m"}}),
    );

    println!("minute  requests/s  needed  ready  asked  waiting  reason");
    let (began, mut last) = (now(), now());
    let mut fleet = engines()?;
    let (mut billed, mut in_flight) = (0.0, 0.0);
    while last < began + 60 * minutes {
        std::thread::sleep(Duration::from_secs(2));
        let (time, ready, asked) = (now(), cluster.ready_pods("llama").len() as u32, cluster.replicas("llama") as f64);
        let (seconds, before) = ((time - last) as f64, fleet.totals());
        fleet.pools[0].scale_to(ready);
        (last..time).for_each(|second| fleet.run_second(rate(second).into()));
        let waiting = fleet.waiting() as f64;
        let gained = waiting + fleet.running() as f64 - in_flight;
        in_flight += gained;
        let ended = fleet.totals().since(before).arrived as f64 - gained;
        engine.set(Load { per_second: ended / seconds, waiting, ..Load::default() });
        billed += asked * seconds;
        if (time - began) / 60 != (last - began) / 60 {
            let (minute, demand, reason) =
                ((time - began) / 60, rate(time), &cluster.status("llama")["decision"]["reason"]);
            println!(
                "{minute:>6}  {demand:>10.1}  {:>6.1}  {ready:>5}  {asked:>5}  {waiting:>7.0}  {reason}",
                demand / CAPACITY
            );
        }
        last = time;
    }
    let (seconds, totals) = ((last - began) as f64, fleet.totals());
    println!(
        "{} requests, {:.2}% late; {:.1} replicas billed, {:.1} busy",
        totals.arrived,
        100.0 * totals.late_share(),
        billed / seconds,
        totals.arrived as f64 / CAPACITY / seconds
    );
    Ok(())
}

/// They serve as soon as they are added, since the stand-in kubelet has let the start-up pass.
fn engines() -> anyhow::Result<SimulatedFleet> {
    let replica = json!({"concurrency": 16, "maxRequestsPerSecond": CAPACITY});
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 1, "replica": replica});
    let mut blueprint = Blueprint::described_by(&Settings::from_json(&spec)?);
    blueprint.pools[0].startup = StartupTimes::with_mean(SignedDuration::ZERO);
    Ok(SimulatedFleet::new(&blueprint, Timestamp::UNIX_EPOCH, &[]))
}
