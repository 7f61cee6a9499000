//! The agent's loop. NVML is read on a thread of its own, since a call into a sick driver can block for good.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};
use tokio::{net::TcpListener, sync::mpsc};

use super::{
    kubelet::Assignments,
    metrics,
    nvml::{self, DriverError, Session},
    reading::NodeReading,
    record::Record,
};

/// How long past its turn a reading may be before NVML counts as hung.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct AgentOptions {
    pub nvml_library: PathBuf,
    pub kubelet_socket: PathBuf,
    pub interval: Duration,
}

pub async fn read_once(options: &AgentOptions) -> NodeReading {
    Node::start(options).next().await
}

/// Serves /metrics until `shutdown`. It stays up without a driver or a kubelet, and keeps trying both.
pub async fn run(
    options: &AgentOptions,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let latest = Arc::new(ArcSwap::from_pointee(NodeReading {
        kubelet_problem: Some("not asked yet".to_owned()),
        ..without_gpus("not read yet")
    }));
    let served = Arc::clone(&latest);
    let page = async move || match metrics::render(NodeReading::clone(&served.load())) {
        Ok(page) => Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], page)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let routes = Router::new().route("/metrics", get(page)).route("/healthz", get(async || "ok"));

    let mut node = Node::start(options);
    let follow = async {
        loop {
            let reading = node.next().await;
            log_changes(&latest.load(), &reading);
            latest.store(Arc::new(reading));
        }
    };
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(shutdown) => served,
        never = follow => never,
    }
}

fn log_changes(before: &NodeReading, now: &NodeReading) {
    let problems = [
        ("NVML", &before.nvml_problem, &now.nvml_problem),
        ("the kubelet", &before.kubelet_problem, &now.kubelet_problem),
    ];
    for (source, _, problem) in problems.into_iter().filter(|(_, before, now)| before != now) {
        if let Some(problem) = problem {
            tracing::warn!("{problem}");
        } else {
            tracing::info!("{source} answers");
        }
    }
}

fn without_gpus(problem: impl Into<String>) -> NodeReading {
    NodeReading { nvml_problem: Some(problem.into()), ..NodeReading::default() }
}

struct Node<'a> {
    options: &'a AgentOptions,
    readings: mpsc::Receiver<NodeReading>,
    /// The last that were had: pods keep their GPUs while the kubelet restarts.
    assignments: Assignments,
}

impl<'a> Node<'a> {
    fn start(options: &'a AgentOptions) -> Self {
        let (sender, readings) = mpsc::channel(1);
        let (library, interval) = (options.nvml_library.clone(), options.interval);
        std::thread::spawn(move || Sampler { sender, interval, records: BTreeMap::new() }.run(&library));
        Self { options, readings, assignments: Assignments::default() }
    }

    async fn next(&mut self) -> NodeReading {
        let mut reading = match tokio::time::timeout(self.options.interval + PATIENCE, self.readings.recv()).await {
            Ok(Some(reading)) => reading,
            Ok(None) => {
                tokio::time::sleep(self.options.interval).await;
                without_gpus("the NVML reader has stopped")
            }
            Err(_) => without_gpus("NVML does not answer"),
        };
        match Assignments::list(&self.options.kubelet_socket).await {
            Ok(assignments) => self.assignments = assignments,
            Err(error) => reading.kubelet_problem = Some(error.to_string()),
        }
        for gpu in &mut reading.gpus {
            gpu.pods = self.assignments.holders(&gpu.identity);
        }
        reading
    }
}

struct Sampler {
    sender: mpsc::Sender<NodeReading>,
    interval: Duration,
    records: BTreeMap<u32, Record>,
}

impl Sampler {
    fn run(mut self, library: &Path) {
        while let Err(error) = self.follow(library) {
            if !self.publish(without_gpus(error.to_string())) {
                return;
            }
        }
    }

    /// Reads until NVML fails as a whole, or nobody listens.
    fn follow(&mut self, library: &Path) -> Result<(), DriverError> {
        let nvml = nvml::open(library)?;
        let mut session = Session::new(&nvml);
        loop {
            let mut gpus = session.read()?;
            for gpu in &mut gpus {
                self.records.entry(gpu.index).or_default().complete(gpu);
            }
            if !self.publish(NodeReading { driver_version: session.driver_version(), gpus, ..NodeReading::default() }) {
                return Ok(());
            }
        }
    }

    /// Waits for the next turn, and says whether there is one.
    fn publish(&self, reading: NodeReading) -> bool {
        let heard = self.sender.blocking_send(reading).is_ok();
        std::thread::sleep(self.interval);
        heard
    }
}
