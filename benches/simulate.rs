//! The speed of the simulator and of one scaler's tick on one core, and whether memory grows with the requests.
//!
//!     cargo bench --bench simulate
//!
//! `benches/planner/worlds.py` measures how well the planner does.

use std::{
    fs,
    hint::black_box,
    process::ExitCode,
    time::{Duration, Instant},
};

use foresail::internal::{
    evaluate::Study,
    scaler::Scaler,
    simulate::{Balancer, Blueprint, Conditions, Constant, Engine, Overrides, Scenario, synthetic},
    spec::Settings,
};

const LONGEST_WEEK: Duration = Duration::from_mins(1);
const LONGEST_TICK: Duration = Duration::from_millis(1);
/// For the allocator's whims.
const MEMORY_SLACK_MIB: f64 = 0.5;
const WEEK_MINUTES: usize = 7 * 1440;

/// Qwen3-32B on two H100s: see "The traces" in docs/results.md.
const LARGE_ENGINE: Engine = Engine {
    per_pass: 13.3e-3,
    per_prompt_token: 48.7e-6,
    per_request: 33.3e-6,
    per_cached_token: 42.9e-9,
    cache_tokens: Some(301_760),
    max_requests: 256,
    prefill_tokens: 8192,
};

fn main() -> ExitCode {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().expect("no pool exists yet");
    // Memory goes first, since only the peak of the whole process can be read.
    let (flat, quick_tick, quick_week) = (memory_is_flat(), tick_is_quick(), week_is_quick());
    println!("\nFlat memory: {flat}. A tick under 1 ms: {quick_tick}. A week under a minute: {quick_week}.");
    if flat && quick_tick && quick_week { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn settings() -> Settings {
    let spec = serde_json::json!({"scaleTargetRef": {"kind": "Deployment", "name": "model"}, "maxReplicas": 200});
    Settings::from_json(&spec).expect("the scaler is valid")
}

fn memory_is_flat() -> bool {
    let settings = &settings();
    let scenario =
        &Scenario::from_trace(&synthetic::steady(180, 30.0, 0).into(), None, None).expect("it is long enough");
    let mut simulation =
        Conditions { scenario, blueprint: &Blueprint::described_by(settings), settings }.simulation(Constant(24));
    let [few, many] = [1, 30].map(|millions| {
        while simulation.fleet.totals().arrived < millions * 1_000_000 {
            simulation.tick(36.0);
        }
        peak_mib().inspect(|peak| println!("Peak memory after {millions} million requests: {peak:.1} MiB"))
    });
    few.zip(many).is_none_or(|(few, many)| many - few <= MEMORY_SLACK_MIB)
}

/// Times `Scaler::step` on the readings of a fixed fleet, after a week of history. Fits run elsewhere in `serve`.
fn tick_is_quick() -> bool {
    let settings = &settings();
    let blueprint = &Blueprint::described_by(settings);
    let trace = synthetic::steady(WEEK_MINUTES + 360, 0.8 * 64.0 * blueprint.capacity(), 0);
    let from = trace.time_at(WEEK_MINUTES);
    let scenario = &Scenario::from_trace(&trace.into(), Some(from), None).expect("it is long enough");
    let mut simulation = Conditions { scenario, blueprint, settings }.simulation(Constant(64));
    let mut scaler = Scaler::new(settings.clone());
    scaler.merge_history(&scenario.history);

    let mut times = Vec::new();
    for load in scenario.minutes.iter().flat_map(|minute| [minute.load; 4]) {
        let observation = simulation.tick(load).observation;
        let began = Instant::now();
        let (_, fit) = black_box(scaler.step(&observation));
        times.push(began.elapsed());
        if let Some(fit) = fit {
            scaler.install(fit.run());
        }
    }
    times.sort();
    let mean = times.iter().sum::<Duration>() / times.len() as u32;
    let (median, slow) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("\nOne tick with 64 replicas: mean {mean:.0?}, median {median:.0?}, P99 {slow:.0?}");
    mean < LONGEST_TICK
}

fn week_is_quick() -> bool {
    println!("\nA week under Foresail, after a week of history, with 24 full replicas at the peak");
    println!("engine   balancer      requests (M)  seconds");
    let mut slowest = Duration::ZERO;
    for (name, engine) in [("generic", None), ("large", Some(LARGE_ENGINE))] {
        for balancer in Balancer::ALL {
            let settings = settings();
            let blueprint =
                Blueprint { balancer, ..Blueprint::new(&settings, &Overrides { engine, ..Overrides::default() }) };
            let trace = synthetic::office_hours(14, 24.0 * blueprint.capacity(), 0);
            let from = trace.time_at(WEEK_MINUTES);
            let scenario = Scenario::from_trace(&trace.into(), Some(from), None).expect("it is long enough");
            let study = Study { settings, blueprint, model: None, peers: Vec::new(), tune: false };
            let began = Instant::now();
            let requests = study.compare(&scenario, &|| {}).timeline.outcome().requests;
            let took = began.elapsed();
            println!("{name:8} {:13} {:12.1}  {:7.1}", balancer.name(), requests / 1e6, took.as_secs_f64());
            slowest = slowest.max(took);
        }
    }
    slowest < LONGEST_WEEK
}

/// Known on Linux only.
fn peak_mib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
