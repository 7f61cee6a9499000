//! The sidecar on loopback: `cargo bench --bench sidecar [-- speed | overload]`.
//!
//! Needs Linux and two cores, and for `speed` also `haproxy` and `wrk`. The proxy under test has a
//! core to itself; the load and the upstream share the other.

mod overload;
mod speed;
mod stage;

use std::process::{Command, ExitCode};

fn main() -> anyhow::Result<ExitCode> {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    anyhow::ensure!(matches!(chosen.as_deref(), None | Some("speed" | "overload")), "expected speed or overload");
    let wanted = |part| chosen.as_deref().is_none_or(|chosen| chosen == part);
    rlimit::increase_nofile_limit(u64::MAX)?;
    stage::output_of(Command::new("taskset").args(["-pc", "1", &std::process::id().to_string()]))?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let fast = !wanted("speed") || runtime.block_on(speed::run())?;
    let fair = !wanted("overload") || runtime.block_on(overload::run())?;
    Ok(if fast && fair { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
