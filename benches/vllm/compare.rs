//! Runs one load under each rule, side by side, each on a control plane and a Prometheus of its own.

use std::{
    ops::Range,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rand::SeedableRng;
use serde_json::json;

use crate::{
    adapter,
    client::{Answer, send_all, write_csv},
    engine::{ForkServer, Launcher},
    foresail_view::{self, ForesailView},
    kubelet::{self, Balancer, Kubelet, STARTUP_SECONDS},
    load::{Clock, Lengths, Phase, Random, Request},
    past,
    results::{self, RuleResult},
    rig::{NAMESPACE, Rig, Serve},
    rule::Rule,
};

/// The objective's bound. It is an edge of vLLM's histogram, so no share has to be interpolated.
pub const FIRST_TOKEN_SECONDS: f64 = 2.5;
/// What the default attainment allows.
pub const ALLOWED_LATE_SHARE: f64 = 0.01;
/// The default of the HPA and of `serve`, and the usual one of Prometheus.
const INTERVAL: &str = "15s";
/// Time for the first pods to start and for the history to be written.
const SETUP_SECONDS: i64 = STARTUP_SECONDS as i64 + 30;

/// What is the same for every rule.
pub struct Trial {
    pub seed: u64,
    pub lengths: Lengths,
    /// Fills the replicas before a rule is applied, and is not judged.
    warm_up: Phase,
    pub calm: Phase,
    pub rise: Phase,
    surprise: Phase,
    after: Phase,
    /// What the model of the engine says that these two phases need.
    pub calm_replicas: u32,
    pub rise_replicas: u32,
}

impl Trial {
    pub fn new(lengths: Lengths, seed: u64, calm_minutes: u32) -> Self {
        let warm_up = Phase::first("warm-up", 1, 0.8);
        let calm = warm_up.then("calm", calm_minutes, warm_up.per_second);
        let rise = calm.then("foretold rise", 4, 2.0);
        let surprise = rise.then("surprise", 4, 4.0);
        let after = surprise.then("after", 2, rise.per_second);
        let calm_replicas = past::replicas_needed(calm.per_second, &lengths);
        let rise_replicas = past::replicas_needed(rise.per_second, &lengths);
        Self { seed, lengths, warm_up, calm, rise, surprise, after, calm_replicas, rise_replicas }
    }

    pub fn judged_phases(&self) -> [&Phase; 4] {
        [&self.calm, &self.rise, &self.surprise, &self.after]
    }

    pub fn judged_seconds(&self) -> Range<f64> {
        self.calm.seconds.start..self.after.seconds.end
    }

    fn requests(&self) -> Vec<Request> {
        let mut random = Random::seed_from_u64(self.seed);
        let mut requests = self.warm_up.arrivals(&self.lengths, &mut random);
        for phase in self.judged_phases() {
            requests.extend(phase.arrivals(&self.lengths, &mut random));
        }
        requests
    }
}

/// Prints the results, and returns whether Foresail passed its checks.
pub fn run(trial: &Trial, rules: &[Rule], fork_server: &ForkServer, out: &Path) -> anyhow::Result<bool> {
    std::thread::scope(|scope| {
        let spawn = |&rule: &Rule| scope.spawn(move || run_rule(trial, rule, &fork_server.launcher, out));
        let threads: Vec<_> = rules.iter().map(spawn).collect();
        for (thread, rule) in threads.into_iter().zip(rules) {
            joined(thread).with_context(|| format!("the run of `{}` failed", rule.name()))?;
        }
        anyhow::Ok(())
    })?;
    results::print(trial, out)
}

fn run_rule(trial: &Trial, rule: Rule, launcher: &Launcher, out: &Path) -> anyhow::Result<()> {
    let out = &out.join(rule.name());
    if out.exists() {
        std::fs::remove_dir_all(out)?;
    }
    std::fs::create_dir(out)?;
    let rig = Rig::with("", INTERVAL);
    // `foresail report` takes whole minutes.
    let start = Timestamp::from_second((Timestamp::now().as_second() + SETUP_SECONDS + 59) / 60 * 60)?;
    let run = Run { trial, rule, rig: &rig, clock: Clock { start }, balancer: &Balancer::default(), out };
    eprintln!("{}: the load runs from {start} to {}", rule.name(), run.clock.timestamp(trial.after.seconds.end));

    kubelet::deploy(&rig.cluster, trial.calm_replicas);
    let stop = AtomicBool::new(false);
    let kubelet = Kubelet::new(&rig.cluster, launcher, run.balancer, run.clock, out);
    let (outcome, pods) = std::thread::scope(|scope| {
        let kubelet = scope.spawn(|| kubelet.run_until(&stop));
        let stop_kubelet = SetOnDrop(&stop);
        let outcome = run.drive();
        drop(stop_kubelet);
        (outcome, joined(kubelet))
    });
    let pods = pods?;
    let (answers, view) = outcome?;

    write_csv(&out.join("requests.csv"), &answers)?;
    write_csv(&out.join("pods.csv"), &pods)?;
    RuleResult::new(trial, rule, &answers, &pods, view).save(out)
}

/// One rule's run.
pub struct Run<'a> {
    pub trial: &'a Trial,
    rule: Rule,
    pub rig: &'a Rig,
    pub clock: Clock,
    balancer: &'a Balancer,
    pub out: &'a Path,
}

