//! One load on fixed fleets of real servers: behind round robin, one gateway, and two.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use jiff::{SignedDuration, Timestamp};
use rand::{Rng, SeedableRng};

use crate::{
    client::{Answer, Outcome, send_all},
    command::foresail,
    engine::{Engine, ForkServer},
    load::{Clock, Lengths, Random, Request, arrivals},
    rig::{Process, free_port, get, wait_until},
};

const REPLICAS: usize = 3;
/// About four fifths of what they complete when full.
const PER_SECOND: f64 = 1.8;
const SECONDS: f64 = 420.0;
const FIRST_TOKEN_SECONDS: f64 = 2.5;
/// Each with its number of gateways.
const WAYS: [(&str, usize); 3] = [("Round robin", 0), ("One gateway", 1), ("Two gateways", 2)];

pub fn run(fork_server: &ForkServer, lengths: &Lengths, seed: u64, out: &Path) -> anyhow::Result<()> {
    let launch = |number| fork_server.launcher.launch(&[], &out.join(format!("routing-engine-{number}.log")));
    let mut engines = Vec::new();
    for number in 0..REPLICAS * WAYS.len() {
        let engine = launch(number)?;
        wait_until("vLLM", || engine.is_healthy(), |is_healthy| *is_healthy);
        engines.push(engine);
    }
    let requests = arrivals(0.0..SECONDS, PER_SECOND, lengths, &mut Random::seed_from_u64(seed));
    let clock = Clock { start: Timestamp::now() + SignedDuration::from_secs(5) };
    let results = std::thread::scope(|threads| {
        let fleets = WAYS.iter().zip(engines.chunks(REPLICAS));
        let requests = &requests;
        let runs: Vec<_> = fleets
            .map(|((_, gateways), fleet)| threads.spawn(move || play(requests, clock, fleet, *gateways, out)))
            .collect();
        runs.into_iter().map(|run| run.join().expect("a run does not panic")).collect::<anyhow::Result<Vec<_>>>()
    })?;

    println!(
        "| {} requests | Late | Gave up or refused | First token: median | P99 |\n|---|--:|--:|--:|--:|",
        requests.len()
    );
    for ((name, _), answers) in WAYS.iter().zip(results) {
        let late = answers.iter().filter(|answer| answer.misses_first_token(FIRST_TOKEN_SECONDS)).count();
        let lost = answers.iter().filter(|answer| answer.outcome != Outcome::Completed).count();
        let mut times: Vec<f64> = answers.iter().map(|it| it.first_token.unwrap_or(it.ended) - it.sent).collect();
        times.sort_by(f64::total_cmp);
        let (share, median, p99) =
            (100.0 * late as f64 / times.len() as f64, times[times.len() / 2], times[times.len() * 99 / 100]);
        println!("| {name} | {share:.1}% | {lost} | {median:.2} s | {p99:.1} s |");
    }
    Ok(())
}

/// Requests reach the gateways at random, as through a Service.
fn play(
    requests: &[Request],
    clock: Clock,
    fleet: &[Engine],
    gateways: usize,
    out: &Path,
) -> anyhow::Result<Vec<Answer>> {
    let gateways: Vec<_> = (0..gateways).map(|_| start_gateway(fleet, out)).collect();
    let turn = AtomicUsize::new(0);
    send_all(requests, clock, |random| {
        let port = match &gateways[..] {
            [] => fleet[turn.fetch_add(1, Relaxed) % fleet.len()].port,
            some => some[random.random_range(0..some.len())].0,
        };
        Some(Arc::new(port))
    })
}

fn start_gateway(fleet: &[Engine], out: &Path) -> (u16, Process) {
    let (port, mut command) = (free_port(), foresail());
    command.args(["gateway", &format!("--listen=127.0.0.1:{port}")]);
    command.args(fleet.iter().map(|engine| format!("--upstream={}", engine.url(""))));
    let process = Process::spawn(command, &out.join(format!("routing-gateway-{port}.log")));
    wait_until("the gateway", || get(&format!("http://127.0.0.1:{port}/foresail/ready")).0, |status| *status == 200);
    (port, process)
}
