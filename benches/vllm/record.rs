//! Records one server's scrapes through an overload, beside what its clients saw. The tests' fixtures come from here.

use std::{path::Path, sync::Arc};

use anyhow::ensure;
use jiff::Timestamp;
use rand::{Rng, SeedableRng};
use serde::Serialize;

use crate::{
    client::{Answer, Outcome, send_all, write_csv},
    engine::{BATCH_SIZE, CONTEXT_TOKENS, ForkServer},
    load::{Clock, Lengths, Phase, Random, Request},
    rig::{get, wait_until},
};

const SCRAPE_SECONDS: u32 = 15;
const MOST_WAITING: usize = 16;

/// Each kind of trouble has a phase of its own, so that it can be told apart in the scrapes.
fn phases_and_requests(lengths: &Lengths, random: &mut Random) -> (Vec<Phase>, Vec<Request>) {
    let calm = Phase::first("calm", 2, 0.4);
    let leaving = calm.then("some leave after the first token, some are invalid", 2, 0.6);
    let giving_up = leaving.then("overload, clients give up", 2, 1.6);
    let refusing = giving_up.then("overload, clients stay and the engine refuses", 2, 1.6);
    let recovery = refusing.then("recovery", 2, 0.3);

    let mut requests = calm.arrivals(lengths, random);
    for mut request in leaving.arrivals(lengths, random) {
        match random.random_range(0..4) {
            0 => request.attention = Some(2.0),
            1 => request.length.input_tokens = CONTEXT_TOKENS + 1,
            _ => {}
        }
        requests.push(request);
    }
    for request in giving_up.arrivals(lengths, random) {
        requests.push(Request { patience: 4.0, ..request });
    }
    for request in refusing.arrivals(lengths, random) {
        requests.push(Request { patience: 120.0, ..request });
    }
    requests.extend(recovery.arrivals(lengths, random));
    (vec![calm, leaving, giving_up, refusing, recovery], requests)
}

pub fn run(fork_server: &ForkServer, lengths: &Lengths, seed: u64, out: &Path) -> anyhow::Result<()> {
    let admission = format!("--max-num-queued-reqs={}", BATCH_SIZE + MOST_WAITING);
    let engine = fork_server.launcher.launch(&[&admission], &out.join("vllm.log"))?;
    wait_until("vLLM", || engine.is_healthy(), |healthy| *healthy);

    let (phases, requests) = phases_and_requests(lengths, &mut Random::seed_from_u64(seed));
    let clock = Clock { start: Timestamp::now() };
    let endpoint = Arc::new(engine.port);
    let answers = std::thread::scope(|scope| {
        let clients = scope.spawn(|| send_all(&requests, clock, |_| Some(Arc::clone(&endpoint))));
        for second in (0..).step_by(SCRAPE_SECONDS as usize) {
            clock.sleep_until(f64::from(second));
            let is_last = clients.is_finished();
            let (status, page) = get(&engine.url("/metrics"));
            ensure!(status == 200, "cannot scrape vLLM: {page}");
            std::fs::write(out.join(format!("{second:04}.prom")), page)?;
            if is_last {
                break;
            }
        }
        clients.join().expect("the clients do not panic")
    })?;

    write_csv(&out.join("requests.csv"), &answers)?;
    write_csv(&out.join("phases.csv"), phases.iter().map(|phase| Counts::of(phase, &answers)))?;
    print!("{}", std::fs::read_to_string(out.join("phases.csv"))?);
    println!("Each scrape in {} is named by its second.", out.display());
    Ok(())
}

/// The requests that were sent in one phase.
#[derive(Serialize)]
struct Counts {
    phase: &'static str,
    from: f64,
    to: f64,
    sent: usize,
    completed: usize,
    invalid: usize,
    refused: usize,
    dropped: usize,
    left_before_first_token: usize,
    left_after_first_token: usize,
    no_first_token_in_1s: usize,
    no_first_token_in_2500ms: usize,
    no_first_token_in_5s: usize,
    slower_than_100ms_a_token: usize,
}

impl Counts {
    fn of(phase: &Phase, answers: &[Answer]) -> Self {
        let sent: Vec<_> = answers.iter().filter(|answer| phase.seconds.contains(&answer.sent)).collect();
        let ended_as = |outcome| sent.iter().filter(|answer| answer.outcome == outcome).count();
        let missing = |bound| sent.iter().filter(|answer| answer.misses_first_token(bound)).count();
        Self {
            phase: phase.name,
            from: phase.seconds.start,
            to: phase.seconds.end,
            sent: sent.len(),
            completed: ended_as(Outcome::Completed),
            invalid: ended_as(Outcome::Invalid),
            refused: ended_as(Outcome::Refused),
            dropped: ended_as(Outcome::Dropped),
            left_before_first_token: ended_as(Outcome::LeftBeforeFirstToken),
            left_after_first_token: ended_as(Outcome::LeftAfterFirstToken),
            no_first_token_in_1s: missing(1.0),
            no_first_token_in_2500ms: missing(2.5),
            no_first_token_in_5s: missing(5.0),
            slower_than_100ms_a_token: sent.iter().filter(|answer| answer.inter_token_seconds() > Some(0.1)).count(),
        }
    }
}
