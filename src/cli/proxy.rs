//! The flags that the sidecar and the gateway share.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use clap::value_parser;
use http::{HeaderName, uri::PathAndQuery};

use crate::{
    admission::{ByClass, Policy, RateLimit, Weights},
    proxy::Config,
    units::{parse_duration, parse_size},
};

#[derive(clap::Args)]
#[group(id = "proxy")]
pub struct ProxyArgs {
    #[command(flatten)]
    queue: QueueArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Queue")]
struct QueueArgs {
    /// The most requests that wait [default: twice the concurrency, and more in the first second of a burst]
    #[arg(long, value_name = "N")]
    queue_length: Option<usize>,
    /// The most that their bodies hold together
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = parse_size)]
    queue_bytes: usize,
    /// The header that says interactive, standard or batch. Your ingress must set it, not the caller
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
    #[arg(long, value_name = "SIZE", default_value = "64Ki", value_parser = parse_size)]
    long_body_bytes: usize,
    /// A path that skips the queue, besides the usual ones that use no GPU; * stands for one segment. May be repeated
    #[arg(long, value_name = "PATH", value_parser = path)]
    bypass: Vec<PathAndQuery>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The largest request body
    #[arg(long, value_name = "SIZE", default_value = "16Mi", value_parser = parse_size)]
    max_body_bytes: usize,
    /// The most connections, and the most open requests. Further connections wait, and the oldest make way for them
    #[arg(long, value_name = "N", default_value = "4096")]
    max_connections: NonZeroU32,
    /// For a client to send its headers, to send its body, and to read more of a response
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    client_timeout: Duration,
    /// For a client to begin its next request on a connection. Keep it above the ingress's own idle timeout
    #[arg(long, value_name = "DURATION", default_value = "65m", value_parser = positive_duration)]
    idle_timeout: Duration,
    /// For the model server to start its response, and to send more of it
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    upstream_timeout: Duration,
}

impl ProxyArgs {
    /// `defaults` gives what no flag does.
    pub fn config(self, listen: SocketAddr, defaults: &Policy, health_path: Option<PathAndQuery>) -> Config {
        Config {
            listen,
            policy: self.queue.policy(defaults),
            priority_header: self.queue.priority_header,
            bypass: self.queue.bypass,
            max_body_bytes: self.limits.max_body_bytes,
            max_connections: self.limits.max_connections.get() as usize,
            client_timeout: self.limits.client_timeout,
            idle_timeout: self.limits.idle_timeout,
            upstream_timeout: self.limits.upstream_timeout,
            health_path,
        }
    }
}

impl QueueArgs {
    fn policy(&self, defaults: &Policy) -> Policy {
        let burst = self.interactive_burst.map_or(defaults.concurrency.max(1) as f64, |burst| burst.get().into());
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
            ..*defaults
        }
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map(jiff::SignedDuration::unsigned_abs)
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it must be above zero".to_owned())
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("expected a number above zero")
}

pub fn path(text: &str) -> Result<PathAndQuery, &'static str> {
    text.parse().ok().filter(|_| text.starts_with('/')).ok_or("expected a path such as /health")
}
