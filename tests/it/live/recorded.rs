//! The vLLM preset on scrapes of the real server, against what its clients saw. In ten minutes they are calm, then
//! stop answers and send invalid prompts, then give up in a queue, then are refused, and then it recovers.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use foresail::internal::{
    measure::Traffic,
    observe::{self, Carry, PodNames, Source, read_history, read_live, read_past_readings},
    spec::{Bound, Settings},
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::presets::client;
use crate::rig::{Prometheus, Samples, block_on, now};

const SCRAPES: &str = include_str!("../../fixtures/vllm-0.35.0/scrapes.txt");
const REQUESTS: &str = include_str!("../../fixtures/vllm-0.35.0/requests.csv");
const INTERVAL: i64 = 15;
/// The server is idle at the end of the recording, so its last page stands until every window has passed.
const SECONDS: i64 = 720;

#[derive(Deserialize)]
struct Request {
    sent: f64,
    first_token: Option<f64>,
    ended: f64,
    outcome: String,
    input_tokens: f64,
    output_tokens: f64,
}

impl Request {
    /// All but the invalid ones, which are no demand.
    fn all() -> Vec<Self> {
        let mut file = csv::Reader::from_reader(REQUESTS.as_bytes());
        file.deserialize::<Self>().map(Result::unwrap).filter(|request| request.outcome != "invalid").collect()
    }

    fn is_completed(&self) -> bool {
        self.outcome == "completed"
    }

    fn misses(&self, bound: Bound, limit: f64) -> bool {
        match self.first_token {
            None => bound != Bound::InterTokenLatency,
            Some(first) if bound == Bound::InterTokenLatency => {
                self.is_completed() && self.ended - first > limit * (self.output_tokens - 1.0)
            }
            Some(first) => first - self.sent > limit,
        }
    }
}

struct Replay {
    store: observe::Prometheus,
    /// A whole minute, just after the first scrape.
    start: i64,
    _prometheus: Prometheus,
}

impl Replay {
    fn start() -> Self {
        let (prometheus, start) = (Prometheus::start(), now() / 60 * 60 - 1800);
        let lines = SCRAPES.lines().filter(|line| !line.starts_with('#'));
        prometheus.write(&lines.map(|line| series(line, start - 1)).collect::<Vec<_>>());
        Self { store: client(&prometheus.url()), start, _prometheus: prometheus }
    }

    fn at(&self, second: i64) -> Timestamp {
        Timestamp::from_second(self.start + second).unwrap()
    }

    /// What `serve` would read at each tick.
    fn ticks(&self, source: &Source) -> BTreeMap<i64, Traffic> {
        let (mut carry, deadline) = (Carry::default(), Duration::from_mins(1));
        let tick = |second| {
            let mut reading =
                block_on(read_live(&self.store, &[source], self.at(second), deadline, deadline)).remove(0);
            assert_eq!(reading.problem, None);
            reading.settle(&mut carry, self.at(second));
            (second, reading.traffic)
        };
        (INTERVAL..=SECONDS).step_by(INTERVAL as usize).map(tick).collect()
    }
}

fn series(line: &str, first_scrape: i64) -> Samples {
    let (name, rest) = line.split_once('{').unwrap();
    let (labels, values) = rest.split_once("} ").unwrap();
    let pairs = labels.split(',').map(|pair| pair.split_once('=').unwrap());
    let mut labels: Vec<_> = pairs.map(|(name, value)| (name, value.trim_matches('"'))).collect();
    labels.extend([("namespace", "serving"), ("pod", "llama-5d9c7b6f48-2pzvx")]);
    let mut values: Vec<Option<f64>> = values.split(' ').map(|value| value.parse().ok()).collect();
    values.resize((SECONDS / INTERVAL + 1) as usize, *values.last().unwrap());
    let times = (first_scrape..).step_by(INTERVAL as usize);
    Samples::new(name, &labels, times.zip(values).filter_map(|(time, value)| Some((time, value?))))
}

