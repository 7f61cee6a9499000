use std::{
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use clap::value_parser;
use http::{HeaderName, uri::PathAndQuery};

use super::{log, output::Format};
use crate::{
    admission::{ByClass, Policy, RateLimit, Weights},
    sidecar::{self, Config, Sample, UpstreamUrl},
    units::parse_duration,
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
    queue: QueueArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    start: StartArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Queue")]
struct QueueArgs {
    /// The most requests that wait [default: twice the concurrency, and more in the first second of a burst]
    #[arg(long, value_name = "N")]
    queue_length: Option<usize>,
    /// The most that their bodies hold together
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size)]
    queue_bytes: usize,
    /// The header that says interactive, standard or batch. Your gateway must set it, not the caller
    #[arg(long, value_name = "NAME", default_value = "X-Priority")]
    priority_header: HeaderName,
    /// The longest that an interactive request waits
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    interactive_deadline: Duration,
    /// The longest that a standard request waits
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    standard_deadline: Duration,
    /// The longest that a batch request waits
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    batch_deadline: Duration,
    /// Standard's turns while both it and batch wait
    #[arg(long, value_name = "N", default_value = "4")]
    standard_weight: NonZeroU32,
    /// Batch's turns while both it and standard wait
    #[arg(long, value_name = "N", default_value = "1")]
    batch_weight: NonZeroU32,
    /// A batch request that has waited this long ranks as standard
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    promote_after: Duration,
    /// Interactive requests a second that may jump the queue; the rest rank as standard [default: all]
    #[arg(long, value_name = "RATE", value_parser = rate)]
    interactive_rate: Option<f64>,
    /// How many may do so at once [default: the concurrency]
    #[arg(long, value_name = "N", requires = "interactive_rate")]
    interactive_burst: Option<NonZeroU32>,
    /// The part of the slots that batch requests may hold while others wait
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = value_parser!(u8).range(0..=100))]
    max_batch_percent: u8,
    /// The part of the slots that long requests may hold while others wait
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = value_parser!(u8).range(0..=100))]
    max_long_percent: u8,
    /// The body size from which a request is long
    #[arg(long, value_name = "SIZE", default_value = "64Ki", value_parser = size)]
    long_body_bytes: usize,
    /// A path that skips the queue, besides the usual ones that use no GPU; * stands for one segment. May be repeated
    #[arg(long, value_name = "PATH", value_parser = path)]
    bypass: Vec<PathAndQuery>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The largest request body
    #[arg(long, value_name = "SIZE", default_value = "16Mi", value_parser = size)]
    max_body_bytes: usize,
    /// The most connections, and the most open requests. Further connections wait, and the oldest make way for them
    #[arg(long, value_name = "N", default_value = "4096")]
    max_connections: NonZeroU32,
    /// For a client to send its headers, to send its body, and to read more of a response
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    client_timeout: Duration,
    /// For a client to begin its next request on a connection. Keep it above the gateway's own idle timeout
    #[arg(long, value_name = "DURATION", default_value = "65m", value_parser = positive_duration)]
    idle_timeout: Duration,
    /// For the model server to start its response, and to send more of it
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    upstream_timeout: Duration,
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
            listen: self.listen,
            upstream: self.upstream,
            policy: self.queue.policy(self.concurrency),
            priority_header: self.queue.priority_header,
            bypass: self.queue.bypass,
            max_body_bytes: self.limits.max_body_bytes,
            max_connections: self.limits.max_connections.get() as usize,
            client_timeout: self.limits.client_timeout,
            idle_timeout: self.limits.idle_timeout,
            upstream_timeout: self.limits.upstream_timeout,
            health_path: self.start.health_path,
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

impl QueueArgs {
    fn policy(&self, concurrency: NonZeroU32) -> Policy {
        let defaults = Policy::new(concurrency.get() as usize);
        let burst = f64::from(self.interactive_burst.unwrap_or(concurrency).get());
        Policy {
            max_waiting: self.queue_length.unwrap_or(defaults.max_waiting),
            burst: if self.queue_length.is_some() { Duration::ZERO } else { defaults.burst },
            max_waiting_bytes: self.queue_bytes,
            deadlines: ByClass {
                interactive: self.interactive_deadline,
                standard: self.standard_deadline,
                batch: self.batch_deadline,
            },
            weights: Weights { standard: self.standard_weight.get(), batch: self.batch_weight.get() },
            promote_after: self.promote_after,
            interactive_limit: self.interactive_rate.map(|per_second| RateLimit { per_second, burst }),
            batch_share: f64::from(self.max_batch_percent) / 100.0,
            long_share: f64::from(self.max_long_percent) / 100.0,
            long_bytes: self.long_body_bytes,
            ..defaults
        }
    }
}

fn read_samples(file: &Path) -> anyhow::Result<Vec<Sample>> {
    let context = || format!("cannot use the warm-up file {}", file.display());
    Sample::parse_all(&std::fs::read_to_string(file).with_context(context)?).with_context(context)
}

fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map(jiff::SignedDuration::unsigned_abs)
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it must be above zero".to_owned())
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("expected a number above zero")
}

fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.strip_suffix('B').unwrap_or(text);
    let suffixed = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (count, unit) = suffixed.unwrap_or((text, 1));
    let bytes = count.parse::<usize>().ok().and_then(|count| count.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size above zero, such as 4096, 64Ki, 16Mi or 1Gi")
}

fn path(text: &str) -> Result<PathAndQuery, &'static str> {
    text.parse().ok().filter(|_| text.starts_with('/')).ok_or("expected a path such as /health")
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
        assert_eq!(args.queue.policy(args.concurrency), Policy::new(32));
    }

    #[test]
    fn sizes_are_written_as_in_kubernetes() {
        assert_eq!([size("100"), size("64Ki"), size("16MiB")], [Ok(100), Ok(65_536), Ok(16 << 20)]);
        for text in ["", "0", "-1", "1.5Gi", "16MB", "99999999999999Gi"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
