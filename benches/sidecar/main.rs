//! The sidecar and the gateway on loopback: `cargo bench --bench sidecar [-- speed | overload | gateway | memory]`.
//!
//! Needs Linux and two cores, `haproxy`, `wrk` and `redis-server`. The proxy under test has a
//! core to itself; the load and the upstream share the other.

mod memory;
mod overload;
mod speed;
mod stage;

use std::process::{Command, ExitCode};

use speed::Subject;

fn main() -> anyhow::Result<ExitCode> {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_known = matches!(chosen.as_deref(), None | Some("speed" | "overload" | "gateway" | "memory"));
    anyhow::ensure!(is_known, "expected speed, overload, gateway or memory");
    let wanted = |part| chosen.as_deref().is_none_or(|chosen| chosen == part);
    rlimit::increase_nofile_limit(u64::MAX)?;
    stage::output_of(Command::new("taskset").args(["-pc", "1", &std::process::id().to_string()]))?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let met = [
        !wanted("speed") || runtime.block_on(speed::run(Subject::Sidecar))?,
        !wanted("overload") || runtime.block_on(overload::run())?,
        !wanted("gateway") || runtime.block_on(speed::run(Subject::Gateway))?,
        !wanted("memory") || runtime.block_on(memory::run())?,
    ];
    Ok(if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
