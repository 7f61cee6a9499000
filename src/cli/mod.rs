//! The command line: one file a command. Results go to stdout, progress and logs to stderr.

mod agent;
mod backtest;
mod calendar;
mod completions;
mod connect;
mod cost;
mod crd;
mod demo;
mod doctor;
mod explain;
mod forecast;
mod gateway;
mod history;
mod inputs;
mod log;
mod many;
mod output;
mod pinned;
mod proxy;
mod reading;
mod replay;
mod report;
mod serve;
mod sidecar;
mod simulate;
mod study;
mod train;

use std::{io::ErrorKind, process::ExitCode};

use clap::Parser;

/// A predictive autoscaler for GPU inference on Kubernetes
#[derive(Parser)]
#[command(name = "foresail", version, after_help = "Example:\n  foresail demo")]
enum Command {
    Demo(demo::Args),
    Serve(serve::Args),
    Agent(agent::Args),
    Sidecar(sidecar::Args),
    Gateway(gateway::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Report(report::Args),
    History(history::Args),
    Train(train::Args),
    Forecast(forecast::Args),
    Backtest(backtest::Args),
    Simulate(simulate::Args),
    Replay(replay::Args),
    Cost(cost::Args),
    Crd(crd::Args),
    Completions(completions::Args),
}

/// Runs the command in the process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(args) => args.run(),
        Command::Serve(args) => args.run(),
        Command::Agent(args) => args.run(),
        Command::Sidecar(args) => args.run(),
        Command::Gateway(args) => args.run(),
        Command::Explain(args) => args.run(),
        Command::Doctor(args) => args.run(),
        Command::Completions(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::History(args) => args.run(),
        Command::Train(args) => args.run(),
        Command::Forecast(args) => args.run(),
        Command::Backtest(args) => args.run(),
        Command::Simulate(args) => args.run(),
        Command::Replay(args) => args.run(),
        Command::Cost(args) => args.run(),
        Command::Crd(args) => args.run(),
    };
    outcome.unwrap_or_else(|error| {
        // The reader has what it wanted, as with `| head`.
        if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
