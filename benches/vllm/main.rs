//! Real vLLM servers, scaled through the real control plane and the real Prometheus. `scripts/vllm-run` installs what
//! this needs and starts it, and docs/vllm.md has the method.

mod adapter;
mod client;
mod command;
mod compare;
mod engine;
mod foresail_view;
mod kubelet;
mod load;
mod past;
mod record;
mod results;
#[expect(dead_code, unused_imports, reason = "shared with the tests")]
#[path = "../../tests/it/rig/mod.rs"]
mod rig;
mod routing;
mod rule;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;

use crate::{engine::ForkServer, load::Lengths, rule::Rule};

/// Run one load on real vLLM servers under Foresail and under an HPA, and compare them
///
/// Exits 1 if a check of Foresail fails.
#[derive(Parser)]
#[command(name = "vllm-run", bin_name = "scripts/vllm-run")]
struct Args {
    /// The folder of public traces, with `requests/azure_llm2023_conv.csv`
    data: PathBuf,
    /// Where results and logs go. The table also shows rules that ran there before
    #[arg(long, value_name = "FOLDER", default_value = "target/vllm")]
    out: PathBuf,
    /// The rules to run, side by side
    #[arg(long, value_enum, value_delimiter = ',', default_value = "foresail,waiting")]
    rules: Vec<Rule>,
    /// The binary to run [default: the one built with this benchmark]
    #[arg(long, value_name = "FILE")]
    foresail: Option<PathBuf>,
    /// Seeds the arrivals, the lengths, the balancer and the history
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The length of the first phase. The default is just over the forecast's horizon
    #[arg(long, value_name = "MINUTES", default_value_t = 16, value_parser = clap::value_parser!(u32).range(2..=120))]
    calm_minutes: u32,
    /// Scale nothing: overload one server, and keep its scrapes beside what its clients saw
    #[arg(long, conflicts_with_all = ["rules", "foresail", "calm_minutes"])]
    record: bool,
    /// Scale nothing: run one load behind round robin, one gateway and two
    #[arg(long, conflicts_with_all = ["rules", "record", "calm_minutes"])]
    routing: bool,
    /// The folder with vLLM's `venv` and `model`
    #[arg(long, env = "FORESAIL_VLLM", hide = true)]
    vllm: PathBuf,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    let lengths = Lengths::read(&args.data.join("requests/azure_llm2023_conv.csv"))?;
    if let Some(binary) = &args.foresail {
        command::use_binary(binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?);
    }
    std::fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    let out = args.out.canonicalize()?;
    let fork_server = ForkServer::start(&args.vllm, &out)?;
    if args.record {
        record::run(&fork_server, &lengths, args.seed, &out)?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.routing {
        routing::run(&fork_server, &lengths, args.seed, &out)?;
        return Ok(ExitCode::SUCCESS);
    }
    let trial = compare::Trial::new(lengths, args.seed, args.calm_minutes);
    let passed = compare::run(&trial, &args.rules, &fork_server, &out)?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
