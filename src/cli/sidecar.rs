use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use http::uri::PathAndQuery;

use super::{
    log,
    output::Format,
    proxy::{ProxyArgs, duration, path},
};
use crate::{
    admission::Policy,
    proxy::UpstreamUrl,
    sidecar::{self, Config, Sample},
};

/// Queue requests by priority in front of a model server, and count true demand
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  foresail sidecar --listen 0.0.0.0:8000 --upstream http://127.0.0.1:8001 --concurrency 32"
)]
pub struct Args {
    /// Where to serve requests, /foresail/metrics, /foresail/ready and /foresail/live
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The model server. gRPC reaches it over HTTP/2 and the rest over HTTP/1.1; h2c:// sends everything over HTTP/2
    #[arg(long, value_name = "URL")]
    upstream: UpstreamUrl,
    /// The most requests that the model server gets at once
    #[arg(long, value_name = "C")]
    concurrency: NonZeroU32,
    #[command(flatten)]
    proxy: ProxyArgs,
    #[command(flatten)]
    start: StartArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Start-up")]
struct StartArgs {
    /// The model server's health check [default: healthy if it accepts a connection]
    #[arg(long, value_name = "PATH", value_parser = path)]
    health_path: Option<PathAndQuery>,
    /// Requests that must succeed before it turns ready: JSON lines with "path", "body" and optional "headers"
    #[arg(long, value_name = "FILE")]
    warm_up: Option<PathBuf>,
    /// Once ready, take this long to go from a quarter of the concurrency to all of it
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    ramp: Duration,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Config {
            proxy: self.proxy.config(
                self.listen,
                &Policy::new(self.concurrency.get() as usize),
                self.start.health_path,
            ),
            upstream: self.upstream,
            warm_up: self.start.warm_up.as_deref().map(read_samples).transpose()?.unwrap_or_default(),
            ramp: self.start.ramp,
        };
        log::start(Format::Text);
        // One thread relays far more than one replica can generate.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(sidecar::run(config))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read_samples(file: &Path) -> anyhow::Result<Vec<Sample>> {
    let context = || format!("cannot use the warm-up file {}", file.display());
    Sample::parse_all(&std::fs::read_to_string(file).with_context(context)?).with_context(context)
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, FromArgMatches};

    use super::*;

    #[test]
    fn the_flags_default_to_the_policy_that_is_simulated() {
        let words = "sidecar --listen 127.0.0.1:0 --upstream http://127.0.0.1:1 --concurrency 32".split(' ');
        let matches = Args::augment_args(clap::Command::new("sidecar")).get_matches_from(words);
        let args = Args::from_arg_matches(&matches).unwrap();
        assert_eq!(args.proxy.config(args.listen, &Policy::new(32), None).policy, Policy::new(32));
    }
}
