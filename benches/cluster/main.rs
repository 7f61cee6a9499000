//! `serve` on the real control plane and the real Prometheus, which must be on PATH.
//!
//!     cargo bench --bench cluster -- scale SCALERS
//!     cargo bench --bench cluster -- trace DEMAND_FILE FROM MINUTES
//!     cargo bench --bench cluster -- wake

#[expect(dead_code, reason = "shared with the tests")]
#[path = "../../tests/it/command.rs"]
mod command;
mod latency;
#[expect(dead_code, unused_imports, reason = "shared with the tests")]
#[path = "../../tests/it/rig/mod.rs"]
mod rig;
mod scale;
mod trace;
mod wake;

fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scale", scalers] => scale::run(scalers.parse()?),
        ["trace", file, from, minutes] => trace::run(file.as_ref(), from.parse()?, minutes.parse()?),
        ["wake"] => {
            wake::run();
            Ok(())
        }
        _ => anyhow::bail!("give `scale SCALERS`, `wake` or `trace DEMAND_FILE FROM MINUTES`"),
    }
}