fn source(objective: &Value) -> Source {
    let spec =
        json!({"scaleTargetRef": {"kind": "Deployment", "name": "llama"}, "maxReplicas": 9, "objective": objective});
    Source::new(
        "serving",
        &Settings::from_json(&spec).unwrap(),
        Vec::from_iter(PodNames::of("Deployment", "llama", &[])),
    )
}

fn count<'a>(ticks: impl Iterator<Item = &'a Traffic>, rate: impl Fn(&Traffic) -> Option<f64>) -> f64 {
    ticks.map(|traffic| rate(traffic).unwrap() * INTERVAL as f64).sum()
}

#[track_caller]
fn assert_within(share: f64, read: f64, felt: f64, what: &str) {
    println!("{what}: {read:.3} read, {felt:.3} by the clients");
    assert!((read - felt).abs() <= share * felt, "{what}: {read} read, {felt} by the clients");
}

#[test]
fn the_rate_and_the_late_share_are_those_of_real_vllms_clients() {
    let replay = Replay::start();
    let requests = Request::all();
    for (bound, milliseconds) in [
        (Bound::TimeToFirstToken, 1000),
        // Inside a bucket.
        (Bound::TimeToFirstToken, 2000),
        (Bound::TimeToFirstToken, 5000),
        // Here only lost requests miss it.
        (Bound::QueueWait, 60_000),
        (Bound::InterTokenLatency, 100),
    ] {
        let ticks = replay.ticks(&source(&json!({bound.name(): format!("{milliseconds}ms")})));
        let arrivals = count(ticks.values(), |traffic| traffic.arrivals_per_second);
        assert_within(0.1, arrivals, requests.len() as f64, "requests");
        let late = count(ticks.values(), |traffic| traffic.misses_per_second[bound]) / arrivals;
        let felt = requests.iter().filter(|request| request.misses(bound, f64::from(milliseconds) / 1000.0)).count();
        assert_within(0.2, late, felt as f64 / requests.len() as f64, &format!("{} {milliseconds}ms", bound.name()));

        if bound == Bound::QueueWait {
            let stopped_answers = ticks.range(..=240).map(|(_, traffic)| traffic);
            let late = count(stopped_answers, |traffic| traffic.misses_per_second.queue_wait);
            println!("{late:.2} late while twelve clients left after their first token");
            assert!(late < 1.0, "clients that left after their first token were {late} late");
        }
    }
}

#[test]
fn real_vllms_past_has_what_its_clients_sent_through_the_overload() {
    let replay = Replay::start();
    let (requests, source) = (Request::all(), source(&json!({"timeToFirstToken": "5s"})));
    let demand = block_on(read_history(&replay.store, &source, replay.at(0)..replay.at(SECONDS))).unwrap();
    let overload: Range<usize> = 4..8;
    let sent: Vec<_> = requests.iter().filter(|request| overload.contains(&(request.sent as usize / 60))).collect();
    let read: f64 = overload.clone().map(|minute| demand.requests.rate(minute).unwrap() * 60.0).sum();
    assert_within(0.1, read, sent.len() as f64, "requests in the overload");

    let tokens = demand.tokens.unwrap();
    let served: Vec<_> = sent.iter().filter(|request| request.is_completed()).collect();
    let mean =
        |length: fn(&Request) -> f64| served.iter().map(|request| length(request)).sum::<f64>() / served.len() as f64;
    for (series, felt) in
        [(tokens.input, mean(|sent| sent.input_tokens)), (tokens.output, mean(|sent| sent.output_tokens))]
    {
        let total: f64 = overload.clone().map(|minute| series.rate(minute).unwrap() * 60.0).sum();
        assert_within(0.1, total / read, felt, "tokens of a request");
    }

    let minutes = block_on(read_past_readings(&replay.store, &source, &[None], replay.at(SECONDS))).unwrap();
    let late: f64 =
        minutes.iter().map(|minute| minute.traffic.misses_per_second.time_to_first_token.unwrap() * 60.0).sum();
    let felt = requests.iter().filter(|request| request.misses(Bound::TimeToFirstToken, 5.0)).count();
    assert_within(0.2, late, felt as f64, "late requests in the past readings");
}
