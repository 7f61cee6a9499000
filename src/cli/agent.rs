use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::{
    log,
    output::{self, Format},
};
use crate::{
    gpu::{self, AgentOptions, Gpu, NodeReading},
    units::parse_duration,
};

/// Expose this node's GPUs, their health and their pods as Prometheus metrics
#[derive(clap::Args)]
#[command(after_help = "Example:\n  foresail agent --once")]
pub struct Args {
    /// Print one reading and exit; fails if no GPU can be read
    #[arg(long)]
    once: bool,
    /// The format of --once
    #[arg(long, value_enum, default_value_t, requires = "once")]
    output: Format,
    /// Where to serve /metrics and /healthz
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:9410", conflicts_with = "once")]
    listen: SocketAddr,
    /// The time between readings. Throttling is judged over the last 60
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = interval)]
    interval: Duration,
    /// The kubelet's pod-resources socket
    #[arg(long, value_name = "PATH", default_value = "/var/lib/kubelet/pod-resources/kubelet.sock")]
    kubelet_socket: PathBuf,
    /// The NVML library, by name or path
    #[arg(long, value_name = "PATH", default_value = "libnvidia-ml.so.1")]
    nvml_library: PathBuf,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?.unsigned_abs();
    let allowed = Duration::from_millis(10)..=Duration::from_mins(1);
    if allowed.contains(&interval) { Ok(interval) } else { Err("must be from 10ms to 1m".to_owned()) }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Self { once, output, listen, interval, kubelet_socket, nvml_library } = self;
        let options = AgentOptions { nvml_library, kubelet_socket, interval };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        if once {
            print(&runtime.block_on(gpu::read_once(&options)), output)?;
        } else {
            runtime.block_on(serve(&options, listen))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn serve(options: &AgentOptions, listen: SocketAddr) -> anyhow::Result<()> {
    log::start(Format::Text);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    tracing::info!("serving metrics on {}", listener.local_addr()?);
    let shutdown = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Ok(gpu::run(options, listener, shutdown).await?)
}

fn print(reading: &NodeReading, format: Format) -> anyhow::Result<()> {
    if let Some(problem) = &reading.nvml_problem {
        anyhow::bail!("{problem}");
    }
    anyhow::ensure!(!reading.gpus.is_empty(), "NVML lists no GPU; in a container, set NVIDIA_VISIBLE_DEVICES=all");
    if format == Format::Json {
        return Ok(output::print_json(reading)?);
    }
    let header = ["GPU", "Health", "Busy", "Memory GiB", "Watts", "SM MHz", "Clocks held by", "Pods"];
    let mut lines = vec![output::table(&header, &reading.gpus.iter().map(row).collect::<Vec<_>>()), String::new()];
    lines.extend(reading.driver_version.iter().map(|version| format!("Driver {version}")));
    for gpu in &reading.gpus {
        lines.extend(gpu.unread.iter().map(|(call, answer)| format!("GPU {}: no {call}: {answer}", gpu.index)));
    }
    lines.extend(reading.kubelet_problem.iter().map(|problem| format!("Pods are unknown: {problem}")));
    Ok(output::print(&lines.join("\n"))?)
}

fn row(gpu: &Gpu) -> Vec<String> {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    let gibibytes = |bytes: u64| bytes as f64 / f64::from(1 << 30);
    let memory = gpu.memory_used_bytes.zip(gpu.memory_total_bytes);
    let list = |items: Vec<String>| if items.is_empty() { "-".to_owned() } else { items.join(",") };
    let cells = [
        Some(format!("{} {}", gpu.index, gpu.identity.model.as_deref().unwrap_or_default())),
        if gpu.lost { Some("lost".to_owned()) } else { gpu.health.map(percent) },
        gpu.utilization.map(percent),
        memory.map(|(used, total)| format!("{:.1}/{:.1}", gibibytes(used), gibibytes(total))),
        gpu.power_watts.map(|watts| format!("{watts:.0}")),
        gpu.sm_clock_hertz.map(|hertz| format!("{:.0}", hertz / 1e6)),
        gpu.throttle_reasons.as_ref().map(|reasons| list(reasons.iter().map(ToString::to_string).collect())),
        Some(list(gpu.pods.iter().map(|it| format!("{}/{}", it.namespace, it.pod)).collect())),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "unknown".to_owned())).into()
}