impl Run<'_> {
    fn drive(&self) -> anyhow::Result<(Vec<Answer>, Option<ForesailView>)> {
        let serve = self.prepare()?;
        self.clock.sleep_until(-1.0);
        let in_time = self.clock.now() < 1.0 && self.balancer.ready_replicas() == self.trial.calm_replicas as usize;
        ensure!(in_time, "the history or the first pods were not ready in time; see the logs, or free some CPU");

        let (requests, clock, balancer) = (self.trial.requests(), self.clock, self.balancer);
        std::thread::scope(|scope| {
            let clients = scope.spawn(|| send_all(&requests, clock, |random| balancer.route(random)));
            let judged = self.trial.judged_seconds();
            self.clock.sleep_until(judged.start);
            self.rig.cluster.apply(&self.rule.manifest(self.trial.calm_replicas).to_string());
            let view = serve.as_ref().map(|serve| foresail_view::follow(self, serve)).transpose()?;
            let answers = joined(clients)?;
            let events = self.rig.cluster.kubectl(&["get", "events", "-n", NAMESPACE, "--sort-by=.lastTimestamp"]);
            std::fs::write(self.out.join("events.txt"), events)?;
            Ok((answers, view))
        })
    }

    /// Starts whatever answers the HPA, and then the scraping.
    fn prepare(&self) -> anyhow::Result<Option<Serve>> {
        let serve = if let Some(metric) = self.rule.hpa_metric() {
            adapter::start(self.rig, metric.query)?;
            None
        } else {
            past::backfill(&self.rig.prometheus, self.trial, self.clock);
            Some(self.rig.serve(&[&format!("--interval={INTERVAL}")]))
        };
        let mut jobs =
            vec![json!({"job_name": "vllm", "file_sd_configs": [{"files": [Kubelet::targets_file(self.out)]}]})];
        if let Some(serve) = &serve {
            let address = format!("127.0.0.1:{}", serve.metrics_port);
            jobs.push(json!({"job_name": "foresail", "static_configs": [{"targets": [address]}]}));
        }
        self.rig.prometheus.configure(&json!({"global": {"scrape_interval": INTERVAL}, "scrape_configs": jobs}));
        eprintln!("{}: ready {:.0} s before the load", self.rule.name(), -self.clock.now());
        Ok(serve)
    }
}

fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Sets the flag on a panic too, when a scope would otherwise wait for ever.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
